"""The optional metrics: those of the first k ranks, and NAPFD weighted by error count."""

import numpy as np
from numpy.typing import NDArray

from coleman_core.policies.array_types import FloatArray, IndexArray
from coleman_core.policies.portable_math import compute_log
from coleman_core.replay.history_arrays import ERROR_COUNT_CONTEXT
from coleman_core.simulation.build_arrays import BuildArrays


def compute_top_k_scores(
    arrays: BuildArrays, k: int, row_ranks: IndexArray, tests_ran: FloatArray
) -> dict[str, FloatArray]:
    """Return one run's scores for each failing build. `row_ranks` has an entry per row, and `tests_ran` per build."""
    failing_builds = np.flatnonzero(arrays.failure_counts)
    m, n = arrays.failure_counts[failing_builds], np.diff(arrays.row_offsets)[failing_builds]
    # These have one entry per failure, sorted by build and rank.
    builds, ranks = np.repeat(np.arange(len(m)), m), row_ranks[arrays.failed] + 1.0
    order = np.lexsort((ranks, builds))
    ranks, errors = ranks[order], arrays.contexts[ERROR_COUNT_CONTEXT][arrays.failed, 0][order]
    ideal_ranks = np.arange(len(builds)) - (np.cumsum(m) - m)[builds] + 1.0
    is_hit, found_errors = ranks <= k, errors * (ranks <= tests_ran[failing_builds][builds])

    def sum_by_build(values: NDArray[np.floating]) -> FloatArray:
        # Unlike `sum`, `bincount` adds sequentially, so every machine gets the same bits.
        return np.bincount(builds, values, len(m)).astype(np.float64)

    hit_counts, ideal_gain = sum_by_build(is_hit * 1.0), sum_by_build((ideal_ranks <= k) / compute_log(ideal_ranks + 1))
    return {
        "precision_at_k": hit_counts / np.minimum(n, k),
        "recall_at_k": hit_counts / m,
        "average_precision_at_k": sum_by_build(is_hit * ideal_ranks / ranks) / np.minimum(m, k),
        "reciprocal_rank_at_k": sum_by_build(is_hit * (ideal_ranks == 1) / ranks),
        "ndcg_at_k": sum_by_build(is_hit / compute_log(ranks + 1)) / ideal_gain,
        "weighted_napfd": sum_by_build(found_errors * (1 - (ranks - 0.5) / n[builds])) / sum_by_build(errors),
    }
