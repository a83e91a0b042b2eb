"""Inserts an import's new jobs among the stored ones, and groups the jobs that must not learn from each other."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from coleman_core.history.build_metadata import BUILD_LABEL
from coleman_core.history.formats.job_ordering import compute_natural_sort_key, is_integer_label
from coleman_core.history.models import JobOrder

# A late job's results count as unknown for this long after its tests would have ended if they had run serially.
_REPORTING_DELAY = timedelta(hours=1)
# Without start times, an import is a backfill, and not a concurrent build, if more builds than this overtook it.
_MAX_OVERTAKING_BUILDS = 16
# A build that started this long after one with a higher number was numbered by another counter.
_MAX_START_DELAY = timedelta(hours=12)
_KEY_COLUMNS = ("group_key", "build_label", "commit", "variant", "started")


class _SortKey(NamedTuple):
    label: str
    started: datetime | None
    # False for a label that was derived from a report's path, such as `report#3`.
    is_ordinal: bool


def place_jobs(
    jobs: pl.DataFrame, stored_jobs: pl.DataFrame, stored_indices: Mapping[int, int], order: JobOrder
) -> pl.DataFrame:
    """Return every job in replay order, with its `stored_index`, its `source_index` in `jobs`, or both."""

    def select_columns(frame: pl.DataFrame, index_name: str, group_name: str) -> pl.DataFrame:
        index = pl.int_range(pl.len()).alias(index_name)
        return frame.select(*_KEY_COLUMNS, index, pl.col("group").alias(group_name), label=BUILD_LABEL)

    incoming = select_columns(jobs, "source_index", "source_group")
    stored = select_columns(stored_jobs, "stored_index", "stored_group")
    matches = incoming[list(stored_indices)].select(
        "source_index", "source_group", stored_index=pl.Series(list(stored_indices.values()), dtype=pl.Int64)
    )
    stored = stored.join(matches, on="stored_index", how="left", maintain_order="left")
    new_indices = [index for index in range(jobs.height) if index not in stored_indices]
    positions = _find_positions(jobs, stored_jobs, stored_indices, order) if stored.height else [0] * jobs.height
    # A new job precedes the stored job at its position.
    sort_keys = np.concatenate([np.array(positions, np.int64), np.arange(stored.height)])
    return pl.concat([incoming[new_indices], stored], how="diagonal")[np.argsort(sort_keys, kind="stable")]


def _find_positions(
    jobs: pl.DataFrame, stored_jobs: pl.DataFrame, stored_indices: Mapping[int, int], order: JobOrder
) -> list[int]:
    """Return, for each new job, the number of stored jobs before it. Both lists are merged from their ends."""
    keys, stored_keys = _list_sort_keys(jobs), _list_sort_keys(stored_jobs)
    build_ends = {key.label: index + 1 for index, key in enumerate(stored_keys)}
    positions, position = [], len(stored_keys)
    for index in reversed(range(len(keys))):
        if index in stored_indices:
            position = min(position, stored_indices[index])
        elif sibling_end := build_ends.get(keys[index].label):
            positions.append(sibling_end)
        else:
            while position and _is_earlier(keys[index], stored_keys[position - 1], order):
                position -= 1
            positions.append(position)
    return positions[::-1]


def _list_sort_keys(jobs: pl.DataFrame) -> list[_SortKey]:
    is_ordinal = pl.col("build_label").is_not_null() | pl.col("reports").is_null()
    return list(map(_SortKey._make, jobs.select(BUILD_LABEL, "started", is_ordinal=is_ordinal).iter_rows()))


def _is_earlier(job: _SortKey, other: _SortKey, order: JobOrder) -> bool:
    """Jobs that cannot be compared stay in the order of their arrival."""
    are_integers = is_integer_label(job.label) and is_integer_label(other.label)
    if job.started and other.started:
        is_renumbered = job.started - other.started > _MAX_START_DELAY
        if order == "timestamp" or not are_integers or is_renumbered:
            return job.started < other.started
    have_one_pattern = re.split("[0-9]+", job.label) == re.split("[0-9]+", other.label)
    is_comparable = are_integers or (have_one_pattern and job.is_ordinal and other.is_ordinal)
    return (
        order != "file"
        and is_comparable
        and compute_natural_sort_key(job.label) < compute_natural_sort_key(other.label)
    )


def number_groups(
    placed: pl.DataFrame,
    extended_indices: Collection[int],
    get_seconds: Callable[[int], float],
    *,
    has_group_column: bool,
) -> pl.Series:
    """Return each job's group. Stored groups can only grow or merge.

    `extended_indices` are the stored jobs that gain rows, and `get_seconds` takes a `source_index`.
    """
    placed = placed.with_row_index()
    index, is_new = pl.col("index"), pl.col("stored_index").is_null()
    # Each of these is the index of the last job that must be in a job's group.
    keys = ["stored_group", "source_group", "build_label"]
    last_indices = [pl.when(pl.col(key).is_not_null()).then(index.max().over(key)) for key in keys]
    if has_group_column:
        has_new_job = pl.col("group_key").is_not_null() & is_new.any().over("group_key")
        last_indices.append(pl.when(has_new_job).then(index.max().over("group_key")))
    commit, variant, group_key = pl.col("commit"), pl.col("variant"), pl.col("group_key")
    is_sibling = (group_key == group_key.shift(-1)) | ((commit == commit.shift(-1)) & (variant != variant.shift(-1)))
    last_indices.append(pl.when(is_sibling & (is_new | is_new.shift(-1))).then(index + 1))
    ends = placed.select(pl.max_horizontal(index, *last_indices)).to_series().to_numpy(writable=True)
    for late_index, last_index in _iter_concurrent_ranges(placed, extended_indices, get_seconds):
        ends[late_index] = max(ends[late_index], last_index)
    is_last = np.maximum.accumulate(ends) == np.arange(len(ends))
    return pl.Series("group", is_last.cumsum() - is_last + 1, pl.Int64)


def _iter_concurrent_ranges(
    placed: pl.DataFrame, extended_indices: Collection[int], get_seconds: Callable[[int], float]
) -> Iterator[tuple[int, int]]:
    """Yield each late job's index, and that of the last stored job that can have started without its results."""
    stored_index = pl.col("stored_index")
    jobs = placed.select("index", "label", "started", "stored_index", "source_index")
    stored = jobs.filter(stored_index.is_not_null())
    if stored.is_empty():
        return
    is_added = stored_index.is_null() | stored_index.is_in(list(extended_indices))
    late_jobs = jobs.filter(is_added & (pl.col("index") < stored["index"][-1]))
    if late_jobs.is_empty():
        return
    stored = stored.filter(pl.col("index") > late_jobs["index"][0])
    is_backfill = stored["label"].n_unique() > _MAX_OVERTAKING_BUILDS
    stored_indices, start_times = stored["index"].to_numpy(), stored["started"].dt.epoch("s").to_numpy()
    for index, started, source_index in late_jobs.select(
        "index", pl.col("started").dt.epoch("s"), "source_index"
    ).iter_rows():
        is_concurrent = np.full(len(start_times), not is_backfill)
        if started is not None:
            end_time = started + get_seconds(source_index) + _REPORTING_DELAY.total_seconds()
            is_concurrent = np.where(np.isnan(start_times), is_concurrent, start_times <= end_time)
        yield index, int(stored_indices[is_concurrent].max(initial=index))
