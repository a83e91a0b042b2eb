import json
import zipfile
from pathlib import Path

import polars as pl
import pytest

from coleman_core.errors import ColemanError
from coleman_core.history.importer import add_history
from coleman_core.history.request import build_import_request
from coleman_core.history.validation import validate_history
from coleman_core.store.documents import encode_with_checksum
from coleman_core.store.file_records import compute_file_record
from tests.support import snapshot_files

SAMPLES = Path(__file__).parent / "samples"
RTPTORRENT_HEADER = "travisJobId,testName,index,duration,count,failures,errors,skipped\n"
COLEMAN_HEADER = "BuildId;Name;Duration;Verdict\n"
CUSTOM_COLUMNS = {"build": "run", "test": "test", "duration": "took", "outcome": "result"}


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def import_paths(workspace, *paths, name="h", **keywords):
    return add_history(workspace, name, build_import_request(*paths, **keywords)).history


def import_content(workspace, content, **keywords):
    return import_paths(workspace, write_file(workspace.home.parent / "input.csv", content), **keywords)


def format_table(*builds):
    return COLEMAN_HEADER + "".join(f"{build};a;1;{build % 2}\n{build};b;{build};0\n" for build in builds)


def add_report(workspace, test, children="", *, timestamp=None, **keywords):
    """Import a report with the one case `C::TEST`."""
    content = format_report(("C", test, 1, children), timestamp=timestamp)
    return import_paths(workspace, write_file(workspace.home.parent / "report.xml", content), **keywords)


def read_jobs(history, *columns):
    return history.scan("jobs").select(columns).collect().rows()


def get_import_error(workspace, *paths, **keywords):
    """Return the message of an import that must fail, after asserting that the workspace is unchanged."""
    files_before = snapshot_files(workspace.home)
    with pytest.raises(ColemanError) as error:
        import_paths(workspace, *paths, **keywords)
    assert snapshot_files(workspace.home) == files_before
    return str(error.value)


def get_content_error(workspace, content, **keywords):
    return get_import_error(workspace, write_file(workspace.home.parent / "input.csv", content), **keywords)


def read_column(history, name, table="native"):
    return history.scan(table).collect()[name].to_list()


def format_report(*cases, timestamp=None):
    """Each case is (classname, name, time) and, optionally, the XML inside it."""
    timestamp_attribute = f' timestamp="{timestamp}"' if timestamp else ""
    body = "".join(
        f'<testcase classname="{classname}" name="{name}" time="{time}">{"".join(children)}</testcase>'
        for classname, name, time, *children in cases
    )
    return f'<testsuite name="suite"{timestamp_attribute}>{body}</testsuite>'


def write_zip64(path, members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive, pytest.MonkeyPatch.context() as patch:
        # Makes zipfile write the ZIP64 records that an archive of over 4 GiB has.
        patch.setattr(zipfile, "ZIP64_LIMIT", 1)
        for name, content in members.items():
            with archive.open(name, "w", force_zip64=True) as member:
                member.write(content if isinstance(content, bytes) else content.encode())
        archive.close()
    return path


def get_member_name(project):
    return f"rtp-torrent/{project}/{project}.csv"


def mutate_manifest(history, change):
    path = history.directory / "complete.json"
    body = json.loads(path.read_bytes())
    del body["seal"]
    change(body)
    path.write_bytes(encode_with_checksum(body))
    return path


def mutate_table(history, table, change):
    """Rewrite a table, and recompute its digest and the manifest's checksum."""
    path = history.directory / f"{table}.parquet"
    changed = change(pl.read_parquet(path))
    path.write_bytes(changed) if isinstance(changed, bytes) else changed.write_parquet(path, compression="snappy")
    mutate_manifest(history, lambda body: body["parts"][-1].update({table: compute_file_record(path).model_dump()}))
    return path


def list_findings(workspace, check=validate_history):
    return [(finding.id, finding.path) for finding in check(workspace, "h")]
