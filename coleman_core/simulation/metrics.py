"""The metrics of one order of one build. These functions are compiled into the loop, and also run as plain Python."""

import math

from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.interface import RATIO, TESTS
from coleman_core.simulation import kernel_state as ks

# The order of summation changes the last bits. Without a tolerance, a ratio of 1 could exclude the last test.
BUDGET_TOLERANCE = 1 + 1e-9


def measure_build(kernel: ks.KernelState) -> None:
    index, test_count = kernel.registers[ks.BUILD_INDEX], ks.get_test_count(kernel)
    ranks, seconds = kernel.ranks[ks.get_group_rows(kernel)], kernel.seconds[ks.get_build_rows(kernel)]
    seconds_by_rank = kernel.seconds_by_rank[:test_count]
    for i in range(test_count):
        seconds_by_rank[ranks[i]] = seconds[i]
    mode, budget = kernel.registers[ks.BUDGET_MODE], kernel.budget[0]
    run_count, spent_seconds = fit_budget(seconds_by_rank, mode, budget, kernel.total_seconds[index])
    found_count = _locate_failures(kernel, run_count) if kernel.failure_counts[index] else 0
    record_metrics(kernel, run_count, spent_seconds, found_count)


def compute_time_limit(mode: int, budget: float, total_seconds: float) -> float:
    return math.inf if mode == TESTS else budget * (total_seconds if mode == RATIO else 1.0) * BUDGET_TOLERANCE


def fit_budget(seconds: FloatArray, mode: int, budget: float, total_seconds: float) -> tuple[int, float]:
    """Return the length and the duration of the longest prefix of `seconds` that fits the budget."""
    max_count = int(min(budget, len(seconds))) if mode == TESTS else len(seconds)
    limit, spent_seconds = compute_time_limit(mode, budget, total_seconds), 0.0
    for rank in range(max_count):
        if spent_seconds + seconds[rank] > limit:
            return rank, spent_seconds
        spent_seconds += seconds[rank]
    return max_count, spent_seconds


def _locate_failures(kernel: ks.KernelState, run_count: int) -> int:
    """Fill `failure_ranks`, `apfdc_terms` and the first failure's metrics. Return the number of failures that ran."""
    index, test_count = kernel.registers[ks.BUILD_INDEX], ks.get_test_count(kernel)
    failure_count, total = kernel.failure_counts[index], kernel.total_seconds[index]
    ranks, failed = kernel.ranks[ks.get_group_rows(kernel)], kernel.failed[ks.get_build_rows(kernel)]
    for i in range(test_count):
        kernel.failed_by_rank[ranks[i]] = failed[i]
    count, found_count, elapsed = 0, 0, 0.0
    for rank in range(test_count):
        seconds = kernel.seconds_by_rank[rank]
        if kernel.failed_by_rank[rank]:
            if not count:
                kernel.metrics[ks.FIRST_RANK, index] = rank + 1
                kernel.metrics[ks.FIRST_SECONDS, index] = elapsed + seconds
            remaining = max(total - elapsed - seconds / 2, 0.0)
            kernel.failure_ranks[count] = rank
            kernel.apfdc_terms[count] = remaining / (total * failure_count) if total else 0.0
            count += 1
            found_count += rank < run_count
            if count == failure_count:
                break
        elapsed += seconds
    return found_count


def record_metrics(kernel: ks.KernelState, run_count: int, spent_seconds: float, found_count: int) -> None:
    """Store the current build's metrics, and how many tests and failures the policy observes."""
    registers, metrics = kernel.registers, kernel.metrics
    index = registers[ks.BUILD_INDEX]
    failure_count = kernel.failure_counts[index]
    metrics[ks.TESTS_RAN, index] = run_count
    metrics[ks.SECONDS_SPENT, index] = spent_seconds
    metrics[ks.FAILURES_FOUND, index] = found_count
    if failure_count:
        metrics[ks.NAPFD, index], metrics[ks.APFDC, index] = _compute_napfd_and_apfdc(kernel, found_count)
        metrics[ks.FULL_APFD, index], metrics[ks.FULL_APFDC, index] = _compute_napfd_and_apfdc(kernel, failure_count)
    registers[ks.OBSERVED_TESTS] = ks.get_test_count(kernel) if registers[ks.FULL_FEEDBACK] else run_count
    registers[ks.OBSERVED_FAILURES] = failure_count if registers[ks.FULL_FEEDBACK] else found_count


def _compute_napfd_and_apfdc(kernel: ks.KernelState, found_count: int) -> tuple[float, float]:
    """Compute both as if only the first `found_count` failures had run."""
    index, test_count = kernel.registers[ks.BUILD_INDEX], ks.get_test_count(kernel)
    failure_count, rank_sum, apfdc = kernel.failure_counts[index], 0.0, 0.0
    for i in range(found_count):
        rank_sum += float(kernel.failure_ranks[i]) + 1.0
        apfdc += kernel.apfdc_terms[i]
    found_share = found_count / failure_count
    napfd = found_share - rank_sum / (failure_count * test_count) + found_share / (2 * test_count)
    return napfd, apfdc if kernel.total_seconds[index] else math.nan
