"""Estimates the mean of serially dependent builds, and its standard error, by a jackknife over consecutive blocks."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from coleman_core.comparison.analysis.statistics import TIE_DECIMALS
from coleman_core.policies.array_types import FloatArray, FloatMatrix, IntArray

MIN_BLOCKS = 8
MAX_BLOCKS = 16
# Standard errors added to an observed correlation. These and the degrees of freedom were calibrated by simulation, so
# that the significance level holds at the small p-values that Holm's correction requires. See
# tests/comparison/analysis/test_error_rates.py.
_BLOCK_MARGIN, _EPISODE_MARGIN = 1.0, 1.645
_MAX_CORRELATION = 0.9


@dataclass(frozen=True)
class MeanEstimate:
    mean: float
    block_count: int
    standard_error: float | None = None  # None with fewer than `MIN_BLOCKS` blocks or 2 seeds
    degrees_of_freedom: float = 0.0

    @property
    def min_p_value(self) -> float:
        """The two-sided probability that all blocks have the same sign, which is a lower bound on `p_value`."""
        return 1.0 if self.standard_error is None else 2.0 ** (1 - self.block_count)

    @property
    def p_value(self) -> float | None:
        """Two-sided, for the null hypothesis that the mean is 0."""
        if self.standard_error is None:
            return None
        if self.standard_error == 0:
            return self.min_p_value if self.mean else 1.0
        t_statistic = abs(self.mean) / self.standard_error
        return max(float(2 * stats.t.sf(t_statistic, self.degrees_of_freedom)), self.min_p_value)

    def compute_interval(self, level: float, minimum: float, maximum: float) -> tuple[float | None, float | None]:
        """Return the `1 - level` confidence interval, clipped to [`minimum`, `maximum`]."""
        if self.standard_error is None:
            return None, None
        margin_of_error = float(stats.t.isf(level / 2, self.degrees_of_freedom)) * self.standard_error
        return max(self.mean - margin_of_error, minimum), min(self.mean + margin_of_error, maximum)


def find_block_starts(episode_ids: IntArray) -> IntArray:
    """Return each block's first index, for blocks of near-equal size that split no episode. `episode_ids` is sorted."""
    _, starts = np.unique(episode_ids, return_index=True)
    if len(starts) <= MAX_BLOCKS:
        return starts
    selected = [0]
    for remaining_blocks in range(MAX_BLOCKS, 1, -1):
        start = starts[selected[-1]]
        # Reserve one episode for each later block.
        candidates = starts[selected[-1] + 1 : len(starts) - remaining_blocks + 2]
        target_size = (len(episode_ids) - start) / remaining_blocks
        selected.append(selected[-1] + 1 + int(np.abs(candidates - start - target_size).argmin()))
    return starts[selected]


def estimate_mean(values: FloatMatrix, episode_ids: IntArray) -> MeanEstimate:
    """`values` has the shape (seeds, builds), with at least one build."""
    series, block_starts = values.mean(axis=0), find_block_starts(episode_ids)
    block_count, seed_count = len(block_starts), len(values)
    mean = round(float(series.mean()), TIE_DECIMALS)
    if block_count < MIN_BLOCKS or seed_count < 2:
        return MeanEstimate(mean, block_count)
    build_variance = _compute_jackknife_variance(series - series.mean(), episode_ids, block_starts)
    # A seed's effect persists over all builds, so no block measures it. Seeds add variance, not observations.
    seed_variance = float(values.mean(axis=1).var(ddof=1)) / seed_count
    variance = build_variance + seed_variance
    degrees_of_freedom = _compute_degrees_of_freedom(np.diff(block_starts, append=len(series)))
    if variance:
        # The Welch-Satterthwaite equation.
        build_term = (build_variance / variance) ** 2 / degrees_of_freedom
        seed_term = (seed_variance / variance) ** 2 / (seed_count - 1)
        degrees_of_freedom = min(degrees_of_freedom, 1 / (build_term + seed_term))
    return MeanEstimate(mean, block_count, variance**0.5, degrees_of_freedom)


def _compute_degrees_of_freedom(block_sizes: IntArray) -> float:
    """Return (blocks - 1) / 2, since the correlation is also estimated, or less if a few long blocks dominate."""
    effective_block_count = float(block_sizes.sum() ** 2 / np.square(block_sizes).sum())
    return max(min((len(block_sizes) - 1) / 2, 1.5 * effective_block_count - 1), 1.0)


def _compute_jackknife_variance(residuals: FloatArray, episode_ids: IntArray, block_starts: IntArray) -> float:
    block_count, block_sizes = len(block_starts), np.diff(block_starts, append=len(residuals))
    # The change in the mean when each block is omitted.
    shifts = -np.add.reduceat(residuals, block_starts) / (len(residuals) - block_sizes)
    variance = (block_count - 1) / block_count * float(np.square(shifts).sum())
    # The estimate from a few blocks is noisy, and the one from episodes misses a slow drift, so use the maximum.
    observed = _estimate_autocorrelation(shifts) + _BLOCK_MARGIN / block_count**0.5
    implied = _infer_block_correlation(residuals, episode_ids, block_count)
    return variance * _compute_variance_inflation(min(max(observed, implied, 0.0), _MAX_CORRELATION), block_count)


def _estimate_autocorrelation(series: FloatArray) -> float:
    """Return the lag-1 autocorrelation from von Neumann's ratio, corrected for its bias towards 0."""
    series = np.round(series, TIE_DECIMALS)
    count, sum_of_squares = len(series), float(np.square(series - series.mean()).sum())
    if not np.ptp(series):
        return 0.0
    return (1 - float(np.square(np.diff(series)).sum()) / (2 * sum_of_squares)) * (count + 1) / (count - 2)


def _infer_block_correlation(residuals: FloatArray, episode_ids: IntArray, block_count: int) -> float:
    """Return the correlation of adjacent blocks if episodes are AR(1), with `rho` at its upper confidence bound."""
    _, starts, sizes = np.unique(episode_ids, return_index=True, return_counts=True)
    observed = np.clip(_estimate_autocorrelation(np.add.reduceat(residuals, starts) / sizes), -0.99, 0.99)
    rho = max(float(np.tanh(np.arctanh(observed) + _EPISODE_MARGIN / (len(starts) - 3) ** 0.5)), 0.0)
    block_length = len(starts) / block_count
    decay = 1 - rho**block_length
    return float(rho * decay**2 / (block_length * (1 - rho**2) - 2 * rho * decay))


def _compute_variance_inflation(correlation: float, block_count: int) -> float:
    """Under AR(1), the variance of the mean is higher, and the sample variance lower, than for independent blocks."""
    lags = np.arange(1, block_count)
    factor = 1 + 2 * float(((1 - lags / block_count) * correlation**lags).sum())
    return factor * (block_count - 1) / (block_count - factor)
