import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from coleman_core.api import Coleman
from coleman_core.evidence.source_pinning import acquire_sources
from coleman_core.garbage_collection import collect_garbage
from coleman_core.history import version_writer
from coleman_core.replay.engine import replay_history
from coleman_core.replay.options import ReplayOptions
from coleman_core.replay.repository import list_replay_directories
from coleman_core.sources.cache import cache_bytes, get_cache_path
from coleman_core.store.directory_locks import acquire_shared_lock
from coleman_core.store.settings import Settings
from coleman_core.store.workspace import Workspace
from coleman_core.validation import validate_store
from tests.replay.support import generate_builds, import_builds
from tests.support import flip_byte, run_coleman, snapshot_files

HISTORY = generate_builds(24)


def cache_unreferenced_file(workspace):
    return get_cache_path(workspace, cache_bytes(workspace, b"unreferenced").sha256)


def test_collect_garbage_deletes_exactly_what_it_lists(workspace):
    acquire_sources(workspace, "sample")
    import_builds(workspace, "h", HISTORY[:8])
    replay_history(workspace, "h")
    without_successor = replay_history(workspace, "h", ReplayOptions(policies=["ucb"]))
    import_builds(workspace, "h", HISTORY)
    latest = replay_history(workspace, "h")
    cache_unreferenced_file(workspace)
    (workspace.output / ".staging/killed").mkdir()
    (workspace.output / ".staging/killed/rows").write_bytes(b"partial")
    for digit, age in (("a", 0), ("b", 7200)):
        (path := workspace.cache / f".{digit * 32}.staged").touch()
        os.utime(path, (0, path.stat().st_mtime - age))
    files_before = snapshot_files(workspace.home)
    planned = collect_garbage(workspace, dry_run=True)
    assert snapshot_files(workspace.home) == files_before
    assert [item.kind for item in planned.items] == ["replay", "runs", "staging", "staging", "source"]
    assert collect_garbage(workspace).items == planned.items
    paths = [item.path.relative_to(workspace.home) for item in planned.items]
    retained = {name: data for name, data in files_before.items() if not any(map(name.is_relative_to, paths))}
    assert snapshot_files(workspace.home) == retained
    assert planned.total_bytes == sum(map(len, set(files_before.values()) - set(retained.values())))
    assert set(list_replay_directories(workspace, "h")) == {without_successor.directory, latest.directory}
    assert (validate_store(workspace).findings, collect_garbage(workspace).items) == ([], [])


def test_collect_garbage_keeps_replay_whose_successor_is_corrupt(workspace):
    for build_count in (8, 24):
        import_builds(workspace, "h", HISTORY[:build_count])
        latest = replay_history(workspace, "h")
    flip_byte(latest.results_directory / "000000.parquet")
    assert collect_garbage(workspace).items == []


def test_collect_garbage_keeps_sources_if_manifest_is_corrupt(workspace):
    (import_builds(workspace, "h", HISTORY).directory / "complete.json").write_text("")
    collection = collect_garbage(workspace)
    assert (collection.items, "complete.json" in collection.skipped[0]) == ([], True)


def test_collect_garbage_keeps_cache_of_several_workspaces(workspace, tmp_path):
    other = Workspace.open(tmp_path / "other", Settings(cache=str(workspace.cache)))
    import_builds(other, "h", HISTORY)
    for each in (workspace, other):
        assert "--shared-cache" in collect_garbage(each).skipped[0]
    assert validate_store(other).findings == []
    shutil.rmtree(other.output)
    assert [item.kind for item in collect_garbage(workspace, shared_cache=True).items] == ["source"]


def test_collect_garbage_keeps_source_whose_manifest_is_not_published_yet(workspace, monkeypatch):
    collections, publish_sources = [], version_writer.publish_sources

    def publish_then_collect(*arguments):
        publish_sources(*arguments)
        collections.append(collect_garbage(workspace))

    monkeypatch.setattr(version_writer, "publish_sources", publish_then_collect)
    import_builds(workspace, "h", HISTORY)
    assert "Another command is writing" in collections[0].skipped[0]
    assert validate_store(workspace).findings == []


def test_collect_garbage_beside_writers_loses_nothing(workspace):
    def append_and_replay():
        for build_count in range(2, 25, 2):
            import_builds(workspace, "h", HISTORY[:build_count])
            replay_history(workspace, "h")

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(append_and_replay)
        while not writer.done():
            collect_garbage(workspace)
        writer.result()
    assert (replay_history(workspace, "h").computed_count, validate_store(workspace).findings) == (0, [])


def test_gc_command_and_method_report_paths(workspace):
    history = import_builds(workspace, "h", HISTORY)
    replay_history(workspace, "h")
    path = cache_unreferenced_file(workspace)
    assert f"  {path}\nDeleting these would free" in run_coleman("gc", "--dry-run").stdout
    assert json.loads(run_coleman("gc", "--dry-run", "--json").stdout)["bytes"] == 12
    with acquire_shared_lock(history.root), pytest.warns(UserWarning, match="replays of h are in use"):
        assert Coleman(workspace.home).gc().rows() == [("source", str(path), 12)]
    assert run_coleman("gc").stdout == "There is nothing to delete.\n"
