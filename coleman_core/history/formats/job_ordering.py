"""Labels, orders and groups the jobs of a history."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np
import polars as pl

from coleman_core.history.models import ImportOptions, JobOrder
from coleman_core.tables.conventions import Conventions
from coleman_core.tables.encoded_column import EncodedColumn
from coleman_core.tables.number_parsing import normalize_integer_text, reject_rounded_labels
from coleman_core.tables.timestamp_parsing import TIMESTAMP_DTYPE, extract_label_dates, parse_timestamps

_HASH_OR_UUID = r"^(?i)[0-9a-f]{7,64}$|^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"


def compute_natural_sort_key(label: str) -> tuple[list[str | tuple[int, str]], str]:
    """Compare sequences of digits as integers of any length."""
    segments = re.split(r"([0-9]+)", label.casefold())
    return [
        (len(segment.lstrip("0")), segment.lstrip("0")) if index % 2 else segment
        for index, segment in enumerate(segments)
    ], label


def is_integer_label(label: str) -> bool:
    return label.isascii() and label.isdecimal()


def sort_job_labels(labels: Sequence[str], started: Sequence[datetime | None]) -> tuple[JobOrder, list[int]]:
    """Return the order used and the sorted indices: by start time if every job has one, otherwise by label."""
    sorted_indices = sorted(range(len(labels)), key=lambda index: compute_natural_sort_key(labels[index]))
    if labels and None not in started:
        return "timestamp", sorted(sorted_indices, key=lambda index: started[index] or datetime.min)
    return "numeric" if all(map(is_integer_label, labels)) else "natural", sorted_indices


def parse_job_labels(column: EncodedColumn, conventions: Conventions | None = None) -> pl.Series:
    conventions = {} if conventions is None else conventions
    column.reject_values(
        column.values == "", "is empty, so the row belongs to no build. Fill it in, or delete the row."
    )
    reject_rounded_labels(column)
    integer_labels = normalize_integer_text(column.values)
    if not integer_labels.has_nulls() and not _are_versions(column.values, conventions.get("build_labels")):
        conventions.setdefault("build_labels", "integer")
        return integer_labels
    conventions["build_labels"] = "text"
    if integer_labels.null_count() == 1:
        column.reject_values(
            column.values.str.contains(r"^(?i)(grand )?totals?:?$") | column.missing_mask,
            "is not a build number. Correct the row, or delete it.",
        )
    # Strip `.0`, so that a label is unchanged when non-integer labels are appended to a table.
    return column.values.str.replace(r"^([0-9]+)\.0$", "$1")


def _are_versions(labels: pl.Series, known_kind: str | None) -> bool:
    """Each of `labels` could be a formatted integer, but a spreadsheet would not write `1.100` beside `2.0`."""
    dotted = labels.filter(labels.str.contains(".", literal=True))
    if dotted.is_empty():
        return False
    fraction_lengths = set(dotted.str.extract(r"\.([^.]*)$").str.len_chars())
    lacks_grouping_evidence = fraction_lengths == {3} and len(dotted) == len(labels) and known_kind is None
    return known_kind == "text" or len(fraction_lengths) > 1 or lacks_grouping_evidence


def read_jobs(
    build: EncodedColumn, time: EncodedColumn | None, options: ImportOptions, conventions: Conventions
) -> tuple[JobOrder, pl.DataFrame, pl.Series]:
    """Return the order used, the jobs in that order (columns job and started), and each row's job index."""
    labels = parse_job_labels(build, conventions)
    jobs = labels.unique(maintain_order=True).to_frame("job").with_columns(started=pl.lit(None, TIMESTAMP_DTYPE))
    is_numeric = all(map(is_integer_label, jobs["job"]))
    if time is None and not is_numeric and (dates := extract_label_dates(build.values)) is not None:
        time = replace(build, values=dates)
    if time is not None and ("time" in options.columns or not is_numeric):
        jobs = _compute_start_times(labels.gather(build.codes), time, options.date_order, conventions)
    order, sorted_indices = sort_job_labels(jobs["job"].to_list(), jobs["started"].to_list())
    if order == "natural" and jobs["job"].str.contains(_HASH_OR_UUID).all():
        # Hashes have no meaningful sort order, so the order of the file is used.
        first_codes = pl.Series(build.codes).unique(maintain_order=True)
        order, jobs = "file", jobs.with_columns(job=labels.gather(first_codes).unique(maintain_order=True))
    else:
        jobs = jobs[sorted_indices]
    job_indices = labels.replace_strict(jobs["job"], pl.int_range(jobs.height, dtype=pl.UInt32, eager=True))
    return order, jobs, build.expand_to_rows(job_indices.cast(pl.UInt32))


def _compute_start_times(
    job_by_row: pl.Series, time: EncodedColumn, date_order: str | None, conventions: Conventions
) -> pl.DataFrame:
    """A row may lack a timestamp, as that of a skipped test often does, but every job needs one."""
    rows = np.flatnonzero(~time.get_row_mask(time.missing_mask))
    present_times = time.select_rows(rows)
    if (lacks_time := ~job_by_row.is_in(job_by_row.gather(rows).unique().implode())).any():
        raise time.create_error(
            lacks_time.arg_true()[0], "is not a timestamp, and no other row of the build has one. Fill it in."
        )
    started = present_times.expand_to_rows(parse_timestamps(present_times, date_order, conventions))
    times = pl.DataFrame({"job": job_by_row.gather(rows), "started": started})
    return times.group_by("job", maintain_order=True).min()


def group_consecutive_jobs(jobs: pl.DataFrame, keys: pl.Series | None = None) -> pl.DataFrame:
    """Group adjacent jobs with the same key. A job without a key is a group of its own."""
    key = pl.col("group_key")
    keyed_jobs = jobs.with_columns(group_key=pl.lit(keys, pl.String))
    return keyed_jobs.with_columns(group=(key != key.shift()).fill_null(True).cast(pl.Int64).cum_sum())


def group_jobs_by_column(jobs: pl.DataFrame, job_by_row: pl.Series, column: EncodedColumn) -> pl.DataFrame:
    """Merge groups whose jobs are interleaved, because they ran concurrently."""
    keys = column.values.set(column.missing_mask, None)
    job_indices, key_codes = job_by_row.to_numpy(), column.expand_to_rows(keys.rank("dense").fill_null(0)).to_numpy()
    first_rows = np.unique(job_indices, return_index=True)[1]
    if (mismatches := key_codes != key_codes[first_rows][job_indices]).any():
        raise column.create_error(
            int(mismatches.argmax()), "differs from the group in the job's first row. Correct it."
        )
    job_index, key = pl.int_range(pl.len()), pl.col("group_key")
    keyed_jobs = jobs.with_columns(group_key=keys.gather(column.codes[first_rows]), job_index=job_index)
    previous_group_end = (
        pl.when(key.is_null()).then("job_index").otherwise(pl.col("job_index").max().over(key)).cum_max().shift()
    )
    return keyed_jobs.with_columns(
        group=(previous_group_end < job_index).fill_null(True).cast(pl.Int64).cum_sum()
    ).drop("job_index")
