"""Stores that earlier code wrote. If a test fails, fix the code and not the archive: users have such stores."""

import json
import tarfile
from pathlib import Path

import polars as pl
import pytest

from coleman_core.api import Coleman
from coleman_core.evidence import queries
from coleman_core.evidence.cells import find_cell, list_cell_ids
from coleman_core.evidence.trial_runner import run_trial
from coleman_core.history.importer import add_history, export_history
from coleman_core.history.repository import open_history
from coleman_core.history.request import ImportRequest
from coleman_core.policies import POLICIES
from coleman_core.replay.engine import replay_history
from coleman_core.replay.options import ReplayOptions
from coleman_core.replay.repository import list_grid_directories, read_replay
from coleman_core.replication.exporter import export_package
from coleman_core.replication.importer import import_package
from coleman_core.sources.spec import SourceSpec
from coleman_core.store.workspace import Workspace
from coleman_core.validation import validate_store
from tests.compatibility import inputs
from tests.compatibility.reading import read_tables
from tests.support import run_coleman_json, snapshot_files

TRIALS = ("imported", "interrupted", "killed", "rough", "whole")
HISTORIES = ("declared", "floats", "junit", "sheet", "table", "torrent")


@pytest.fixture(params=["store-1", "store-2", "store-3"])
def store(home, request):
    with tarfile.open(Path(__file__).with_name(f"{request.param}.tar.gz")) as archive:
        archive.extractall(home.parent, filter="data")
    before = snapshot_files(home)
    yield Workspace.open(home)
    after = snapshot_files(home)
    # Since format 3, a replay deletes the checkpoints that it supersedes.
    if request.param not in ("store-1", "store-2"):
        before = {path: data for path, data in before.items() if path in after or path.name != "checkpoint.parquet"}
    assert before.items() <= after.items(), "a stored byte changed"


def test_validate_passes_without_a_toolchain_and_with_another_thread_count(store):
    before = snapshot_files(store.home)
    result = run_coleman_json("validate", env={"PATH": "", "POLARS_MAX_THREADS": "7", "TZ": "Asia/Kathmandu"})
    assert result["findings"] == []
    expected = {*(f"trials/{name}" for name in TRIALS), *(f"histories/{name}" for name in HISTORIES), "replays/table"}
    assert expected <= set(result["checked"])
    assert {"audits", "comparisons", "sources"} <= {name.partition("/")[0] for name in result["checked"]}
    assert snapshot_files(store.home) == before


def test_an_exported_store_imports_and_validates(store, tmp_path):
    reports = [path.name for path in (store.output / "comparisons").iterdir() if not path.name.startswith(".")]
    export_package(store, [*TRIALS, *HISTORIES, *reports], tmp_path / "package.zip")
    reviewer = Workspace.open(tmp_path / "reviewer")
    import_package(reviewer, tmp_path / "package.zip")
    assert validate_store(reviewer).findings == []
    original, imported = (queries.query_pairs(each).select("trial", "test", "pair") for each in (store, reviewer))
    assert sorted(imported.rows()) == sorted(original.rows())


def test_read_tables_returns_the_recorded_values(store):
    expected_tables, actual_tables = json.loads((store.home.parent / "tables.json").read_text()), read_tables(store)
    assert len(expected_tables) > 30
    for name, columns in expected_tables.items():
        assert {column: actual_tables[name][column] for column in columns} == columns, name


def test_evidence_queries_match_the_subjects_behavior(store):
    pairs = queries.query_pairs(store)
    assert {(trial, test): pair for trial, test, pair in pairs.select("trial", "test", "pair").rows()} == {
        ("whole", "abort"): "inconclusive",
        ("whole", "fine"): "both_pass",
        ("whole", "gone"): "unobserved",
        ("whole", "new"): "reversed",
        ("whole", "old"): "expected",
        ("whole", "old-new"): "both_fail",
        ("rough", "end"): "inconclusive",
        ("rough", "fine"): "inconclusive",
        ("rough", "hang"): "inconclusive",
        ("rough", "later"): "unobserved",
        ("interrupted", "slow"): "inconclusive",
        ("imported", "a"): "expected",
        ("imported", "b"): "inconclusive",
    }
    statuses = queries.query_matrix(store).filter(pl.col("trial").is_in(["rough", "interrupted"]))
    assert sorted(statuses.select("cell", "buggy", "fixed").rows()) == [
        ("ends", "crashed", "crashed"),
        ("hangs", "compile_failed", "timeout"),
        ("slow", "interrupted", "complete"),
    ]


def test_native_tables_match_their_sources(store):
    def read_native_rows(name):
        return open_history(store, name).scan_native().select("BuildId", "Name", "Duration", "Verdict").collect().rows()

    assert read_native_rows("torrent") == [(1, "A", 1.25, 0), (1, "A", 0.0, 1), (2, "A", 1.5, 1)]
    assert read_native_rows("sheet") == [(1, "x", 0.00725, 0), (2, "x", 1.2005, 1)]
    assert read_native_rows("junit:1") == [
        (1, "A::passes", 1200.051, 0),
        (1, "A::fails", 0.5, 1),
        (1, "A::flaky", 0.0, 0),
    ]
    assert (len(read_native_rows("junit")), len(read_native_rows("table:1")), len(read_native_rows("table"))) == (
        6,
        60,
        80,
    )


def test_settings_and_recipes_load(store):
    assert (store.cache.name, store.settings.sandbox) == ("sources", "process")
    assert [find_cell(store, cell).recipe.harness for cell in list_cell_ids(store)] == ["c", "c", "c", "pytest", "c"]


def test_run_trial_resumes_without_a_toolchain(store, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert run_trial(store, "whole", ["classes"]).complete
    assert [run_trial(store, trial).complete for trial in TRIALS] == [True, False, False, False, True]
    assert queries.query_matrix(store, "killed").select("buggy", "fixed").rows() == [("complete", "interrupted")]
    assert validate_store(store, TRIALS).findings == []


def test_histories_accept_appends_and_replays_resume(store, tmp_path):
    def append_file(name, file_name, text):
        inputs.write_files(tmp_path, {file_name: text})
        return add_history(store, name, ImportRequest(paths=(str(tmp_path / file_name),))).job_count

    grids = [
        read_replay(directory).manifest for directory in list_grid_directories(store, open_history(store, "table"))
    ]
    settings = max(grids, key=lambda grid: grid.rows).settings
    grid = ReplayOptions(policies=[config.policy for config in settings], seeds=2)
    assert append_file("table", "all.csv", inputs.build_csv(range(1, 20))) == 3
    # Each policy has 2 seeds. A policy's new version discards users' checkpoints of it, and no others.
    current_count = sum(config.policy_version == str(POLICIES[config.policy].version) for config in settings)
    assert replay_history(store, "table", grid).continued_count == 2 * current_count > 0
    assert (
        append_file("junit", "2.xml", inputs.build_junit_report(2)),
        append_file("junit", "3.xml", inputs.build_junit_report(3)),
    ) == (0, 1)
    assert export_history(store, "declared").manifest.counts.builds == 12
    # This replays the continued runs from the first build, and compares.
    assert validate_store(store, HISTORIES).findings == []


def test_source_origins_keep_their_stored_format():
    """The archive has local sources only."""
    assert SourceSpec(git="https://a/b.git", commit="c" * 40).origin == f"https://a/b.git at {'c' * 40}"
    for kind, location in {"url": "https://a/b.zip", "maven": "a:b:1", "pypi": "a==1"}.items():
        assert SourceSpec(**{kind: location}, sha256="d" * 64).origin == location


def test_histories_accept_late_builds_shards_and_merges(store, tmp_path):
    stored_jobs = open_history(store, "junit").scan("jobs").collect()
    assert stored_jobs["variant"].count() == stored_jobs["commit"].count() == stored_jobs["branch"].count() == 0
    assert open_history(store, "junit").read_changes().is_empty()
    inputs.write_files(tmp_path, {"3.xml": inputs.build_junit_report(3), "late.csv": inputs.build_csv([0])})
    coleman = Coleman(store.home)
    coleman.add_history("junit", tmp_path / "3.xml", build=stored_jobs["job"][-1], changes=["a.py"])
    coleman.add_history("table", tmp_path / "late.csv")
    assert coleman.history("table", "jobs").collect()["job"][0] == "0"
    assert coleman.history("junit", "jobs").collect()["observed"][-1] == 2 * stored_jobs["observed"][-1]
    assert validate_store(store, ["junit", "table"]).findings == []
    copy = Coleman(tmp_path / "copy")
    for name in copy.merge_histories(store.home)["name"]:
        assert copy.history(name).collect().equals(coleman.history(name).collect())
