import random
import shutil
import zipfile

import polars as pl
import pytest

from coleman_core.api import Coleman, ColemanError
from coleman_core.history.repository import open_history
from coleman_core.store.workspace import Workspace
from coleman_core.validation import validate_store
from tests.history.support import (
    RTPTORRENT_HEADER,
    add_report,
    format_table,
    get_import_error,
    import_content,
    read_column,
    read_jobs,
    write_file,
    write_zip64,
)
from tests.support import run_coleman, run_coleman_json, snapshot_files


@pytest.fixture
def other(tmp_path):
    return Workspace.open(tmp_path / "other")


def merge(workspace, *sources, **keywords):
    Coleman(workspace.home).merge_histories(*sources, **keywords)
    assert validate_store(workspace).findings == []
    return open_history(workspace, keywords.get("name", "h"))


@pytest.mark.parametrize("is_exported", [False, True])
def test_merge_copies_every_table_and_needs_the_source_no_longer(workspace, other, tmp_path, is_exported):
    content = "BuildId,Name,Duration,Verdict,Id,Size\n"
    content += "1,a,1.50,1,1,7\n1,a,1.50,1,1,7\n1,b,-1,0,2,8\n2,a,2,skip,3,9\n3,a,1,0,4,9"
    import_content(other, content, context=["Size"], jobs=["1", "2"])
    original = import_content(
        other,
        "BuildId,Name,Duration,Verdict,Size\n4,a,1,0,1",
        changes=["a.py"],
        commit="c",
        function_map=write_file(tmp_path / "map", "m"),
    )
    tables = {
        table: original.scan(table).drop("version", strict=False).collect()
        for table in ("observations", "jobs", "native")
    }
    history = merge(
        workspace, Coleman(other.home).export_history("h", tmp_path / "h.zip") if is_exported else other.home
    )
    shutil.rmtree(other.home)
    for table, expected in tables.items():
        assert history.scan(table).drop("version", strict=False).collect().equals(expected)
    assert (history.manifest.content, history.manifest.counts) == (original.manifest.content, original.manifest.counts)
    assert history.read_changes().rows() == [(2, "a.py", None)]
    assert [path.read_text() for path in history.list_function_maps(workspace)] == ["m"]


def test_merge_identifies_unlabeled_builds_by_their_reports(workspace, other):
    add_report(workspace, "base")
    shutil.copytree(workspace.home, other.home)
    add_report(workspace, "main")
    add_report(other, "pull")
    history = merge(workspace, other.home)
    assert read_column(history, "Name") == ["C::base", "C::main", "C::pull"]
    assert read_jobs(history, "job") == [("report",), ("report#2",), ("report#3",)]
    files_before = snapshot_files(workspace.home)
    assert merge(workspace, other.home, workspace.home) == history
    assert snapshot_files(workspace.home) == files_before
    assert sorted(read_column(merge(other, workspace.home), "Name")) == ["C::base", "C::main", "C::pull"]


@pytest.mark.parametrize("seed", range(3))
def test_merges_in_any_order_converge(tmp_path, seed):
    generator = random.Random(seed)
    workspaces = [Workspace.open(tmp_path / name) for name in "abc"]
    expected_rows = set()
    for workspace in workspaces * 4:
        build, variant, shard = generator.randint(1, 3), generator.choice("xy"), generator.choice("pqr")
        add_report(workspace, shard, build=build, variant=variant, changes=[f"{build}{shard}.py"])
        expected_rows.add((f"{build} [{variant}]", f"C::{shard}"))
    results = []
    for workspace in workspaces:
        homes = [each.home for each in generator.sample(workspaces, 3)]
        history = merge(workspace, *homes)
        assert sorted(history.scan("observations").select("job", "test").collect().rows()) == sorted(expected_rows)
        assert merge(workspace, *homes) == history
        results.append(sorted(history.read_changes()["Path"]))
    assert results[0] == results[1] == results[2]


def test_merge_command_reads_a_directory_of_artifacts(workspace, other, tmp_path, monkeypatch):
    import_content(other, format_table(1, 2, 3))
    for build, options in ((1, {"builds": [1]}), (3, {"last": 1})):
        (tmp_path / "artifacts" / str(build)).mkdir(parents=True)
        Coleman(other.home).export_history("h", tmp_path / "artifacts" / str(build) / "h.zip", **options)
    (result,) = run_coleman_json("history", "merge", tmp_path / "artifacts", "--name", "ci")["histories"]
    assert (result["name"], result["added_jobs"], result["added_rows"]) == ("ci", 2, 4)
    assert run_coleman_json("history", "export", "ci", tmp_path / "ci.zip")["jobs"] == 2
    assert "Nothing new" in run_coleman("history", "merge", tmp_path / "ci.zip").stdout
    monkeypatch.setenv("COLEMAN_OUTPUT", str(workspace.output))
    assert "Added 3 jobs" in run_coleman("history", "merge", other.home).stdout


def test_merge_of_an_empty_history(workspace, other, tmp_path):
    import_content(other, RTPTORRENT_HEADER)
    assert merge(workspace, Coleman(other.home).export_history("h", tmp_path / "h.zip")).manifest.counts.jobs == 0
    add_report(other, "a")
    assert read_column(merge(workspace, other.home), "Name") == ["C::a"]


def test_invalid_sources_change_nothing(workspace, other, tmp_path):
    import_content(workspace, format_table(1))
    import_content(other, format_table(1).replace("1;a;1", "1;a;9"))
    add_report(other, "a", name="classes", by="class")
    path = Coleman(other.home).export_history("classes", tmp_path / "classes.zip")
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}

    def replace_jobs(name, *columns):
        pl.read_parquet(members["jobs.parquet"]).with_columns(columns).write_parquet(tmp_path / "jobs")
        return write_zip64(tmp_path / name, members | {"jobs.parquet": (tmp_path / "jobs").read_bytes()})

    (tmp_path / "empty").mkdir()
    files_before = snapshot_files(workspace.home)
    for source, expected_message in [
        (other.home, "Job 1 is stored with other rows"),
        (path, "has by='class'"),
        (tmp_path / "absent", "does not exist"),
        (tmp_path / "empty", "is not a workspace"),
        (write_file(tmp_path / "cut.zip", path.read_bytes()[:-50]), "truncated or corrupt"),
        (write_zip64(tmp_path / "other.zip", {"a.xml": ""}), "not an exported history"),
        (replace_jobs("count.zip", pl.col("observed") + 1), "do not match its rows"),
        (replace_jobs("map.zip", pl.lit(["../x"]).alias("function_maps")), "do not match its rows"),
        (replace_jobs("type.zip", pl.col("group").cast(pl.String)), "expected columns"),
    ]:
        with pytest.raises(ColemanError, match=expected_message):
            Coleman(workspace.home).merge_histories(source, name="h")
    assert snapshot_files(workspace.home) == files_before
    assert "`coleman history merge`" in get_import_error(workspace, path)
