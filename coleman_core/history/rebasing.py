"""Publishes some of a history's jobs as a version that needs no earlier one."""

from collections.abc import Callable

import polars as pl

from coleman_core.errors import ColemanError
from coleman_core.history.added_times import read_added_times
from coleman_core.history.append import NO_JOBS, compute_delta, read_jobs_and_rows
from coleman_core.history.build_metadata import BuildMetadata
from coleman_core.history.export_staging import read_stored_export, stage_export
from coleman_core.history.removed_jobs import list_job_keys, read_removed_keys
from coleman_core.history.repository import History
from coleman_core.history.source_staging import describe_staged_file
from coleman_core.history.version_writer import publish_version
from coleman_core.sources.cache import verify_cached_file
from coleman_core.store.publish import create_staging_directory
from coleman_core.store.workspace import Workspace


def publish_remaining_jobs(
    workspace: Workspace, history: History, is_removed: pl.Series, prepare_store: Callable[[], None]
) -> History:
    """`prepare_store` is called after the remaining jobs have been read, and before they are published."""
    stored, manifest = read_stored_export(history), history.manifest
    remaining = stored.select_jobs(~is_removed)
    removed_keys = sorted(read_removed_keys(history).union(list_job_keys(stored.jobs.filter(is_removed))))
    labels = set(remaining.jobs["job"])
    added_times = {label: seconds for label, seconds in read_added_times(history).items() if label in labels}
    with create_staging_directory(workspace.cache) as staging_directory:
        files = [stage_export(staging_directory / "export", remaining, f"{history.name}:{manifest.version}")]
        for digest in remaining.list_function_maps():
            files.append(describe_staged_file(verify_cached_file(workspace, digest), "function_map", "function map"))
        incoming = read_jobs_and_rows(files, manifest.options, None)
        delta = compute_delta(incoming, BuildMetadata(), manifest.options, None, NO_JOBS, manifest.version + 1)
        assert delta
        prepare_store()
        result = publish_version(
            workspace, history.name, delta, None, files, manifest.options, added_times, removed_keys
        )
    if result is None:  # Only where directories cannot be locked.
        raise ColemanError(f"Another command added to {history.name} meanwhile. Run this command again.")
    return result
