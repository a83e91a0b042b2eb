"""Computes what an import changes in a history: the jobs from the first one that differs, and their rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from coleman_core import progress
from coleman_core.history.build_metadata import BuildMetadata, apply_metadata
from coleman_core.history.export_file import read_exported_executions
from coleman_core.history.formats.dispatch import read_source_files
from coleman_core.history.job_matching import JobUpdate, match_jobs
from coleman_core.history.job_placement import number_groups, place_jobs
from coleman_core.history.models import FormatName, ImportOptions, JobOrder, RowCounts, SourceFile, TableName
from coleman_core.history.normalization import NormalizedRows, encode_observations, normalize_executions, sum_job_counts
from coleman_core.history.repository import History
from coleman_core.history.schemas import HISTORY_COLUMNS, JOB_RECORD_SCHEMA
from coleman_core.tables.limits import check_row_count
from coleman_core.tables.parquet import build_schema
from coleman_core.tables.timestamp_parsing import correct_assumed_dates

NO_JOBS = pl.DataFrame(schema=JOB_RECORD_SCHEMA)


@dataclass(frozen=True)
class HistoryDelta:
    version: int
    format: FormatName
    order: JobOrder
    # The leading stored jobs that stay as they are, and the jobs and tables that follow them.
    kept_jobs: pl.DataFrame
    jobs: pl.DataFrame
    tables: dict[TableName, pl.LazyFrame]
    # See the fields of the same names in `HistoryManifest`.
    stable_builds: int | None
    counts: RowCounts
    grouped: bool
    # For each job of the import, whether the result depends on it.
    used_mask: pl.Series


def read_jobs_and_rows(files: Sequence[SourceFile], options: ImportOptions, previous: History | None) -> NormalizedRows:
    """Stages 3 and 4 of an import. An import that only adds metadata has no jobs."""
    if previous and (not files or files[0].source.kind == "metadata"):
        schema = build_schema(HISTORY_COLUMNS["observations"]) | dict.fromkeys(options.context, pl.Float64)
        executions = encode_observations(
            previous.manifest.format, previous.manifest.order, NO_JOBS, pl.DataFrame(schema=schema)
        )
    elif files[0].source.kind == "export":
        executions = read_exported_executions(files[0].path, files[0].label)
    else:
        executions = read_source_files(files, options)
    with progress.track_task("Sorting and counting"):
        return normalize_executions(executions, options.jobs)


def read_stored_jobs(history: History | None) -> pl.DataFrame:
    return history.scan_job_records().collect() if history else NO_JOBS


def compute_delta(
    incoming: NormalizedRows,
    metadata: BuildMetadata,
    options: ImportOptions,
    previous: History | None,
    stored_jobs: pl.DataFrame,
    first_version: int = 1,
) -> HistoryDelta | None:
    """Combine `incoming` with `stored_jobs`, the jobs of `previous`. Return None if that changes nothing."""
    version = previous.manifest.version + 1 if previous else first_version
    incoming = replace(incoming, jobs=apply_metadata(incoming.jobs, metadata))

    def read_stored_rows(first_index: int, job_count: int | None = 1) -> pl.DataFrame:
        assert previous
        row_counts = stored_jobs["observed"]
        offset, row_count = int(row_counts[:first_index].sum()), int(row_counts.slice(first_index, job_count).sum())
        return previous.scan_observations(offset, row_count).collect()

    stored_indices, updates = match_jobs(incoming, stored_jobs, metadata.changes, read_stored_rows)
    if previous and len(stored_indices) == incoming.jobs.height and not updates:
        return None
    started = pl.col("started")
    started = correct_assumed_dates(started, options.conventions) if "date_order" in options.conventions else started
    placed = place_jobs(incoming.jobs, stored_jobs.with_columns(started), stored_indices, incoming.order)
    extended_indices = [index for index, update in updates.items() if update.row_ranges]
    groups = number_groups(
        placed, extended_indices, incoming.sum_job_seconds, has_group_column="group" in options.columns
    )
    placed = placed.with_columns(groups, is_updated=pl.col("stored_index").is_in(list(updates)).fill_null(False))
    is_changed = pl.col("group").ne_missing(pl.col("stored_group")) | pl.col("is_updated")
    kept_count = int(placed.select((is_changed.cum_sum() == 0).sum()).item())
    kept_jobs, changed = stored_jobs[:kept_count], placed[kept_count:]
    new_count = incoming.jobs.height - len(stored_indices)
    if kept_count == stored_jobs.height and max(stored_indices, default=-1) < len(stored_indices):
        tail = incoming.select_last_jobs(new_count)
    else:
        stored_rows = read_stored_rows(kept_count, None)
        tail = _rebuild_jobs(changed, incoming, stored_jobs, kept_count, stored_rows, updates, options)
    is_replayed = pl.col("replayable") > 0
    jobs = tail.jobs.with_columns(
        changed["group"],
        version=pl.lit(stored_jobs["version"].gather(changed["stored_index"])).fill_null(version),
        build=pl.when(is_replayed).then(is_replayed.cast(pl.Int64).cum_sum() + kept_jobs["build"].count()),
    ).select(JOB_RECORD_SCHEMA.names())
    all_jobs = pl.concat([kept_jobs, jobs])
    counts = sum_job_counts(all_jobs)
    check_row_count(counts.input_rows, "With these rows, the history")
    tables = replace(tail, jobs=jobs).build_tables(int(kept_jobs["observed"].sum()), options.context)
    stable_builds, grouped = count_stable_builds(stored_jobs, kept_jobs, jobs), has_groups(all_jobs)
    return HistoryDelta(
        version,
        incoming.format,
        incoming.order,
        kept_jobs,
        jobs,
        tables,
        stable_builds,
        counts,
        grouped,
        _find_used_jobs(placed),
    )


def count_stable_builds(stored_jobs: pl.DataFrame, kept_jobs: pl.DataFrame, added_jobs: pl.DataFrame) -> int | None:
    """Count the builds of `kept_jobs` in groups that `added_jobs` do not extend. Return None if that is every job."""
    closed_jobs = kept_jobs.filter(pl.col("group") < added_jobs["group"][0]) if added_jobs.height else kept_jobs
    return None if closed_jobs.height == stored_jobs.height else closed_jobs["build"].count()


def has_groups(jobs: pl.DataFrame) -> bool:
    return jobs["group_key"].count() > 0 or jobs["group"].n_unique() < jobs.height


def _find_used_jobs(placed: pl.DataFrame) -> pl.Series:
    """A stored job that follows a new one in the input can determine that job's position."""
    is_new = pl.col("stored_index").is_null()
    listed_jobs = placed.drop_nulls("source_index").sort("source_index")
    return listed_jobs.select(is_new | is_new.shift(fill_value=False) | pl.col("is_updated")).to_series()


def _rebuild_jobs(
    changed: pl.DataFrame,
    incoming: NormalizedRows,
    stored_jobs: pl.DataFrame,
    kept_count: int,
    stored_rows: pl.DataFrame,
    updates: dict[int, JobUpdate],
    options: ImportOptions,
) -> NormalizedRows:
    """Interleave `stored_rows`, those of the jobs after `kept_count`, with the new ones, and normalize them again."""
    source_indices = changed.filter(pl.col("stored_index").is_null() | pl.col("is_updated"))["source_index"]
    first_source = min(source_indices.drop_nulls(), default=incoming.jobs.height)
    sources = incoming.select_last_jobs(incoming.jobs.height - first_source)
    rows = pl.concat([stored_rows, sources.build_tables(0, options.context)["observations"].collect()])
    stored_offsets = np.append(0, stored_jobs["observed"][kept_count:].cum_sum())
    source_offsets = sources.job_offsets + stored_rows.height
    records, row_indices, positions = [], [], []
    for stored_index, source_index in changed.select("stored_index", "source_index").iter_rows():
        update = updates.get(stored_index, JobUpdate())
        if stored_index is None:
            record = incoming.jobs.row(source_index, named=True)
            indices = np.arange(*source_offsets[source_index - first_source :][:2])
        else:
            record = stored_jobs.row(stored_index, named=True) | update.values
            ranges = [] if update.replaces_rows else [np.arange(*stored_offsets[stored_index - kept_count :][:2])]
            ranges += [
                np.array(each, np.int64) + source_offsets[source_index - first_source] for each in update.row_ranges
            ]
            indices = np.concatenate(ranges)
        is_joined = bool(update.row_ranges) and not update.replaces_rows
        positions.append(pl.int_range(len(indices), eager=True) if is_joined else rows["position"].gather(indices))
        records.append(record | {"observed": len(indices)})
        row_indices.append(indices)
    rows = rows[np.concatenate(row_indices)].with_columns(position=pl.concat(positions))
    jobs = pl.DataFrame(records, JOB_RECORD_SCHEMA)
    return normalize_executions(encode_observations(incoming.format, incoming.order, jobs, rows), None)
