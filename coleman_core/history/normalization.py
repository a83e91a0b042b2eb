"""Stage 4 of an import: sorts, deduplicates and numbers executions, and counts them by exclusion reason."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from coleman_core.errors import ColemanError
from coleman_core.history.formats.executions import (
    COUNTER_COLUMNS,
    Executions,
    Indices,
    build_lookup_expression,
    get_context_column_name,
)
from coleman_core.history.models import ExclusionCounts, FormatName, JobOrder, OutcomeCounts, RowCounts, TableName
from coleman_core.history.schemas import EXCLUSION_DTYPE, HISTORY_COLUMNS, JOB_RECORD_SCHEMA, OUTCOME_DTYPE
from coleman_core.tables.conventions import Conventions
from coleman_core.tables.encoded_column import EncodedColumn

# Jobs are numbered and hashed in slices of about this many rows, which fit in the CPU cache.
_SLICE_ROWS = 2**16


_TOTAL_NAMES = ("input_rows", "observed", "duplicates", "replayable")
_SUMMED_COLUMNS = (
    pl.col(*_TOTAL_NAMES, *OutcomeCounts.model_fields, *(f"excluded_{name}" for name in ExclusionCounts.model_fields)),
    (pl.col("replayable") > 0).alias("builds"),
    (pl.col("replayable_failed") > 0).alias("failing_builds"),
)
_DURATION_COLUMNS = ("duration", "duration_status", "duration_raw")
_NATIVE_COLUMN_SOURCES = {
    "BuildId": "build",
    "Name": "test",
    "Duration": "seconds",
    "Verdict": "outcome",
    "SourceExecutionId": "execution_id",
    "Occurrence": "occurrence",
    "Position": "position",
    "Group": "group",
}


@dataclass(frozen=True)
class NormalizedRows:
    """The jobs with their counts and digests, and their deduplicated rows, both in replay order. See `Executions`."""

    format: FormatName
    order: JobOrder
    jobs: pl.DataFrame
    tests: pl.Series
    durations: pl.DataFrame
    rows: pl.DataFrame
    conventions: Conventions

    @cached_property
    def job_offsets(self) -> Indices:
        return np.append(0, self.jobs["observed"].cum_sum())

    def select_last_jobs(self, job_count: int) -> NormalizedRows:
        return self._slice_jobs(self.jobs.height - job_count, self.jobs.height)

    def read_job_rows(self, index: int) -> pl.DataFrame:
        return self._slice_jobs(index, index + 1).build_tables(0, ())["observations"].collect()

    def sum_job_seconds(self, index: int) -> float:
        duration_indices = self.rows["duration"][self.job_offsets[index] : self.job_offsets[index + 1]]
        return float(self.durations["seconds"].gather(duration_indices).sum())

    def build_tables(self, earlier_row_count: int, context: Sequence[str]) -> dict[TableName, pl.LazyFrame]:
        context_columns = [pl.col(get_context_column_name(index)).alias(name) for index, name in enumerate(context)]
        rows = self.rows.lazy().with_row_index("row")
        rows = rows.with_columns(
            *(build_lookup_expression(self.jobs[name], "job") for name in ("job", "build", "group")),
            *(build_lookup_expression(values, "duration") for values in self.durations),
            pl.col(COUNTER_COLUMNS).cast(pl.Int32),
            pl.col("position").cast(pl.Int64),
            test=build_lookup_expression(self.tests, "test"),
            execution_id=pl.col("row").cast(pl.Int64) + earlier_row_count + 1,
        )
        native = rows.filter(pl.col("excluded").is_null()).select(
            *(pl.col(source).alias(name) for name, source in _NATIVE_COLUMN_SOURCES.items()),
            *context_columns,
        )
        return {
            "observations": rows.select(*HISTORY_COLUMNS["observations"], *context_columns),
            "jobs": self.jobs.lazy(),
            "native": native.with_columns((pl.col("Verdict") == "failed").cast(pl.Int8)),
        }

    def _slice_jobs(self, begin: int, end: int) -> NormalizedRows:
        rows = self.rows[self.job_offsets[begin] : self.job_offsets[end]]
        return replace(
            self, jobs=self.jobs[begin:end], rows=rows.with_columns(pl.col("job") - begin) if begin else rows
        )


def encode_observations(
    format_name: FormatName, order: JobOrder, jobs: pl.DataFrame, observations: pl.DataFrame
) -> Executions:
    """Convert stored jobs and their observations back to what a parser returns."""
    context = observations.get_columns()[len(HISTORY_COLUMNS["observations"]) :]
    tests = EncodedColumn.encode_texts("test", observations["test"], str)
    duration_keys = pl.concat_str(pl.col(_DURATION_COLUMNS).cast(pl.String).fill_null(""), separator="|")
    duration_codes = pl.Series(
        EncodedColumn.encode_texts("", observations.select(duration_keys).to_series(), str).codes
    )
    durations = observations.select(_DURATION_COLUMNS)[duration_codes.arg_unique()]
    rows = observations.select("position", "outcome", "flaky", *COUNTER_COLUMNS).with_columns(
        *(column.alias(get_context_column_name(index)) for index, column in enumerate(context)),
        job=np.repeat(np.arange(jobs.height, dtype=np.uint32), jobs["observed"].to_numpy()),
        test=tests.codes,
        duration=duration_codes,
    )
    durations = durations.with_columns(seconds=pl.col("duration").cast(pl.Float64))
    return Executions(format_name, order, jobs, tests.values, durations, rows)


def normalize_executions(executions: Executions, selected_labels: Sequence[str] | None) -> NormalizedRows:
    """Move the rows out of `executions`, so that they are never in memory twice.

    Jobs that were normalized before keep their selection and their count of duplicates.
    """
    jobs = executions.jobs
    if "selected" not in jobs.columns:
        jobs = jobs.with_columns(selected=_select_jobs(jobs["job"], selected_labels), duplicates=pl.lit(0, pl.Int64))
    input_rows = np.bincount(executions.rows["job"].to_numpy(), minlength=jobs.height) + jobs["duplicates"].to_numpy()
    order = pl.Series(_compute_replay_order(executions)).cast(pl.UInt32)
    rows = pl.DataFrame([executions.rows.drop_in_place(name).gather(order) for name in executions.rows.columns])
    rows = rows.with_columns(excluded=_build_exclusion_expression(jobs["selected"], executions.durations["seconds"]))
    job_offsets = np.searchsorted(rows["job"].to_numpy(), np.arange(jobs.height + 1, dtype=np.uint32))
    slice_bounds = np.unique([*np.searchsorted(job_offsets, np.arange(0, rows.height, _SLICE_ROWS)), jobs.height])
    name_hashes = np.frombuffer(
        b"".join(hashlib.sha256(name.encode()).digest()[:8] for name in executions.tests), "<u8"
    )
    seconds = executions.durations["seconds"].fill_null(-1).to_numpy()

    def process_slice(first_job: int, end_job: int) -> tuple[NDArray[np.int32], list[str], Indices]:
        slice_rows = rows[job_offsets[first_job] : job_offsets[end_job]]
        digests = _compute_job_digests(
            slice_rows, job_offsets[first_job : end_job + 1] - job_offsets[first_job], name_hashes, seconds
        )
        return _number_occurrences(slice_rows), digests, _count_rows(slice_rows)

    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        slice_results = list(pool.map(process_slice, slice_bounds[:-1], slice_bounds[1:]))
    occurrence = np.concatenate([np.empty(0, np.int32), *(numbers for numbers, _, _ in slice_results)])
    digest = pl.Series([digest for _, digests, _ in slice_results for digest in digests], dtype=pl.String)
    row_counts = np.concatenate([np.empty((0, 4, 5), np.int64), *(row_counts for _, _, row_counts in slice_results)])
    jobs = jobs.with_columns(digest=digest, **_build_count_columns(input_rows, row_counts))
    jobs = jobs.match_to_schema(JOB_RECORD_SCHEMA, missing_columns="insert")
    rows = rows.with_columns(occurrence=occurrence)
    return NormalizedRows(
        executions.format, executions.order, jobs, executions.tests, executions.durations, rows, executions.conventions
    )


def sum_job_counts(jobs: pl.DataFrame) -> RowCounts:
    return _build_row_counts(jobs.select(column.sum() for column in _SUMMED_COLUMNS).row(0, named=True), jobs.height)


def accumulate_job_counts(jobs: pl.DataFrame, job_counts: Sequence[int]) -> list[RowCounts]:
    """Return the sums over the leading jobs, for each of `job_counts`, which are 1 or more."""
    sums = jobs.select(column.cum_sum() for column in _SUMMED_COLUMNS)[[count - 1 for count in job_counts]]
    return list(map(_build_row_counts, sums.iter_rows(named=True), job_counts, strict=True))


def _build_row_counts(sums: dict[str, int], job_count: int) -> RowCounts:
    return RowCounts(
        **{name: sums[name] for name in (*_TOTAL_NAMES, "builds", "failing_builds")},
        excluded=ExclusionCounts(**{reason: sums[f"excluded_{reason}"] for reason in ExclusionCounts.model_fields}),
        outcomes=OutcomeCounts(**{name: sums[name] for name in OutcomeCounts.model_fields}),
        jobs=job_count,
    )


def _select_jobs(labels: pl.Series, selected_labels: Sequence[str] | None) -> pl.Series | bool:
    if selected_labels is None:
        return True
    if unknown_labels := sorted(set(selected_labels).difference(labels)):
        label_range = (
            f"The source's jobs run from {labels[0]} to {labels[-1]}." if len(labels) else "The source has none."
        )
        raise ColemanError(f"There is no job {', '.join(unknown_labels[:5])}. {label_range} Check --jobs.")
    return labels.is_in(selected_labels)


def _compute_replay_order(executions: Executions) -> Indices:
    """Return the row indices sorted by job, position and test, without exact duplicates."""
    rows = executions.rows
    position = rows["position"].to_numpy()
    if len(position) and not 0 <= position.min() <= position.max() < 2**32:
        position = rows["position"].rank("dense").to_numpy()
    key = rows["job"].to_numpy().astype(np.int64) << 32
    key |= position
    order = np.argsort(key, kind="stable")
    key = key[order]
    equals_next = key[1:] == key[:-1]
    if not equals_next.any():
        return order
    tied_indices = np.flatnonzero(np.append(equals_next, False) | np.append(False, equals_next))
    tied_rows = pl.DataFrame(
        {"key": key[tied_indices], "test": rows["test"].gather(order[tied_indices]), "row": order[tied_indices]}
    )
    tied_rows = tied_rows.sort("key", build_lookup_expression(executions.tests, "test"), "row")
    order[tied_indices] = tied_rows["row"].to_numpy()
    duplicate_indices = tied_indices[
        ~tied_rows.select(pl.struct("key", "test").is_first_distinct()).to_series().to_numpy()
    ]
    if len(duplicate_indices):
        executions.verify_duplicates(order[duplicate_indices - 1], order[duplicate_indices])
    return np.delete(order, duplicate_indices)


def _build_exclusion_expression(selected: pl.Series, seconds: pl.Series) -> pl.Expr:
    return (
        pl.when(build_lookup_expression(~selected, "job"))
        .then(pl.lit("outside_jobs", EXCLUSION_DTYPE))
        .when(pl.col("outcome") == "not_run")
        .then(pl.lit("not_run", EXCLUSION_DTYPE))
        .when(pl.col("outcome") == "unknown")
        .then(pl.lit("unknown_outcome", EXCLUSION_DTYPE))
        .when(build_lookup_expression(seconds.is_null(), "duration"))
        .then(pl.lit("unavailable_duration", EXCLUSION_DTYPE))
    )


def _number_occurrences(rows: pl.DataFrame) -> NDArray[np.int32]:
    row_indices = np.arange(rows.height)
    packed = np.sort(rows["test"].to_numpy().astype(np.int64) << 32 | row_indices)
    order = packed & 0xFFFFFFFF
    key = packed - order + rows["job"].to_numpy()[order]
    run_starts = np.maximum.accumulate(row_indices * np.append(True, key[1:] != key[:-1]))
    occurrences = np.empty(rows.height, np.int32)
    occurrences[order] = row_indices - run_starts + 1
    return occurrences


def _compute_job_digests(
    rows: pl.DataFrame, job_offsets: Indices, name_hashes: NDArray[np.uint64], seconds: NDArray[np.float64]
) -> list[str]:
    """Hash each job's rows as little-endian records. Stored histories depend on this layout."""
    fields = [
        ("<u8", name_hashes[rows["test"].to_numpy()]),
        ("<i8", rows["position"].to_numpy()),
        ("<f8", seconds[rows["duration"].to_numpy()]),
        ("u1", rows["outcome"].to_physical().to_numpy()),
        ("u1", rows["flaky"].to_numpy()),
        *(("<i4", rows[name].fill_null(-1).to_numpy()) for name in COUNTER_COLUMNS),
        *(("<f8", rows[name].to_numpy()) for name in rows.columns if name.startswith("context_")),
    ]
    records = np.empty(rows.height, [(str(index), dtype) for index, (dtype, _) in enumerate(fields)])
    for index, (_, values) in enumerate(fields):
        records[str(index)] = values
    return [hashlib.sha256(records[start:end].data).hexdigest() for start, end in pairwise(job_offsets.tolist())]


def _count_rows(rows: pl.DataFrame) -> Indices:
    """Count rows by job, outcome and exclusion reason. The fifth reason is that a row is not excluded."""
    job = rows["job"].to_numpy().astype(np.int64)
    category = rows["outcome"].to_physical().to_numpy() * 5 + rows["excluded"].to_physical().fill_null(4).to_numpy()
    return np.bincount((job - job[0]) * 20 + category, minlength=(job[-1] - job[0] + 1) * 20).reshape(-1, 4, 5)


def _build_count_columns(input_rows: Indices, row_counts: Indices) -> dict[str, Indices]:
    outcomes: list[str] = OUTCOME_DTYPE.categories.to_list()
    observed = row_counts.sum(axis=(1, 2))
    return {
        "input_rows": input_rows,
        "duplicates": input_rows - observed,
        "observed": observed,
        "replayable": row_counts[:, :, 4].sum(axis=1),
        "replayable_failed": row_counts[:, outcomes.index("failed"), 4],
        **{
            f"excluded_{reason}": row_counts[:, :, index].sum(axis=1)
            for index, reason in enumerate(ExclusionCounts.model_fields)
        },
        **{name: row_counts[:, index].sum(axis=1) for index, name in enumerate(outcomes)},
    }
