"""Holm, Wilcoxon, A12 and Friedman. The test for dependent builds is in block_jackknife.py."""

from collections.abc import Sequence
from math import factorial, inf
from typing import NamedTuple

import numpy as np
from scipy import stats

from coleman_core.policies.array_types import FloatArray, FloatMatrix

# Values are rounded to this many decimals before comparison, so that floating-point error does not break a tie.
TIE_DECIMALS = 12
_PERMUTATION_COUNT = 19_999


class FriedmanResult(NamedTuple):
    statistic: float
    p_value: float
    min_p_value: float  # the p-value if every history ranks the policies identically
    critical_difference: float  # Nemenyi's, between two mean ranks


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(float(p_value), 1.0) for p_value in adjusted]


def count_wins_ties_losses(first: FloatArray, second: FloatArray) -> tuple[int, int, int]:
    """Count the builds in which `first` is greater than, equal to and less than `second`."""
    differences = np.round(first - second, TIE_DECIMALS)
    return int((differences > 0).sum()), int((differences == 0).sum()), int((differences < 0).sum())


def compute_wilcoxon_p_value(first: FloatArray, second: FloatArray) -> float:
    """Run the two-sided signed-rank test, excluding ties."""
    differences = np.round(first - second, TIE_DECIMALS)
    return float(stats.wilcoxon(differences[differences != 0]).pvalue) if differences.any() else 1.0


def compute_a12(first: FloatArray, second: FloatArray) -> float:
    """Return Vargha and Delaney's probability that a value of `first` exceeds one of `second`. A tie counts 0.5."""
    ranks = stats.rankdata(np.round(np.concatenate([first, second]), TIE_DECIMALS))
    return float(ranks[: len(first)].mean() - (len(first) + 1) / 2) / len(second)


def classify_effect_size(a12: float) -> str:
    size = round(max(a12, 1 - a12), TIE_DECIMALS)
    return "large" if size >= 0.71 else "medium" if size >= 0.64 else "small" if size >= 0.56 else "negligible"


def rank_policies(scores: FloatMatrix) -> FloatMatrix:
    """Rank each row of `scores` (histories, policies), with 1 for the highest. Ties get their mean rank."""
    return np.asarray(stats.rankdata(-np.round(scores, TIE_DECIMALS), axis=1), np.float64)


def run_friedman_test(ranks: FloatMatrix, level: float) -> FriedmanResult:
    """`ranks` has the shape (histories, policies), with at least two histories.

    The p-value comes from a permutation test. The chi-square approximation is too low for few histories (0.0498 for
    an exact 0.069, with four histories and three policies), and scipy's implementation rejects two policies.
    """
    history_count, policy_count = ranks.shape
    centered = ranks - (policy_count + 1) / 2
    variance = float(np.square(centered).sum()) / (policy_count - 1)
    standard_error = (policy_count * (policy_count + 1) / (12 * history_count)) ** 0.5
    critical_difference = float(stats.studentized_range.isf(level, policy_count, inf) * standard_error)
    min_p_value = 1 / factorial(policy_count) ** (history_count - 1)
    if not variance:
        return FriedmanResult(0.0, 1.0, min_p_value, critical_difference)

    def compute_statistic(*columns: FloatMatrix, axis: int) -> FloatArray:
        return np.asarray(np.square(np.sum(columns, axis=axis)).sum(axis=0) / variance)

    result = stats.permutation_test(
        tuple(centered.T),
        compute_statistic,
        permutation_type="samples",
        alternative="greater",
        vectorized=True,
        n_resamples=_PERMUTATION_COUNT,
        batch=2_000,
        rng=0,
    )
    return FriedmanResult(float(result.statistic), float(result.pvalue), min_p_value, critical_difference)
