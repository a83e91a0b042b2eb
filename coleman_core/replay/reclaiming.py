"""Deletes superseded replays, runs and checkpoints."""

from collections.abc import Sequence
from contextlib import suppress

from coleman_core.history.repository import History
from coleman_core.replay.repository import get_replay_root
from coleman_core.replay.superseded import find_superseded
from coleman_core.store.directory_locks import try_exclusive_lock
from coleman_core.store.garbage import Garbage, delete_garbage
from coleman_core.store.workspace import Workspace


def reclaim_earlier_versions(workspace: Workspace, history: History) -> None:
    """Do nothing while the history's replays are in use or are read-only. A later call catches up."""
    if history.manifest.version > 1:
        with try_exclusive_lock(history.root) as is_acquired, suppress(OSError):
            if is_acquired:
                items = list(find_superseded(workspace, history.name, history.manifest.version))
                delete_superseded(workspace, history.name, items)


def delete_superseded(workspace: Workspace, name: str, items: Sequence[Garbage]) -> None:
    """The caller must hold the exclusive lock on the history's directory."""
    delete_garbage(workspace.output, items)
    root = get_replay_root(workspace, name)
    parents = {parent for item in items for parent in item.path.parents if root in parent.parents}
    for directory in sorted(parents, reverse=True):
        if not any(directory.iterdir()):
            directory.rmdir()
