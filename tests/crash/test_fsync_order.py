"""Checks the call log of a fault-free run: every write is intercepted, and is synced before it is published."""

from collections import defaultdict
from dataclasses import dataclass

import pytest

from tests.crash.scenario_runner import ScenarioRunner, read_visible_files
from tests.crash.scenarios import SCENARIOS


@dataclass
class FileState:
    written_bytes: int = 0
    synced: bool = False


def simulate_calls(calls, home):
    """Return the state of each file by its final path, and the missing fsyncs that a power failure would expose."""
    files, unsynced_directories, violations = defaultdict(FileState), set(), []
    for kind, path, source, size in calls:
        is_visible = "/." not in f"/{path.relative_to(home)}"
        if kind == "half-write":
            files[path].written_bytes += size
            files[path].synced = False
        elif kind == "fsync":
            files.get(path, FileState()).synced = True
            unsynced_directories.discard(path)
        elif kind in ("link", "rename"):
            moved = {
                path / old.relative_to(source): state for old, state in files.items() if old.is_relative_to(source)
            }
            files.update(moved)
            if is_visible:
                violations += [f"{name} is published unsynced" for name, state in moved.items() if not state.synced]
                unsynced_directories.add(path.parent)
    return files, violations + [f"{directory} is never synced" for directory in unsynced_directories]


@pytest.mark.parametrize("name", [name for name in SCENARIOS if name not in ("gc", "remove")])  # They only delete.
def test_every_stored_byte_is_intercepted_and_synced(fork_client, tmp_path, name):
    runner = ScenarioRunner(fork_client, SCENARIOS[name], tmp_path)
    files, violations = simulate_calls(runner.reference_result.calls, runner.home)
    new_files = {
        name: data
        for name, data in runner.reference_files.items() - read_visible_files(runner.initial_home).items()
        if isinstance(data, bytes)
    }
    # Polars and Arrow write some of these from native code, which Python's audit hooks never see.
    assert (
        new_files
        and [name for name, data in new_files.items() if files[runner.home / name].written_bytes < len(data)] == []
    )
    assert violations == []
