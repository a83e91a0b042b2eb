"""What is deleted automatically once a later version of a history has been replayed."""

import shutil

import polars as pl
import pytest

from coleman_core.audit.mutators import rewrite_and_update_digests
from coleman_core.comparison.engine import compare_policies
from coleman_core.comparison.repository import get_table_filename
from coleman_core.replay import batches
from coleman_core.replay.engine import replay_history
from coleman_core.replay.options import ReplayOptions
from coleman_core.replay.repository import get_replay_root, list_batch_directories, list_replay_directories
from coleman_core.replay.validation import validate_replays
from coleman_core.store.directory_locks import acquire_shared_lock
from coleman_core.validation import validate_store
from tests.comparison.support import MINIMAL_OPTIONS
from tests.history.support import import_paths
from tests.replay.support import build_native_frame, generate_builds, import_builds

HISTORY = generate_builds(24)


def list_checkpoints(workspace):
    return sorted(get_replay_root(workspace, "h").rglob("checkpoint.parquet"))


def replay_versions(workspace, *build_counts, **options):
    replays = []
    for build_count in build_counts:
        import_builds(workspace, "h", HISTORY[:build_count])
        replays.append(replay_history(workspace, "h", ReplayOptions(**options)))
    return replays


def test_replay_history_keeps_users_results_and_latest_checkpoints(workspace):
    replays = replay_versions(workspace, 8, 16, 24)
    assert [len(replay.scan().collect()) for replay in replays] == [16, 32, 48]
    assert [path.parents[3] for path in list_checkpoints(workspace)] == [replays[-1].directory.parents[1]] * 2
    assert validate_store(workspace).findings == []


def test_replay_history_keeps_checkpoint_of_seeds_without_successor(workspace):
    replay_versions(workspace, 8, policies=["ucb"], seeds=3)
    replay_versions(workspace, 16, policies=["ucb"], seeds=2)
    assert len(list_checkpoints(workspace)) == 2
    assert replay_versions(workspace, 24, policies=["ucb"], seeds=3)[0].continued_count == 3


def test_replay_history_recomputes_version_whose_ancestor_lost_its_checkpoint(workspace):
    replay_versions(workspace, 8)
    import_builds(workspace, "h", HISTORY[:16])
    replay_versions(workspace, 24)
    replay = replay_history(workspace, "h:2")
    assert (replay.computed_count, replay.continued_count, validate_store(workspace).findings) == (2, 0, [])


def test_replay_history_deletes_nothing_while_replays_are_in_use(workspace):
    history = import_builds(workspace, "h", HISTORY[:8])
    with acquire_shared_lock(history.root):
        replay_versions(workspace, 8, 16)
    assert len(list_checkpoints(workspace)) == 4
    replay_history(workspace, "h")
    assert len(list_checkpoints(workspace)) == 2


def test_validate_replays_replays_each_build_once(workspace, monkeypatch):
    replay_versions(workspace, *range(3, 25, 3), policies=["ucb"])
    build_counts, build_result_rows = [], batches.build_result_rows

    def count_builds(config, arrays, *arguments):
        build_counts.append(arrays.build_count)
        return build_result_rows(config, arrays, *arguments)

    monkeypatch.setattr(batches, "build_result_rows", count_builds)
    assert (validate_replays(workspace, "h"), sum(build_counts)) == ([], 24)


def test_validate_replays_requires_checkpoint_of_latest_version(workspace):
    replay_versions(workspace, 8, 16)
    list_checkpoints(workspace)[0].unlink()
    assert [finding.id for finding in validate_replays(workspace, "h")] == ["store.missing-file"]


@pytest.fixture
def comparisons(workspace):
    reports = []
    for build_count in (12, 24):
        import_builds(workspace, "h", HISTORY[:build_count])
        reports.append(compare_policies(workspace, ["h"], MINIMAL_OPTIONS))
    return reports


def test_compare_policies_keeps_reports_and_latest_replay(workspace, comparisons):
    (directory,) = list_replay_directories(workspace, "h")
    assert list(get_replay_root(workspace, "h").iterdir()) == [directory.parents[1]]
    assert validate_store(workspace).findings == []
    # An earlier version is replayed again on demand, and stays while it is the one being compared.
    assert compare_policies(workspace, ["h:1"], MINIMAL_OPTIONS) == comparisons[0]
    compare_policies(workspace, ["h:1", "h:2"], MINIMAL_OPTIONS)
    assert len({path.parents[2] for path in list_batch_directories(workspace, "h")}) == 2


def test_validate_comparison_recomputes_tables_from_successor(workspace, comparisons):
    path = comparisons[0].directory / get_table_filename("scores")
    rewrite_and_update_digests(path, (comparisons[1].directory / get_table_filename("scores")).read_bytes())
    assert [(finding.id, finding.path) for finding in validate_store(workspace).findings] == [
        ("comparison.table", str(path))
    ]
    shutil.rmtree(get_replay_root(workspace, "h"))
    assert [finding.id for finding in validate_store(workspace).findings] == ["store.missing-file"] * 2


def test_compare_policies_after_late_build_keeps_earlier_report_valid(workspace):
    frame, reports = build_native_frame(HISTORY).drop("Group", "Occurrence"), []
    for is_late in (False, True):
        import_paths(workspace, frame.filter((pl.col("BuildId") == 5) == is_late))
        reports.append(compare_policies(workspace, ["h"], MINIMAL_OPTIONS))
    assert (len(list_replay_directories(workspace, "h")), validate_store(workspace).findings) == (1, [])
    # Its runs are gone, so only the page can contradict the tables.
    path = reports[0].directory / get_table_filename("scores")
    rewrite_and_update_digests(path, (reports[1].directory / get_table_filename("scores")).read_bytes())
    assert [finding.id for finding in validate_store(workspace).findings] == ["comparison.text"]
