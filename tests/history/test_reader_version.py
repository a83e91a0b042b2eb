"""Histories that were written before a change to a parser."""

import polars as pl
import pytest

from coleman_core.history import models
from coleman_core.history.formats import table
from coleman_core.store.documents import encode_document
from coleman_core.tables.number_parsing import parse_durations
from coleman_core.validation import validate_store
from tests.history.support import (
    COLEMAN_HEADER,
    get_content_error,
    import_content,
    list_findings,
    mutate_manifest,
    mutate_table,
    read_column,
)
from tests.support import run_coleman, snapshot_files


def format_table(*builds):
    return COLEMAN_HEADER + "".join(f"{build};a;1;1\n{build};b;2;0\n" for build in builds)


def change_parser(monkeypatch, reader_version):
    """Make the parser read every duration as milliseconds."""
    monkeypatch.setattr(table, "parse_durations", lambda column, unit, *rest: parse_durations(column, "ms", *rest))
    monkeypatch.setattr(models, "READER_VERSION", reader_version)


@pytest.fixture
def history(workspace, monkeypatch):
    monkeypatch.setattr(models, "READER_VERSION", 1)
    return import_content(workspace, format_table(1, 2))


def test_manifest_omits_reader_version_1(history):
    assert b"reader_version" not in encode_document(history.manifest)


def test_validate_history_reports_changed_parser_with_same_reader_version(workspace, history, monkeypatch):
    change_parser(monkeypatch, reader_version=1)
    assert [rule for rule, _ in list_findings(workspace)] == ["history.rows"]


def test_stored_history_and_replay_stay_valid_with_new_reader(workspace, history, monkeypatch):
    run_coleman("replay", "h", "--policy", "random")
    files_before = snapshot_files(workspace.output)
    change_parser(monkeypatch, reader_version=2)
    assert validate_store(workspace).findings == []
    assert import_content(workspace, format_table(1, 2)) == history
    run_coleman("replay", "h", "--policy", "random")
    assert snapshot_files(workspace.output) == files_before
    assert import_content(workspace, format_table(1, 2), name="again").identity != history.identity


def test_appends_with_new_reader_keep_stored_rows(workspace, history, monkeypatch):
    run_coleman("replay", "h", "--policy", "random")
    change_parser(monkeypatch, reader_version=2)
    assert "Job 1 is stored with other rows" in get_content_error(workspace, format_table(1, 2, 3))
    import_content(workspace, format_table(3))
    merged = import_content(workspace, format_table(*range(4, 20)))
    assert (len(merged.manifest.parts), merged.manifest.reader_version) == (1, 2)
    assert read_column(merged, "Duration")[:6] == [1, 2, 1, 2, 0.001, 0.002]
    run_coleman("replay", "h", "--policy", "random")
    assert validate_store(workspace).findings == []
    # An older release must also accept the versions that a newer reader wrote.
    monkeypatch.setattr(models, "READER_VERSION", 1)
    monkeypatch.setattr(table, "parse_durations", parse_durations)
    assert validate_store(workspace).findings == []


@pytest.mark.parametrize(
    ("mutate", "expected_rule"),
    [
        (lambda history: mutate_table(history, "native", pl.DataFrame.clear), "history.conservation"),
        (lambda history: mutate_manifest(history, lambda body: body.update(content="0" * 64)), "history.receipt"),
        (lambda history: mutate_manifest(history, lambda body: body.update(grouped=True)), "history.receipt"),
        (lambda history: mutate_manifest(history, lambda body: body["parts"][0].update(rows=1)), "history.receipt"),
        (lambda history: mutate_manifest(history, lambda body: body.update(reader_version=3)), "history.identity"),
        (lambda history: (history.directory / "jobs.parquet").write_bytes(b""), "store.changed-file"),
    ],
)
def test_validate_history_detects_mutation_with_new_reader(workspace, history, monkeypatch, mutate, expected_rule):
    change_parser(monkeypatch, reader_version=2)
    mutate(history)
    assert [rule for rule, _ in list_findings(workspace)] == [expected_rule]
