import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from coleman_core.history.export_file import read_export
from coleman_core.history.importer import add_history
from coleman_core.history.native_view import create_native_view
from coleman_core.history.repository import list_history_names, open_history
from coleman_core.history.request import build_import_request
from coleman_core.history.validation import validate_history
from coleman_core.history.version_content import count_retained_parts
from coleman_core.sources.cache import get_cache_path
from coleman_core.store.workspace import Workspace
from tests.history.support import (
    CUSTOM_COLUMNS,
    format_report,
    format_table,
    get_content_error,
    get_import_error,
    import_content,
    import_paths,
    read_column,
    write_file,
)
from tests.support import snapshot_files


def test_add_history_ignores_repeated_input(workspace):
    first = import_content(workspace, format_table(1, 2))
    before = snapshot_files(workspace.home)
    for content in (format_table(1, 2), format_table(1), format_table(2, 1).replace(";", ",")):
        assert import_content(workspace, content).identity == first.identity
    assert snapshot_files(workspace.home) == before


def test_add_history_appends_only_new_builds(workspace):
    first = import_content(workspace, format_table(1, 2))
    second, jobs, rows = add_history(
        workspace, "h", build_import_request(write_file(workspace.home.parent / "t.csv", format_table(1, 2, 3)))
    )
    complete = import_content(workspace, format_table(1, 2, 3), name="whole")
    assert (jobs, rows) == (1, 2)
    assert pl.read_parquet(create_native_view(second)).equals(pl.read_parquet(create_native_view(complete)))
    assert (second.manifest.counts, second.manifest.content) == (complete.manifest.counts, complete.manifest.content)
    assert list(second.ancestors) == [(first.identity, 2)]
    assert open_history(workspace, "h:1") == open_history(workspace, "h", 1) == first
    assert list_history_names(workspace) == ["h", "whole"]


@pytest.mark.parametrize(
    ("content", "keywords", "expected_message"),
    [
        (format_table(2, 4).replace("4;b;4;0", "4;b;4;1"), {}, "Job 4 is stored with other rows"),
        (format_table(2, 4).replace("4;b;4;0", "4;c;1;0\n4;d;1;0"), {}, "Job 4 is stored with other rows"),
        (format_table(2, 4), {"jobs": ("2",)}, "other --jobs"),
        (format_table(2, 4), {"unit": "ms"}, "other rows"),
        (format_table(2, 4), {"columns": {"group": "BuildId"}}, "another job group"),
        (format_table(5), {"context": ("BuildId",)}, "--context is empty"),
        (format_table(5), {"generated": True}, "Generated and real"),
    ],
)
def test_add_history_rejects_changes_to_stored_jobs(workspace, content, keywords, expected_message):
    import_content(workspace, format_table(2, 4))
    assert expected_message in get_content_error(workspace, content, **keywords)


def test_add_history_inherits_options_except_jobs(workspace):
    import_content(
        workspace, "run,test,took,result\n1,a,500,ok\n2,a,500,ok", columns=CUSTOM_COLUMNS, unit="ms", jobs=("2",)
    )
    assert read_column(import_content(workspace, "run,test,took,result\n3,a,250,ok"), "Duration") == [0.5, 0.25]


def test_versions_stay_readable_after_merges_and_copies(workspace, tmp_path):
    versions = [import_content(workspace, format_table(build)) for build in range(1, 12)]
    assert [len(version.manifest.parts) for version in versions] == [1, 2, 3, 4, 5, 6, 7, 1, 2, 3, 4]
    complete = pl.read_parquet(create_native_view(import_content(workspace, format_table(*range(1, 12)), name="whole")))
    for number, version in enumerate(versions, 1):
        assert pl.read_parquet(create_native_view(version)).equals(complete.head(2 * number))
    assert not any(path.is_symlink() for path in workspace.home.rglob("*"))
    assert len(list(versions[0].root.glob(".native/*"))) == 2
    shutil.copytree(workspace.home, tmp_path / "visible", ignore=shutil.ignore_patterns(".*"))
    subprocess.run(["cp", "-r", workspace.home, tmp_path / "[linked]=1"], check=True)
    shutil.rmtree(workspace.home)
    for copy in ("visible", "[linked]=1"):
        moved = Workspace.open(tmp_path / copy)
        assert validate_history(moved, "h") == []
        assert pl.read_parquet(create_native_view(open_history(moved, "h")), glob=False).equals(complete)


def test_add_history_caches_only_the_new_builds_of_a_grown_table(workspace):
    for end in (1000, 1001, 1002):
        history = import_content(workspace, format_table(*range(1, end)))
    (source,) = history.manifest.sources
    assert read_export(get_cache_path(workspace, source.sha256), "").jobs["job"].to_list() == ["1001"]
    assert (history.manifest.format, source.origin, validate_history(workspace, "h")) == ("table", "input.csv", [])


def test_count_retained_parts_bounds_parts_and_rewrites():
    class Part:
        def __init__(self, rows):
            self.rows = rows

    parts, written_row_count, max_part_count = [Part(17_000_000)], 0, 0
    for _ in range(5000):
        retained_count = count_retained_parts(parts, 100)
        parts[retained_count:] = [Part(100 + sum(part.rows for part in parts[retained_count:]))]
        written_row_count, max_part_count = written_row_count + parts[-1].rows, max(max_part_count, len(parts))
    assert parts[0].rows == 17_000_000
    assert max_part_count < 32
    assert written_row_count < 6 * 5000 * 100


def test_add_history_with_concurrent_writers(workspace, tmp_path):
    paths = [write_file(tmp_path / str(n) / "report.xml", format_report(("C", f"t{n}", 1))) for n in range(3)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda path: import_paths(workspace, path), paths * 2))
    assert sorted(read_column(open_history(workspace, "h"), "Name")) == ["C::t0", "C::t1", "C::t2"]
    assert validate_history(workspace, "h") == []


@pytest.mark.parametrize(("name", "content"), [("t.csv", format_table(1)), ("r.xml", format_report(("C", "t", 1)))])
def test_add_history_restores_missing_source(workspace, tmp_path, name, content):
    first = import_paths(workspace, write_file(tmp_path / name, content))
    shutil.rmtree(workspace.cache)
    assert import_paths(workspace, tmp_path / name).identity == first.identity
    assert validate_history(workspace, "h") == []


def test_add_history_concatenates_several_tables(workspace, tmp_path):
    write_file(tmp_path / "runs" / "a.csv", format_table(2))
    pl.read_csv(format_table(1).encode(), separator=";").reverse().write_parquet(tmp_path / "runs" / "b.parquet")
    assert read_column(import_paths(workspace, tmp_path / "runs", tmp_path / "runs" / "a.csv"), "Name") == [
        "b",
        "a",
        "a",
        "b",
    ]


def test_add_history_rejects_invalid_paths_and_names(workspace, tmp_path):
    valid_path = write_file(tmp_path / "t.csv", format_table(1))
    (tmp_path / "empty").mkdir()
    os.mkfifo(tmp_path / "pipe")
    assert "not a valid history name" in get_import_error(workspace, valid_path, name="../x")
    assert "does not exist" in get_import_error(workspace, tmp_path / "absent.csv")
    assert "no JUnit report and no table" in get_import_error(workspace, tmp_path / "empty")
    assert "not a regular file" in get_import_error(workspace, tmp_path / "pipe")
    assert "mix formats" in get_import_error(workspace, valid_path, write_file(tmp_path / "r.xml", format_report()))
    assert "workbook" in get_import_error(workspace, write_file(tmp_path / "t.xlsx", b"PK\x03\x04"))
    assert "does not match its pin" in get_import_error(workspace, valid_path, sha256="0" * 64)
    assert "Check --commits" in get_import_error(workspace, valid_path, commits=tmp_path / "absent.csv")
    assert "not a SHA-256" in get_import_error(workspace, valid_path, sha256="abc")
