import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from coleman_core.comparison.analysis.statistics import (
    apply_holm_correction,
    classify_effect_size,
    compute_a12,
    compute_wilcoxon_p_value,
    count_wins_ties_losses,
    rank_policies,
    run_friedman_test,
)


def test_apply_holm_correction_is_step_down_and_monotonic():
    # In order: 0.005 * 4, 0.01 * 3, 0.03 * 2, and 0.04 * 1 raised to the previous value.
    assert apply_holm_correction([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert apply_holm_correction([0.6, 0.7]) == [1.0, 1.0]
    assert apply_holm_correction([]) == []


def test_compute_wilcoxon_p_value_matches_exact_distribution():
    zeros = np.zeros(6)
    assert compute_wilcoxon_p_value(np.array([1.0, 2, 3, 4, 5, 6]), zeros) == pytest.approx(2 / 64)
    # The tie is excluded. Of 32 sign assignments, three have a negative rank sum of at most 2.
    assert compute_wilcoxon_p_value(np.array([1.0, -2, 3, 4, 5, 0]), zeros) == pytest.approx(2 * 3 / 32)


def test_paired_statistics_treat_floating_point_error_as_tie():
    first, second = np.full(20, 0.1 + 0.2), np.full(20, 0.3)
    assert (
        compute_wilcoxon_p_value(first, second),
        compute_a12(first, second),
        count_wins_ties_losses(first, second),
    ) == (1.0, 0.5, (0, 20, 0))


def test_compute_a12_counts_ties_as_half():
    # 1 beats one; 2 beats one and ties two; 3 beats all three.
    assert compute_a12(np.array([1.0, 2, 3]), np.array([2.0, 2, 0])) == pytest.approx(6 / 9)
    assert [classify_effect_size(a12) for a12 in (0.55, 0.44, 0.64, 0.29)] == ["negligible", "small", "medium", "large"]


@given(*[st.lists(st.integers(0, 5), min_size=1, max_size=12)] * 2)
def test_compute_a12_matches_pairwise_definition(first, second):
    pairs = [(a > b) + (a == b) / 2 for a in first for b in second]
    assert compute_a12(np.array(first, float), np.array(second, float)) == pytest.approx(np.mean(pairs))


def test_run_friedman_test_with_identical_rankings():
    result = run_friedman_test(rank_policies(np.array([[0.9, 0.5, 0.1]] * 4)), 0.05)
    # Rank sums 4, 8 and 12 give (16 + 0 + 16) / 4. Three histories repeat the first by chance once in 6 ** 3.
    assert (result.statistic, result.p_value, result.min_p_value) == pytest.approx((8, 1 / 216, 1 / 216))
    assert result.critical_difference == pytest.approx(2.343 * (3 * 4 / (6 * 4)) ** 0.5, abs=1e-3)


def test_run_friedman_test_is_exact_where_chi_square_gives_false_positive():
    ranks = np.array([[1.0, 2, 3], [1, 2, 3], [1, 3, 2], [1, 3, 2]])
    assert stats.friedmanchisquare(*ranks.T).pvalue < 0.05
    assert run_friedman_test(ranks, 0.05)[:2] == pytest.approx((6, 90 / 1296))


def test_run_friedman_test_with_ties_matches_scipy():
    scores = np.random.default_rng(1).integers(0, 4, (9, 5)).astype(float)
    expected = stats.friedmanchisquare(*scores.T)
    result = run_friedman_test(rank_policies(scores), 0.05)
    assert result.statistic == pytest.approx(expected.statistic)
    assert result.p_value == pytest.approx(expected.pvalue, abs=0.03)


def test_run_friedman_test_with_two_policies_or_only_ties():
    assert run_friedman_test(np.array([[1.0, 2]] * 6), 0.05).p_value == pytest.approx(2 / 64)
    assert run_friedman_test(np.full((3, 3), 2.0), 0.05)[:2] == (0, 1)
