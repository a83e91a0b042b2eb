"""What was last synchronized of each store entry. It is kept in Dagster's database, and deleted with it."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

import dagster as dg

from coleman_core.artifact_kinds import StoreEntry
from coleman_core.store.locks import acquire_lock

_STORAGE_KEY = "coleman/synchronized_entries"


class EntryState(NamedTuple):
    fingerprint: str
    is_valid: bool
    # Changes when Dagster's events may be out of date although the entry is not. See `StoreSync.compute_revision`.
    revision: str


def load_entry_states(instance: dg.DagsterInstance) -> dict[StoreEntry, EntryState]:
    text = instance.daemon_cursor_storage.get_cursor_values({_STORAGE_KEY}).get(_STORAGE_KEY, "[]")
    return {StoreEntry(*entry): EntryState(*state) for entry, state in json.loads(text)}


def acquire_sync_lock(instance: dg.DagsterInstance) -> AbstractContextManager[None]:
    """The lock that orders all synchronization."""
    return acquire_lock(Path(instance.root_directory, ".sync.lock"))


@contextmanager
def edit_entry_states(instance: dg.DagsterInstance) -> Iterator[dict[StoreEntry, EntryState]]:
    """Hold the synchronization lock, and save the yielded states afterwards."""
    with acquire_sync_lock(instance):
        yield (states := load_entry_states(instance))
        instance.daemon_cursor_storage.set_cursor_values({_STORAGE_KEY: json.dumps([*states.items()])})
