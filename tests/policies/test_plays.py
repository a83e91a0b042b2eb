"""A hand-calculated result for each deterministic policy that counts plays."""

from math import e, log, sqrt

import numpy as np
import pytest
from scipy import optimize, stats

from coleman_core.policies.random_variates import draw_heads
from tests.policies.test_builtin_policies import THREE_BUILDS
from tests.replay.support import build_native_frame, build_run_spec, compute_rows, trace_run

# In the last build's order a, c, b. Each has 3 of the 9 plays, and a variance of mean·(1 − mean).
MEANS = (1 / 3, 0, 2 / 3)


def compute_last_scores(history, policy, budget=1, **parameters):
    spec = build_run_spec(policy, budget=budget, **parameters)
    return trace_run(build_native_frame(history), spec, use_recorded_order=True).scores_after[-1]


def solve_kl_bound(mean):
    limit = (log(9) + 3 * log(log(9))) / 3
    return optimize.brentq(lambda q: stats.entropy([mean, 1 - mean], [q, 1 - q]) - limit, mean + 1e-9, 1 - 1e-12)


@pytest.mark.parametrize(
    ("policy", "parameters", "compute_score"),
    [
        ("ucb1", {}, lambda mean: mean + sqrt(2 * log(9) / 3)),
        # The epochs begin at 1, 2 and 4 plays; with alpha 0.2, at 1, 2, 3 and 4.
        ("ucb2", {"alpha": 1}, lambda mean: mean + sqrt(2 * log(e * 9 / 2) / (2 * 2))),
        ("ucb2", {"c": 2}, lambda mean: mean + 2 * sqrt(1.2 * log(e * 9 / 3) / (2 * 3))),
        ("ucb-tuned", {}, lambda mean: mean + sqrt(log(9) / 3 / 4)),
        ("ucb-v", {"b": 2}, lambda mean: mean + sqrt(2 * mean * (1 - mean) * log(9) / 3) + 6 * log(9) / 3),
        ("moss", {}, lambda mean: mean),
        ("kl-ucb", {}, solve_kl_bound),
        ("combinatorial-ucb", {}, lambda mean: mean + sqrt(3 * log(4) / (2 * 3))),
        ("change-detection-ucb", {}, lambda mean: mean + sqrt(log(9) / 3)),
        ("bayesian-ucb", {}, lambda mean: (beta := stats.beta(1 + 3 * mean, 4 - 3 * mean)).mean() + 2 * beta.std()),
    ],
)
def test_score_matches_hand_calculation(policy, parameters, compute_score):
    assert compute_last_scores(THREE_BUILDS, policy, **parameters) == pytest.approx(list(map(compute_score, MEANS)))


def test_ucb_tuned_uses_variance_once_its_bound_is_below_a_quarter():
    history = [[("a", 1, index < 10)] for index in range(1000)]
    variance_bound = 0.01 * 0.99 + sqrt(2 * log(1000) / 1000)
    assert compute_last_scores(history, "ucb-tuned") == pytest.approx([0.01 + sqrt(log(1000) / 1000 * variance_bound)])


def test_moss_explores_only_tests_with_under_their_share_of_plays():
    history = [[("a", 1, False)]] * 6 + [[("a", 1, False), ("b", 1, False)]]
    assert compute_last_scores(history, "moss") == pytest.approx([0, sqrt(log(8 / 2))])


def test_first_test_over_budget_is_played_and_later_ones_are_not():
    history = [[("a", 1, True), ("b", 9, True), ("c", 1, True)]]
    bonus = sqrt(2 * log(2))
    assert compute_last_scores(history, "ucb1", "2s") == pytest.approx([1 + bonus, bonus, np.inf])
    rows = compute_rows(build_native_frame(history * 30), build_run_spec("ucb1", budget="2s"))
    assert (rows["tests_ran"] > 0).mean() > 0.7


def test_change_detection_ucb_keeps_newer_half_after_change():
    history = [[("a", 1, failed)] for failed in [False] * 10 + [True] * 2]
    assert compute_last_scores(history, "change-detection-ucb", window=4, threshold=0.6) == pytest.approx(
        [1 + sqrt(log(2) / 2)]
    )
    assert compute_last_scores(history, "change-detection-ucb", window=4, threshold=1) == pytest.approx(
        [2 / 12 + sqrt(log(12) / 12)]
    )


def test_slmab_discounts_by_builds_since_last_play():
    # With a window of 2 and a gap of 2, d is 1/2. So q becomes 1·1/2 + 1/2, and n becomes 1·(1/2 + 1/2).
    history = [[("a", 1, True)], [("b", 1, False)], [("a", 1, True), ("b", 1, False)]]
    count_b = 2 / 3 + 1 / 2
    bonus = sqrt(2 * log(1 + count_b))
    assert compute_last_scores(history, "slmab", window=2) == pytest.approx([1 + bonus, bonus / sqrt(count_b)])


@pytest.mark.parametrize(
    ("parameters", "expected"), [({"c": 0.1}, [-1, -2, 0]), ({}, [0, 0, 0]), ({"c": 0.1, "winners": 1}, [-1, -1, 0])]
)
def test_dueling_ucb_subtracts_certain_defeats(parameters, expected):
    # a beat c once, b beat c twice, and b leads a by 2 to 1. With one slot, b's replaces a's.
    assert compute_last_scores(THREE_BUILDS, "dueling-ucb", **parameters) == pytest.approx(expected, abs=1e-6)


def test_dueling_ucb_breaks_ties_by_pairs_led():
    a, c, b = compute_last_scores(THREE_BUILDS, "dueling-ucb")
    assert b > a > c


def test_portfolio_ucb_tries_each_candidate_then_prefers_the_best():
    # failure-rate is tried second, and puts the slow failing test first. The other rules put it last.
    frame = build_native_frame([[("slow", 1000, True), *((f"t{index}", 0.01, False) for index in range(9))]] * 20)
    rows = compute_rows(frame, build_run_spec("portfolio-ucb", c=0), range(10))
    ranks = rows["first_failure_rank"].to_numpy().reshape(10, 20)
    assert ranks[:, 1:3].tolist() == [[1, 10]] * 10
    assert (ranks[:, 4:] == 1).mean() > 0.9


def test_portfolio_ucb_credits_whole_group_to_the_candidate_that_ordered_it():
    frame = build_native_frame([[("slow", 1000, True), ("quick", 0.01, False)]] * 5, [1, 1, 1, 2, 3])
    rows = compute_rows(frame, build_run_spec("portfolio-ucb"), range(20)).filter(build=4)
    assert set(rows["first_failure_rank"]) == {1}


@pytest.mark.parametrize("coin_count", [0, 1, 64, 150])
def test_draw_heads_is_binomial(coin_count):
    with np.errstate(over="ignore"):
        counts = [
            draw_heads(coin_count, key) for key in np.random.default_rng(0).integers(2**64, size=2000, dtype=np.uint64)
        ]
    assert (np.mean(counts), np.var(counts)) == pytest.approx((coin_count / 2, coin_count / 4), rel=0.1)
