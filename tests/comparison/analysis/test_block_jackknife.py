import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from coleman_core.comparison.analysis.block_jackknife import MAX_BLOCKS, estimate_mean, find_block_starts
from coleman_core.comparison.analysis.significance_tables import evaluate_significance

ALTERNATING_SCORES = np.array([1.0, 3] * 4)


def test_estimate_mean_without_positive_correlation_gives_jackknife_standard_error():
    # Omitting one of eight blocks changes the mean by 1/7, so the variance is 7/8 * 8/49.
    estimate = estimate_mean(np.array([ALTERNATING_SCORES] * 2), np.arange(8))
    assert (estimate.mean, estimate.block_count, estimate.standard_error, estimate.degrees_of_freedom) == pytest.approx(
        (2, 8, 7**-0.5, 3.5)
    )
    assert estimate.p_value == pytest.approx(2 * stats.t.sf(2 * 7**0.5, 3.5))
    margin_of_error = stats.t.ppf(0.975, 3.5) * 7**-0.5
    assert estimate.compute_interval(0.05, -9, 9) == pytest.approx((2 - margin_of_error, 2 + margin_of_error))
    assert estimate.compute_interval(0.05, 1.5, 2.5) == (1.5, 2.5)


def test_estimate_mean_is_unchanged_by_duplicated_builds_and_seeds():
    original = estimate_mean(np.array([ALTERNATING_SCORES] * 2), np.arange(8))
    duplicated = estimate_mean(np.array([ALTERNATING_SCORES.repeat(25)] * 30), np.arange(8).repeat(25))
    assert (duplicated.standard_error, duplicated.p_value) == pytest.approx((original.standard_error, original.p_value))


def test_estimate_mean_adds_variance_between_seeds():
    # The seeds' means are 1.5 and 2.5: a variance of 1/2, over two seeds.
    estimate = estimate_mean(np.array([ALTERNATING_SCORES - 0.5, ALTERNATING_SCORES + 0.5]), np.arange(8))
    assert estimate.standard_error**2 == pytest.approx(1 / 7 + 1 / 4)
    assert estimate.degrees_of_freedom == pytest.approx(1 / ((4 / 11) ** 2 / 3.5 + (7 / 11) ** 2 / 1))


def test_estimate_mean_with_drift_assumes_max_correlation():
    estimate = estimate_mean(np.array([np.sort(ALTERNATING_SCORES)] * 2), np.arange(8))
    covariance = 0.9 ** np.abs(np.subtract.outer(range(8), range(8)))
    variance_of_mean = covariance.mean()
    expected_sample_variance = (1 - variance_of_mean) / 7  # the expected s² / 8
    assert estimate.standard_error**2 == pytest.approx(1 / 7 * variance_of_mean / expected_sample_variance)


@pytest.mark.parametrize(("seed_count", "episode_ids"), [(1, np.arange(100)), (30, np.arange(100) // 15)])
def test_estimate_mean_with_one_seed_or_seven_episodes_has_no_p_value(seed_count, episode_ids):
    estimate = estimate_mean(np.ones((seed_count, 100)), episode_ids)
    assert (estimate.mean, estimate.p_value, estimate.compute_interval(0.05, 0, 1)) == (1, None, (None, None))
    assert evaluate_significance([estimate], 0.05)[0].verdict == "too little to tell"


def test_estimate_mean_with_zero_variance_gives_sign_test_p_value():
    assert estimate_mean(np.full((2, 10), 0.3), np.arange(10)).p_value == 2 / 2**10
    assert estimate_mean(np.full((2, 10), 0.1 + 0.2 - 0.3), np.arange(10)).p_value == 1


@given(st.lists(st.integers(1, 40), max_size=60))
def test_find_block_starts_maximizes_block_count_without_splitting_episodes(episode_lengths):
    starts = find_block_starts(np.arange(len(episode_lengths)).repeat(np.array(episode_lengths, int))).tolist()
    assert starts == sorted(set(starts))
    assert len(starts) == min(len(episode_lengths), MAX_BLOCKS)
    assert set(starts) <= set(np.cumsum([0, *episode_lengths]))
    assert starts[:1] == [0][: len(episode_lengths)]


def test_find_block_starts_with_single_build_episodes_gives_even_sizes():
    assert set(np.diff(find_block_starts(np.arange(100)), append=100)) == {6, 7}
