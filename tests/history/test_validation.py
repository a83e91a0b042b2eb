import io
import shutil

import polars as pl
import pytest

from coleman_core.history.formats.junit_bundle import BuildReports, write_bundle
from coleman_core.history.formats.junit_reduction import reduce_report
from coleman_core.history.native_view import create_native_view
from coleman_core.history.repository import open_history
from coleman_core.history.validation import validate_conservation, validate_sources
from coleman_core.sources.cache import cache_file, get_cache_path
from coleman_core.store.findings import RuleViolationError
from tests.history.support import (
    RTPTORRENT_HEADER,
    format_report,
    import_content,
    import_paths,
    list_findings,
    mutate_manifest,
    mutate_table,
    write_file,
)
from tests.support import flip_byte, snapshot_files


@pytest.fixture
def history(workspace, tmp_path):
    import_content(workspace, RTPTORRENT_HEADER + "1,a,0,1,1,1,0,0\n1,b,1,,1,0,0,0")
    return import_paths(
        workspace, write_file(tmp_path / "r.xml", format_report(("C", "a", 1, "<failure/>"), ("C", "b", "")))
    )


def test_validate_history_accepts_harmless_changes_and_writes_nothing(workspace, history):
    mutate_table(history, "observations", lambda rows: rows)
    mutate_manifest(history, lambda body: body.update(package="99.0"))
    for directory in (history.root, history.directory, create_native_view(history)):
        write_file(directory / ".DS_Store", "x")
    before = snapshot_files(workspace.home)
    assert (
        list_findings(workspace)
        == list_findings(workspace, validate_sources)
        == list_findings(workspace, validate_conservation)
        == []
    )
    assert snapshot_files(workspace.home) == before


def test_validate_history_names_changed_or_missing_file(workspace, history):
    paths = [path for path in workspace.home.rglob("*") if path.is_file() and not path.is_symlink()]
    assert len(paths) == 10
    for path in paths:
        original = path.read_bytes()
        flip_byte(path)
        assert str(path) in dict(map(reversed, list_findings(workspace)))
        path.unlink()
        assert str(path) in dict(map(reversed, list_findings(workspace)))
        path.write_bytes(original)


@pytest.mark.parametrize(
    ("table", "change", "rules"),
    [
        ("native", lambda rows: rows.with_columns(pl.col("Duration") * 2), ["history.rows"]),
        ("native", lambda rows: rows.with_columns(pl.col("Verdict") * 0), ["history.conservation", "history.rows"]),
        ("native", lambda rows: pl.concat([rows, rows]), ["history.conservation", "history.rows"]),
        ("native", lambda rows: rows.drop("Group"), ["history.rows"]),
        ("observations", lambda rows: rows.with_columns(pl.col("duration").fill_null("0")), ["history.rows"]),
        ("observations", lambda rows: rows.head(1), ["history.conservation", "history.rows"]),
        ("observations", lambda rows: b"not Parquet", ["history.conservation", "history.rows"]),
        ("jobs", lambda rows: rows.with_columns(pl.col("input_rows") + 1), ["history.conservation", "history.rows"]),
        ("jobs", lambda rows: rows.select("job"), ["history.conservation", "history.rows"]),
    ],
)
def test_validate_history_detects_mutated_table(workspace, history, table, change, rules):
    path = mutate_table(history, table, change)
    assert list_findings(workspace) == [(rule, str(path)) for rule in rules]
    assert bool(list_findings(workspace, validate_conservation)) == ("history.conservation" in rules)


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        (lambda body: body["counts"].update(failing_builds=0), "history.conservation"),
        (lambda body: body.update(identity="0" * 64), "history.identity"),
        (lambda body: body["options"].update(by="class"), "history.identity"),
        (lambda body: body.update(name="other"), "history.misplaced"),
        (lambda body: body.update(grouped=True), "history.receipt"),
        (lambda body: body.update(content="0" * 64), "history.receipt"),
        (lambda body: body["parts"][0].update(rows=5), "history.receipt"),
        (lambda body: body["sources"][0].update(size=1), "history.source"),
    ],
)
def test_validate_history_detects_mutated_manifest(workspace, history, change, rule):
    path = mutate_manifest(history, change)
    assert list_findings(workspace) == [(rule, str(path))]


def test_validate_sources_detects_replaced_bundle(workspace, history, tmp_path):
    write_bundle(
        tmp_path / "bundle",
        [BuildReports("r", [("r.xml", reduce_report(io.BytesIO(format_report(("C", "a", 1)).encode())))])],
    )
    record = cache_file(workspace, tmp_path / "bundle")
    path = mutate_manifest(history, lambda body: body["sources"][0].update(record.model_dump()))
    assert list_findings(workspace) == list_findings(workspace, validate_sources) == [("history.source", str(path))]


def test_validate_history_detects_unlisted_file_in_view(workspace, history):
    extra = shutil.copy(history.directory / "native.parquet", create_native_view(history) / "extra.parquet")
    assert list_findings(workspace) == [("history.view", str(extra))]
    assert len(list(create_native_view(history).iterdir())) == 2
    assert list_findings(workspace) == []


def test_open_history_verifies_native_files_but_not_sources(workspace, history):
    get_cache_path(workspace, history.manifest.sources[0].sha256).unlink()
    assert open_history(workspace, "h") == history
    flip_byte(history.root / "000001" / "native.parquet")
    with pytest.raises(RuleViolationError, match=r"000001/native\.parquet"):
        open_history(workspace, "h")
