"""Validates a batch against its history."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import polars as pl

from coleman_core.errors import ColemanError
from coleman_core.history.models import HistoryManifest
from coleman_core.history.repository import History
from coleman_core.replay.batches import ComputedBatch, compute_batch
from coleman_core.replay.grid import find_run_spec
from coleman_core.replay.history_arrays import list_contexts
from coleman_core.replay.repository import BATCH_MANIFEST_NAME, ROWS_FILE_NAME, Batch, open_batch, read_result_rows
from coleman_core.replay.result_rows import build_input_columns
from coleman_core.replay.summary import summarize_runs
from coleman_core.replay.validation.history_loader import HistoryLoader
from coleman_core.simulation.build_arrays import BuildArrays
from coleman_core.simulation.case_index import CaseIndex
from coleman_core.simulation.checkpoints import CHECKPOINT_FILE_NAME, Checkpoint
from coleman_core.simulation.run_config import RunConfig, RunSpec
from coleman_core.simulation.runner import compute_state_bytes, get_context_columns
from coleman_core.store.file_records import verify_file
from coleman_core.store.findings import Rule

WRONG_ROWS = Rule("replay.rows", "Results do not have exactly one row for each run and each build of the history.")
WRONG_SCORES = Rule("replay.scores", "Replaying a run again gives results that differ from the stored ones.")
IMPOSSIBLE_ROW = Rule("replay.impossible", "A run that cannot be replayed again has a row that no order could give.")
WRONG_CHECKPOINT = Rule("replay.checkpoint", "Replaying a run again ends in a state that differs from its checkpoint.")
WRONG_RUN_SUMMARY = Rule("replay.tallies", "The means recorded for a run do not match its rows.")


class ValidatedBatch(NamedTuple):
    """A batch whose rows are correct, from which validation of the same runs over a later version continues."""

    batch: Batch
    history: History
    case_index: CaseIndex
    checkpoint: Checkpoint | None  # the recomputed one


def validate_batch(loader: HistoryLoader, directory: Path, base: ValidatedBatch | None = None) -> ValidatedBatch:
    """`base` has the same configuration and seeds. If its builds are a prefix, only the later ones are replayed."""
    batch = open_batch(directory)
    manifest, seeds = batch.manifest, batch.manifest.seeds.range
    manifest_path, rows_path = directory / BATCH_MANIFEST_NAME, directory / ROWS_FILE_NAME
    history = loader.open_version(manifest.history_version, manifest.history, manifest_path)
    rows, build_count = read_result_rows(batch.verify_rows_file(), manifest.setting), history.manifest.counts.builds
    if base and not (base.history.manifest.counts.builds < build_count and loader.is_prefix(base.history, history)):
        base = None
    prefix = (base.history.manifest.counts.builds, base.case_index) if base else (0, None)
    spec, context_columns, arrays = _find_runnable_spec(
        manifest.setting,
        history.manifest,
        lambda columns: loader.load_arrays(history.manifest.version, list_contexts(manifest.setting, columns), *prefix),
    )
    message = "there is not exactly one row for each run and each build of the history"
    WRONG_ROWS.require(len(rows) == len(seeds) * (arrays.build_offset + arrays.build_count), rows_path, message)
    expected_columns = build_input_columns(manifest.setting, arrays, seeds)
    base_batch = ComputedBatch(manifest.setting, seeds, base.batch.read_rows(seeds), base.checkpoint) if base else None
    if base_batch:
        expected_columns = pl.concat([base_batch.rows[expected_columns.columns], expected_columns]).sort(
            "seed", "build"
        )
    WRONG_ROWS.require(rows[expected_columns.columns].equals(expected_columns), rows_path, message)
    is_reclaimed = manifest.checkpoint and not (batch.has_checkpoint or loader.is_latest(manifest.history_version))
    if manifest.checkpoint and not is_reclaimed:
        verify_file(directory / CHECKPOINT_FILE_NAME, manifest.checkpoint)
    checkpoint = None
    if spec:
        expected = compute_batch(spec, arrays, context_columns, seeds, base_batch)
        _compare_rows(batch, rows, expected.rows)
        checkpoint = expected.checkpoint
        if not is_reclaimed:
            is_equal = bool(checkpoint and manifest.checkpoint and batch.read_checkpoint(seeds).equals(checkpoint))
            message = "the checkpoint differs from the recomputed state"
            WRONG_CHECKPOINT.require(is_equal, directory / CHECKPOINT_FILE_NAME, message)
    else:
        is_possible = rows.select(_build_consistency_predicate().all()).item()
        IMPOSSIBLE_ROW.require(is_possible, rows_path, "the values of a row contradict each other")
    is_summary_valid = tuple(summarize_runs(rows, seeds)) == manifest.tallies
    WRONG_RUN_SUMMARY.require(is_summary_valid, manifest_path, "a run's means do not match its rows")
    return ValidatedBatch(batch, history, arrays.case_index, checkpoint)


def _find_runnable_spec(
    config: RunConfig, history: HistoryManifest, load_arrays: Callable[[tuple[str, ...]], BuildArrays]
) -> tuple[RunSpec | None, tuple[str, ...], BuildArrays]:
    """The spec is None for a user's policy, another version of a built-in one, or a run that exceeds a limit."""
    if spec := find_run_spec(config):
        with suppress(ColemanError):
            context_columns = get_context_columns(spec, history.context)
            compute_state_bytes(spec, context_columns, arrays := load_arrays(context_columns))
            return spec, context_columns, arrays
    return None, (), load_arrays(())


def _compare_rows(batch: Batch, rows: pl.DataFrame, expected_rows: pl.DataFrame) -> None:
    for column in rows:
        if not column.equals(expected_rows[column.name]):
            row = rows.row(column.ne_missing(expected_rows[column.name]).arg_max() or 0, named=True)
            message = f"{column.name} of seed {row['seed']}, build {row['build']} differs from the recomputed value"
            raise WRONG_SCORES.create_violation(batch.directory / ROWS_FILE_NAME, message)


def _build_consistency_predicate() -> pl.Expr:
    """The first rank and `tests_ran` bound NAPFD, and determine it if at most one failure was found."""
    n, m, ran, found = (pl.col(name).cast(pl.Float64) for name in ("tests", "failures", "tests_ran", "found"))
    first_rank, share, tolerance = pl.col("first_failure_rank").fill_null(0), found / m, 1e-9
    min_rank_sum = found * first_rank + found * (found - 1) / 2
    max_rank_sum = pl.when(found > 0).then(first_rank + (found - 1) * (ran + 1 - found / 2)).otherwise(0)
    rank_sum = (share + share / (2 * n) - pl.col("napfd")) * m * n
    passing_is_valid = pl.all_horizontal(pl.col("napfd", "apfdc", "rectified_apfd", "rectified_apfdc").is_null())
    failing_is_valid = rank_sum.is_between(
        min_rank_sum - tolerance * m * n, max_rank_sum + tolerance * m * n
    ) & pl.all_horizontal(
        pl.col("apfdc").fill_null(0).is_between(0, share + tolerance),
        pl.col("rectified_apfd", "rectified_apfdc").fill_null(0).is_between(0, 1),
        pl.all_horizontal(True, pl.col("^(.*_at_k|weighted_napfd)$").is_between(0, 1 + tolerance)),
    )
    return pl.all_horizontal(
        found + pl.col("missed") == m,
        found.is_between(0, pl.min_horizontal(m, ran)),
        ran <= n,
        (first_rank > 0) == (found > 0),
        pl.col("seconds_spent").is_between(0, pl.col("build_seconds") * (1 + tolerance)),
        pl.when(m > 0).then(failing_is_valid).otherwise(passing_is_valid),
    ).fill_null(False)
