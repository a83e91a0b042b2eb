"""The rows of the tables that describe one history: scores, curves and failing tests."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from coleman_core.comparison.analysis.block_jackknife import estimate_mean
from coleman_core.comparison.analysis.replay_data import ReplayData
from coleman_core.comparison.analysis.schemas import (
    BudgetRow,
    DetectionRow,
    FailingTestRow,
    FirstFailureRow,
    IntervalRow,
    MovingMeanRow,
    ScoreRow,
)
from coleman_core.comparison.options import BUDGET_SWEEP, FULL_BUDGET
from coleman_core.simulation.run_config import Budget

DETECTION_TARGETS = (0.9, 0.95, 0.99)
_MAX_CURVE_POINTS = 100
_MAX_FAILING_TESTS = 10


def build_score_rows(data: ReplayData) -> Iterator[ScoreRow]:
    for variant in data.variants:
        for budget in map(Budget.parse, data.config.budgets):
            summary = data.get_summary(variant, budget)
            means = data.get_means(variant, budget) if summary.failing_builds else None
            yield ScoreRow(
                *data.get_labels(variant),
                budget=str(budget),
                failing_builds=summary.failing_builds,
                napfd=summary.napfd,
                napfd_sd=summary.napfd_sd,
                apfdc=summary.apfdc,
                apfdc_sd=summary.apfdc_sd,
                first_failure_seconds=means.first_failure_seconds if means else None,
                builds_caught=means.builds_caught if means else None,
                nothing_ran=summary.nothing_ran,
                napfd_green_as_one=summary.napfd_green_as_one,
                apfdc_green_as_one=summary.apfdc_green_as_one,
            )


def build_interval_rows(data: ReplayData) -> Iterator[IntervalRow]:
    scores = data.focus_scores
    if not scores.by_variant:
        return
    for variant in data.variants:
        estimate = estimate_mean(scores.by_variant[variant.label], scores.episode_ids)
        low, high = estimate.compute_interval(data.config.level, 0.0, 1.0)
        yield IntervalRow(*data.get_labels(variant), len(scores.builds), estimate.mean, low, high)


def build_detection_rows(data: ReplayData) -> Iterator[DetectionRow]:
    if not data.has_durations:
        return
    for variant in data.variants:
        for budget in _list_ratio_budgets(data):
            means = data.get_means(variant, budget)
            yield DetectionRow(
                *data.get_labels(variant), budget.size, means.time_spent, means.failures_found, means.builds_caught
            )


def build_budget_rows(data: ReplayData) -> Iterator[BudgetRow]:
    """Yield the minimum budget that detects each of `DETECTION_TARGETS`, a fraction of the failing builds."""
    if not data.has_durations:
        return
    waits = data.get_build_values("wait_seconds", FULL_BUDGET).by_variant
    durations = data.get_build_values("build_seconds", FULL_BUDGET).by_variant
    for variant in data.variants:
        wait_ratios = waits[variant.label] / np.where(durations[variant.label] > 0, durations[variant.label], 1)
        detection_rates = {b.size: data.get_means(variant, b).builds_caught for b in _list_ratio_budgets(data)}
        for target in DETECTION_TARGETS:
            replayed_budget = min(size for size, rate in detection_rates.items() if rate >= target)
            exact_budget = float(np.quantile(wait_ratios, target, method="inverted_cdf"))
            yield BudgetRow(*data.get_labels(variant), target, replayed_budget, min(exact_budget, 1.0))


def build_moving_mean_rows(data: ReplayData) -> Iterator[MovingMeanRow]:
    scores = data.focus_scores
    if not scores.by_variant:
        return
    build_ids = scores.builds["build"]
    window = max(len(build_ids) // 6, 1)
    window_ends = np.unique(np.linspace(window, len(build_ids), _MAX_CURVE_POINTS).round().astype(int)).tolist()
    for variant in data.variants:
        means = sliding_window_view(scores.by_variant[variant.label].mean(axis=0), window).mean(axis=1)
        for end in window_ends:
            yield MovingMeanRow(*data.get_labels(variant), end, build_ids[end - 1], window, means[end - window])


def build_first_failure_rows(data: ReplayData) -> Iterator[FirstFailureRow]:
    scores = data.focus_scores
    if not scores.by_variant:
        return
    is_first = scores.builds["is_first"].to_numpy()
    for variant in data.variants:
        first, repeated = (scores.by_variant[variant.label][:, mask] for mask in (is_first, ~is_first))
        yield FirstFailureRow(
            *data.get_labels(variant),
            first_builds=first.shape[1],
            first_score=first.mean() if first.size else None,
            repeat_builds=repeated.shape[1],
            repeat_score=repeated.mean() if repeated.size else None,
        )


def build_failing_test_rows(data: ReplayData) -> Iterator[FailingTestRow]:
    counts = (
        data.failures.group_by(test="Name")
        .agg(failing_builds=pl.len(), first_failures=pl.col("is_first").sum())
        .with_columns(share=pl.col("failing_builds") / len(data.failing_builds))
        .sort("failing_builds", "test", descending=[True, False])
    )
    for values in counts.head(_MAX_FAILING_TESTS).iter_rows(named=True):
        yield FailingTestRow(*data.history_labels, **values)


def _list_ratio_budgets(data: ReplayData) -> list[Budget]:
    requested = (budget for budget in map(Budget.parse, data.config.budgets) if budget.mode == "ratio")
    return sorted({*BUDGET_SWEEP, *requested})
