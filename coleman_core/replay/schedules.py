"""Scores the orders that another tool produced, with the loop that scores the policies. Nothing is stored."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from coleman_core.errors import ColemanError
from coleman_core.history.formats.executions import COUNTER_COLUMNS
from coleman_core.history.formats.job_ordering import compute_natural_sort_key, parse_job_labels
from coleman_core.history.formats.outcomes import derive_outcome_from_counters, parse_outcomes
from coleman_core.history.models import ImportOptions
from coleman_core.history.repository import History
from coleman_core.policies.interface import ERROR_COUNT_COLUMN
from coleman_core.replay.batches import compute_batch
from coleman_core.replay.grid import expand_grid
from coleman_core.replay.history_arrays import ERROR_COUNT_CONTEXT, count_errors, scan_native_with_errors
from coleman_core.replay.models import ConfigSummary
from coleman_core.replay.options import ReplayOptions
from coleman_core.replay.summary import summarize_config, summarize_runs
from coleman_core.simulation.build_arrays import read_build_arrays
from coleman_core.simulation.run_config import RunSpec
from coleman_core.tables.encoded_column import EncodedColumn
from coleman_core.tables.number_parsing import parse_counts, parse_durations, parse_positions
from coleman_core.tables.parquet import write_parquet
from coleman_core.tables.reader import TableReader, create_missing_column_error

# The accepted header names of each column, in order of precedence.
_COLUMN_NAMES = {
    "build": ("travisJobId", "BuildId", "Cycle", "build", "job"),
    "test": ("testName", "Name", "test"),
    "rank": ("rank", "position", "index"),
    "duration": ("Duration",),
    "outcome": ("Verdict", "outcome"),
    **{name: (name,) for name in COUNTER_COLUMNS},
}


@dataclass(frozen=True)
class ScoredSchedule:
    summary: tuple[ConfigSummary, ...]  # one for each budget
    rows: pl.DataFrame  # a replay's columns and `job`, the build's label
    unlisted_count: int = 0  # executions in the history's builds that the schedule omits, which ran last
    untimed_count: int = 0  # failing builds that have no APFDc, because durations are missing


def score_schedule(
    source: str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame,
    budgets: object = 1,
    history: History | None = None,
    options: ImportOptions | None = None,
    top_k: int | None = None,
) -> ScoredSchedule:
    """Take outcomes and durations from `history` or, without one, from `source`, including its skipped tests.

    `budgets` is one budget or several. `options` specify the file's encoding, unit, decimal mark and outcome values.
    """
    specs = expand_grid(ReplayOptions.parse(policies="recorded", budgets=budgets, top_k=top_k))
    options = options or ImportOptions()
    if isinstance(source, str | os.PathLike):
        return _score_file(Path(source), str(source), specs, history, options)
    if not isinstance(source, pl.DataFrame | pl.LazyFrame):
        raise ColemanError(f"A schedule must be a path or a Polars frame, not {type(source).__name__}.")
    with TemporaryDirectory() as directory:
        try:
            write_parquet(path := Path(directory, "frame"), source.lazy().collect())
        except pl.exceptions.PolarsError as error:
            raise ColemanError(f"The schedule frame cannot be read: {error!s:.200}") from error
        return _score_file(path, "the frame", specs, history, options)


def _score_file(
    path: Path, label: str, specs: Sequence[RunSpec], history: History | None, options: ImportOptions
) -> ScoredSchedule:
    columns = _read_columns(path, label, options, with_results=history is None, with_errors=bool(specs[0].config.top_k))
    build, test = columns["build"], columns["test"]
    test.reject_values(test.values == "", "is empty, so the row names no test. Fill it in, or delete the row.")
    conventions = dict(history.manifest.options.conventions) if history else {}
    job_labels, names = parse_job_labels(build, conventions), test.values.str.normalize("NFC")
    schedule = pl.DataFrame({"job": job_labels.gather(build.codes), "Name": names.gather(test.codes)})
    positions = parse_positions(columns["rank"]) if "rank" in columns else pl.int_range(pl.len())
    schedule = schedule.with_columns(Position=positions).with_row_index("row")
    if history:
        native = _join_history(schedule, columns, history)
    else:
        needs_durations = any(spec.config.budget_mode == "seconds" or spec.config.budget < 1 for spec in specs)
        native = _parse_file_results(schedule, columns, options, needs_durations)
    unlisted_count = native["Position"].null_count()
    positions = pl.col("Position").fill_null(pl.col("Position").max() + 1)
    native = native.with_columns(positions, Group="BuildId").sort("BuildId")
    arrays, seeds = read_build_arrays(native.lazy(), [("Position",), ERROR_COUNT_CONTEXT]), ReplayOptions().seed_range
    jobs = native.unique("BuildId", maintain_order=True)["job"]
    summaries, frames = [], []
    for spec in specs:
        rows = compute_batch(spec, arrays, ("Position",), seeds).rows
        config = spec.config.model_copy(update={"policy": path.name})
        summaries.append(summarize_config(config, summarize_runs(rows, seeds)))
        frames.append(rows.with_columns(policy=pl.lit(path.name), job=jobs))
    untimed_count = int((arrays.total_seconds[arrays.failure_counts > 0] == 0).sum())
    return ScoredSchedule(tuple(summaries), pl.concat(frames), unlisted_count, untimed_count)


def _read_columns(
    path: Path, label: str, options: ImportOptions, *, with_results: bool, with_errors: bool
) -> dict[str, EncodedColumn]:
    if not path.is_file():
        raise ColemanError(f"There is no schedule file {path}. Check the path.")
    reader = TableReader.open(
        [(path, label)], [name for names in _COLUMN_NAMES.values() for name in names], options.encoding
    )
    header_by_role = {
        role: name for role, names in _COLUMN_NAMES.items() for name in reversed(names) if reader.has_column(name)
    }
    roles = ["build", "test", *({"rank"} & header_by_role.keys())]
    if with_results:
        roles += [
            "duration",
            *(COUNTER_COLUMNS if "outcome" not in header_by_role and "failures" in header_by_role else ["outcome"]),
        ]
        if with_errors and "outcome" in roles and reader.has_column(ERROR_COUNT_COLUMN):
            roles.append("failures")
            header_by_role["failures"] = ERROR_COUNT_COLUMN
    for role in roles:
        if role not in header_by_role:
            advice = "Rename the column." if role in ("build", "test") else "Add it, or take it from --history NAME."
            raise create_missing_column_error(reader.files[0], " or ".join(_COLUMN_NAMES[role]), advice)
    columns = reader.read_columns([header_by_role[role] for role in roles])
    if not len(columns[header_by_role["test"]].codes):
        raise ColemanError(f"{label} has no rows to score.")
    return {role: columns[header_by_role[role]] for role in roles}


def _parse_file_results(
    schedule: pl.DataFrame, columns: dict[str, EncodedColumn], options: ImportOptions, needs_durations: bool
) -> pl.DataFrame:
    duration = columns["duration"]
    seconds = parse_durations(duration, options.unit, options.decimal)["seconds"]
    duration.reject_values(
        seconds.is_null() & needs_durations, "is not a duration, which a time budget requires. Score without one."
    )
    if "outcome" in columns:
        failures = parse_counts(columns["failures"]) if "failures" in columns else None
        schedule = schedule.with_columns(
            outcome=parse_outcomes(columns["outcome"], options.outcomes), errors=None, failures=failures
        )
    else:
        counters = {name: parse_counts(columns[name]) for name in COUNTER_COLUMNS}
        schedule = schedule.with_columns(**counters).with_columns(outcome=derive_outcome_from_counters())
    if unknown_rows := schedule.filter(outcome="unknown")["row"].to_list():
        raise columns["test"].create_error(
            min(unknown_rows), "has no known outcome, so it cannot be scored. Fill it in, or delete the row."
        )
    labels = sorted(schedule["job"].unique(), key=compute_natural_sort_key)
    has_durations = pl.col("Duration").is_not_null().all().over("job")
    return (
        schedule.with_columns(Duration=duration.expand_to_rows(seconds))
        .sort("Position", "row")
        .with_columns(
            # One unknown duration leaves the build's APFDc unknown, as a total of 0 does.
            Duration=pl.when(has_durations).then("Duration").otherwise(0.0),
            BuildId=pl.col("job").replace_strict(labels, range(1, len(labels) + 1), return_dtype=pl.Int64),
            Occurrence=pl.col("Name").cum_count().over("job", "Name"),
            Verdict=pl.col("outcome") == "failed",
        )
        .with_columns(count_errors())
    )


def _join_history(schedule: pl.DataFrame, columns: dict[str, EncodedColumn], history: History) -> pl.DataFrame:
    """Return the replayable executions of the scheduled jobs. A name's nth position belongs to its nth execution."""
    schedule = schedule.sort("Position", "row").with_columns(Occurrence=pl.col("Name").cum_count().over("job", "Name"))
    jobs = history.scan("jobs").select("job", BuildId="build").join(schedule.lazy(), on="job", how="semi").collect()
    if unmatched_rows := schedule.join(jobs, on="job", how="anti")["row"].to_list():
        raise columns["build"].create_error(
            min(unmatched_rows), f"is not a job of the history {history.name}. Correct it."
        )
    key = ["job", "Name", "Occurrence"]
    observed = history.scan("observations").select("job", Name="test", Occurrence="occurrence")
    observed = observed.join(jobs.lazy(), on="job", how="semi")
    if unmatched_rows := schedule.lazy().join(observed, on=key, how="anti").collect()["row"].to_list():
        raise columns["test"].create_error(
            min(unmatched_rows), "is listed more often than that job ran it. Correct the name or the job."
        )
    native = scan_native_with_errors(history).select(
        "BuildId", "Name", "Occurrence", "Duration", "Verdict", *ERROR_COUNT_CONTEXT
    )
    joined = native.join(jobs.lazy(), on="BuildId").join(schedule.lazy(), on=key, how="left").collect()
    if joined.is_empty():
        raise ColemanError(f"The history {history.name} replays none of the schedule's jobs. Choose another history.")
    return joined.with_columns(BuildId=pl.col("BuildId").rank("dense").cast(pl.Int64))
