"""Loads the history versions that stored runs reference."""

import threading
from pathlib import Path

from coleman_core.history.repository import (
    MANIFEST_NAME,
    History,
    get_history_directory,
    get_latest_version,
    get_version_directory,
    read_version,
)
from coleman_core.replay.history_arrays import read_history_arrays
from coleman_core.replay.repository import has_ancestor
from coleman_core.simulation.build_arrays import BuildArrays
from coleman_core.simulation.case_index import CaseIndex
from coleman_core.store.findings import Rule
from coleman_core.store.workspace import Workspace

# One entry per set of context columns that a built-in policy can read.
_MAX_CACHED_ARRAYS = 4

HISTORY_MISMATCH = Rule(
    "replay.history",
    "The history that was replayed is not in the store, or differs from the copy of its manifest.",
    "Restore the history, or move the replay's directory out of the store.",
)


class HistoryLoader:
    """The versions of one history. Threads share the most recent arrays, since checks are sorted by version."""

    def __init__(self, workspace: Workspace, name: str) -> None:
        self.workspace = workspace
        self._name, self._directory = name, get_history_directory(workspace, name)
        self._lock = threading.Lock()
        self._latest_version = get_latest_version(self._directory)
        self._arrays: dict[tuple[int, object, int], BuildArrays] = {}
        self._prefix_results: dict[tuple[str, str], bool] = {}

    def open_version(self, version: int, identity: str, referencing_path: Path) -> History:
        exists = (get_version_directory(self._directory, version) / MANIFEST_NAME).exists()
        history = read_version(self._directory, version) if exists else None
        if history is None or history.identity != identity or not history.manifest.counts.builds:
            message = f"the store has no such version {version} of the history {self._name}"
            raise HISTORY_MISMATCH.create_violation(referencing_path, message)
        return history

    def is_latest(self, version: int) -> bool:
        return version >= self._latest_version

    def is_prefix(self, earlier: History, later: History) -> bool:
        key = earlier.identity, later.identity
        if key not in self._prefix_results:
            self._prefix_results[key] = has_ancestor(later, earlier.identity)
        return self._prefix_results[key]

    def load_arrays(
        self,
        version: int,
        contexts: tuple[tuple[str, ...], ...],
        build_offset: int = 0,
        case_index: CaseIndex | None = None,
    ) -> BuildArrays:
        """Return the builds after `build_offset`. `case_index` is that of the earlier builds, as recomputed."""
        key = version, contexts, build_offset
        with self._lock:
            if (arrays := self._arrays.pop(key, None)) is None:
                history = read_version(self._directory, version)
                history.verify_parts("native")
                arrays = read_history_arrays(history, contexts, build_offset, case_index)
            self._arrays = dict([*self._arrays.items(), (key, arrays)][-_MAX_CACHED_ARRAYS:])
            return arrays
