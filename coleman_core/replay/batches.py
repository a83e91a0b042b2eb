"""Computes a batch in memory: consecutive seeds of one configuration, in one thread."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from coleman_core.replay.repository import Batch
from coleman_core.replay.result_rows import build_result_rows
from coleman_core.replay.top_k_metrics import compute_top_k_scores
from coleman_core.simulation.backend import ProgressCallback, RunCancelledError
from coleman_core.simulation.build_arrays import BuildArrays
from coleman_core.simulation.checkpoints import Checkpoint, RunState
from coleman_core.simulation.kernel_state import METRIC_COUNT, TESTS_RAN
from coleman_core.simulation.run_config import RunConfig, RunSpec
from coleman_core.simulation.runner import Runner, SharedRanks


@dataclass(frozen=True)
class ComputedBatch:
    config: RunConfig
    seeds: range
    rows: pl.DataFrame
    checkpoint: Checkpoint | None


def load_batch(batch: Batch, seeds: range) -> ComputedBatch:
    return ComputedBatch(batch.manifest.setting, seeds, batch.read_rows(seeds), batch.read_checkpoint(seeds))


def compute_batch(
    spec: RunSpec,
    arrays: BuildArrays,
    context_columns: tuple[str, ...],
    seeds: range,
    base_batch: ComputedBatch | None = None,
    report_progress: ProgressCallback = lambda count: None,
    shared_ranks: SharedRanks | None = None,
) -> ComputedBatch:
    """`base_batch` holds the runs of `seeds` up to the first build of `arrays`.

    After a cancellation, return the finished runs. Raise `RunCancelledError` only if there are none.
    """
    runner = Runner(spec, arrays, context_columns)
    initial_states = base_batch.checkpoint.states if base_batch and base_batch.checkpoint else {}
    metrics = np.empty((METRIC_COUNT, len(seeds), arrays.build_count))
    states: dict[int, RunState] = {}
    top_k_scores = []
    for index, seed in enumerate(seeds):
        try:
            states[seed] = runner.run_seed(seed, initial_states.get(seed), report_progress, shared_ranks)
        except RunCancelledError:
            if not states:
                raise
            break
        metrics[:, index] = runner.kernel.metrics
        if k := spec.config.top_k:
            top_k_scores.append(compute_top_k_scores(arrays, k, runner.kernel.row_ranks, metrics[TESTS_RAN, index]))
    seeds = seeds[: len(states)]
    rows = build_result_rows(spec.config, arrays, seeds, metrics[:, : len(seeds)], top_k_scores)
    if base_batch:
        rows = pl.concat([base_batch.rows.filter(pl.col("seed") <= seeds[-1]), rows]).sort("seed", "build")
    return ComputedBatch(spec.config, seeds, rows, Checkpoint(arrays.case_index, states) if spec.is_builtin else None)
