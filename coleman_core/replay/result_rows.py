"""Builds result rows from the metrics that a backend computed."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from coleman_core.policies.array_types import FloatArray
from coleman_core.replay.result_schema import TOP_K_SCORE_COLUMNS, build_result_schema
from coleman_core.simulation import kernel_state as ks
from coleman_core.simulation.build_arrays import BuildArrays
from coleman_core.simulation.run_config import RunConfig


def build_input_columns(config: RunConfig, arrays: BuildArrays, seeds: range) -> pl.DataFrame:
    """Return the columns that do not depend on the policy's order, sorted by seed and build."""
    per_build = {
        "build": np.arange(arrays.build_count, dtype=np.int32) + np.int32(arrays.build_offset + 1),
        "tests": np.diff(arrays.row_offsets).astype(np.int32),
        "failures": arrays.failure_counts.astype(np.int32),
        "build_seconds": arrays.total_seconds,
    }
    row_count = len(seeds) * arrays.build_count
    return pl.DataFrame(
        [
            *(pl.Series(name, [value]).new_from_index(0, row_count) for name, value in config.labels.items()),
            pl.Series("seed", np.repeat(np.array(seeds, np.int32), arrays.build_count)),
            *(pl.Series(name, np.tile(values, len(seeds))) for name, values in per_build.items()),
        ]
    )


def build_result_rows(
    config: RunConfig,
    arrays: BuildArrays,
    seeds: range,
    metrics: NDArray[np.float64],
    top_k_scores: Sequence[dict[str, FloatArray]] = (),
) -> pl.DataFrame:
    """`metrics` is indexed by metric, seed and build. `top_k_scores` has an entry per seed, or none."""
    failing_builds = np.flatnonzero(arrays.failure_counts)
    failing_metrics = metrics[:, :, failing_builds]
    found = metrics[ks.FAILURES_FOUND].astype(np.int32)
    is_detected = failing_metrics[ks.FAILURES_FOUND] > 0
    worst_apfd, apfd_span, worst_apfdc, apfdc_span = _compute_score_bounds(arrays)
    scores = {
        "first_failure_rank": np.where(is_detected, failing_metrics[ks.FIRST_RANK], np.nan),
        "first_failure_seconds": np.where(is_detected, failing_metrics[ks.FIRST_SECONDS], np.nan),
        "uncut_first_failure_seconds": failing_metrics[ks.FIRST_SECONDS],
        "napfd": failing_metrics[ks.NAPFD],
        "apfdc": failing_metrics[ks.APFDC],
        "rectified_apfd": np.clip((failing_metrics[ks.FULL_APFD] - worst_apfd) / apfd_span, 0, 1),
        "rectified_apfdc": np.clip((failing_metrics[ks.FULL_APFDC] - worst_apfdc) / apfdc_span, 0, 1),
        **{name: np.stack([run[name] for run in top_k_scores]) for name in TOP_K_SCORE_COLUMNS if top_k_scores},
    }
    counts = {
        "tests_ran": metrics[ks.TESTS_RAN].astype(np.int32),
        "seconds_spent": metrics[ks.SECONDS_SPENT],
        "found": found,
        "missed": arrays.failure_counts.astype(np.int32) - found,
    }
    input_columns, schema = build_input_columns(config, arrays, seeds), build_result_schema(config.top_k)
    # Most builds pass, so scores are computed for the failing ones and scattered into a column of nulls.
    row_indices = pl.Series((np.arange(len(seeds))[:, None] * arrays.build_count + failing_builds).ravel())
    columns = [pl.Series(name, values.ravel()) for name, values in counts.items()]
    for name, values in scores.items():
        series = pl.Series(values.ravel(), nan_to_null=True).cast(schema[name])
        columns.append(
            pl.Series(name, [None], series.dtype).new_from_index(0, len(input_columns)).scatter(row_indices, series)
        )
    return input_columns.hstack(columns)


def _compute_score_bounds(arrays: BuildArrays) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Per failing build, return the worst APFD, its distance to the best (NaN if 0), and the same for APFDc."""
    failing_builds = np.flatnonzero(arrays.failure_counts)
    m, n, total = (
        arrays.failure_counts[failing_builds],
        np.diff(arrays.row_offsets)[failing_builds],
        arrays.total_seconds[failing_builds],
    )
    build = np.repeat(np.arange(len(failing_builds)), m)
    seconds = arrays.seconds[arrays.failed]
    seconds = seconds[np.lexsort((seconds, build))]
    faster_count = np.arange(len(build)) - (np.cumsum(m) - m)[build]
    # The worst order ends with the failures, slowest first; the best begins with them, quickest first.
    worst = np.bincount(build, seconds * (m[build] - faster_count - 0.5), len(failing_builds))
    best = m * total - worst
    scale = np.where(best - worst > 1e-12 * m * total, m * total, np.nan)
    return m / (2 * n), np.where(m < n, (n - m) / n, np.nan), worst / scale, (best - worst) / scale
