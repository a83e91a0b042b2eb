"""The sensor that keeps Dagster equal to the store, whoever wrote to it."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import dagster as dg

from coleman_assets import partitions
from coleman_assets.asset_table import create_store_sync
from coleman_assets.resources import Store
from coleman_assets.sync.entry_states import edit_entry_states, load_entry_states
from coleman_assets.sync.events import report_runless_evaluation
from coleman_assets.sync.fingerprints import compute_fingerprint
from coleman_assets.sync.store_sync import StoreSync
from coleman_core.artifact_kinds import StoreEntry, list_store_entries
from coleman_core.errors import ColemanError
from coleman_core.store.locks import LockHeldError, acquire_lock

# Dagster abandons a tick after a minute. The next tick continues with the entries that are left.
_TICK_BUDGET_SECONDS = 15
# The time that a tick may spend looking for changes in entries that were up to date. They take turns.
_SCAN_BUDGET_SECONDS = 0.25
# An entry that keeps changing, such as a running trial, rests this many times as long as it took to synchronize.
_BACKOFF_FACTOR = 4

_next_scan_times: dict[Path, float] = {}


@dg.sensor(name="store_sensor", minimum_interval_seconds=5, default_status=dg.DefaultSensorStatus.RUNNING)
def synchronize_store(context: dg.SensorEvaluationContext, store: Store) -> dg.SkipReason:
    """Shows what the command line, the API or a job stored, checks it, and forgets what was removed."""
    lock_path = Path(context.instance.root_directory, ".sensor.lock")
    with suppress(LockHeldError), acquire_lock(lock_path, error_if_held="held"), store.open_workspace() as workspace:
        entry_count = sync_changed_entries(create_store_sync(workspace, context.instance))
        return dg.SkipReason(f"Synchronized {entry_count} entries of the store.")
    return dg.SkipReason("An earlier tick is still validating.")


def sync_changed_entries(sync: StoreSync) -> int:
    """Return the number of entries that needed it."""
    entries = list_store_entries(sync.workspace)
    sync_partition_keys(sync, entries)
    states, get_revision = load_entry_states(sync.instance), cache(sync.compute_revision)
    deadline, scan_seconds, synced_count = time.monotonic() + _TICK_BUDGET_SECONDS, 0.0, 0

    def get_scan_time(entry: StoreEntry) -> float:
        return _next_scan_times.get(sync.workspace.output.joinpath(*entry), 0)

    preview_deadline = deadline - _TICK_BUDGET_SECONDS / 3
    # Checking a large store takes minutes, so every new trial's matrix is shown first.
    for entry in entries:
        if entry.directory == "trials" and entry not in states and time.monotonic() < preview_deadline:
            sync.preview_entry(entry)
    for entry in sorted(
        entries, key=lambda entry: (entry in states, entry.directory == "sources", get_scan_time(entry))
    ):
        start, state, fingerprint = time.monotonic(), states.get(entry), None
        if start > deadline or (state and get_scan_time(entry) > start):
            continue
        if state and state.revision == get_revision(entry.directory):
            if scan_seconds > _SCAN_BUDGET_SECONDS:
                continue
            fingerprint = compute_fingerprint(sync.workspace, entry)
            scan_seconds += time.monotonic() - start
            _next_scan_times[sync.workspace.output.joinpath(*entry)] = start
            if fingerprint == state.fingerprint:
                continue
        try:
            if sync.is_in_progress(entry):
                continue
            for evaluation in sync.sync_entry(entry, fingerprint=fingerprint):
                report_runless_evaluation(sync.instance, evaluation)
        except (ColemanError, OSError) as error:  # Its state is not saved, so a later tick tries again.
            dg.get_dagster_logger().warning(f"Cannot synchronize {entry}: {error}")
        synced_count += 1
        if state and state.revision:
            rest_seconds = _BACKOFF_FACTOR * (time.monotonic() - start)
            _next_scan_times[sync.workspace.output.joinpath(*entry)] = start + rest_seconds
    return synced_count


def sync_partition_keys(sync: StoreSync, entries: Sequence[StoreEntry]) -> None:
    """Add a dynamic partition for each new entry, and forget each entry that has been removed from the store."""
    removed_entries = load_entry_states(sync.instance).keys() - set(entries)
    for directory in {entry.directory for entry in removed_entries}:
        if sync.wipe_directory(directory):
            with edit_entry_states(sync.instance) as states:
                for entry in (entry for entry in removed_entries if entry.directory == directory):
                    states.pop(entry, None)
                    if definition := partitions.DYNAMIC_PARTITIONS.get(directory):
                        sync.instance.delete_dynamic_partition(str(definition.name), entry.name)
    for directory, definition in partitions.DYNAMIC_PARTITIONS.items():
        known_keys = set(sync.instance.get_dynamic_partitions(str(definition.name)))
        if keys := [entry.name for entry in entries if entry.directory == directory and entry.name not in known_keys]:
            sync.instance.add_dynamic_partitions(str(definition.name), keys)
