"""A hand-calculated result for each policy, and the published ones against the oracle and COLEMAN's trace."""

from math import exp, log, sqrt
from statistics import NormalDist

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coleman_core.errors import ColemanError
from coleman_core.policies import portable_math
from coleman_core.replay.grid import expand_grid
from coleman_core.replay.options import ReplayOptions
from coleman_core.simulation.build_arrays import read_build_arrays
from coleman_core.simulation.runner import Runner
from tests.replay.support import build_native_frame, build_run_spec, compute_rows, generate_builds, histories, trace_run

# The weights by rank are 1, 1/2 and nearly 0. So a ends with value 1 in 2 attempts, b with 2 in 1, c with 0 in 3/2.
THREE_BUILDS = [
    [("a", 1, True), ("b", 2, False), ("c", 4, False)],
    [("c", 4, False), ("b", 2, True), ("a", 1, False)],
    [("a", 3, False), ("c", 5, False), ("b", 0, True)],
]


def compute_bounds(c, logarithm, *tests):
    return [value / attempts + c * sqrt(2 * logarithm / attempts) for value, attempts in tests]


def compute_frrmab_scores(*shares, seen):
    return [share + 0.3 * sqrt(2 * log(1 + 3 * seen) / seen) for share in shares]


@pytest.mark.parametrize(
    ("policy", "parameters", "expected_scores"),
    [
        ("random", {}, [0, 0, 0]),
        ("greedy", {}, [1 / 2, 0, 2]),
        ("ucb", {}, compute_bounds(0.3, log(5.5), (1, 2), (0, 1.5), (2, 1))),
        ("optimistic-greedy", {}, [1 / 2, 0, 2]),
        ("discounted-ucb", {"gamma": 0.5}, compute_bounds(0.3, log(3.625), (0.25, 1.25), (0, 1), (1.5, 0.375))),
        ("sliding-window-ucb", {"window": 2, "c": 1}, compute_bounds(1, log(4), (0, 1), (0, 1.5), (2, 0.5))),
        ("frrmab", {}, compute_frrmab_scores(1 / 3, 0, 2 / 3, seen=3)),
        ("frrmab", {"window": 2}, compute_frrmab_scores(0, 0, 1, seen=2)),
        # a has the second largest sum, so it counts half.
        ("frrmab", {"decay": 0.5}, compute_frrmab_scores(0.5 / 2.5, 0, 2 / 2.5, seen=3)),
        ("recently-failed", {}, [0.8 * 0.2 * 0.2, 0, 0.8 + 0.2 * 0.8]),
        ("quickest-first", {}, [-3, -5, 0]),
        ("failure-rate", {}, [1 / 3, 0, 2 / 3]),
        ("latest-failure-over-duration", {}, [1 / (3 * 3), 1 / (4 * 5), 1 / (1 * 0.001)]),
    ],
)
def test_score_matches_hand_calculation(policy, parameters, expected_scores):
    assert trace_run(
        build_native_frame(THREE_BUILDS), build_run_spec(policy, **parameters), use_recorded_order=True
    ).scores_after[-1] == pytest.approx(expected_scores)


def test_reference_orders_match_hand_calculation():
    build = [("slow", 5, True), ("pass", 0, False), ("quick", 1, True), ("last", 2, False), ("free", 0, True)]
    assert [name for name, _ in trace_run(build_native_frame([build]), build_run_spec("recorded")).orders[0]] == [
        row[0] for row in build
    ]
    best = [name for name, _ in trace_run(build_native_frame([build]), build_run_spec("hindsight")).orders[0]]
    assert best == ["free", "quick", "slow", "pass", "last"]


@pytest.mark.parametrize(
    ("policy", "parameters", "squares", "rewarded"),
    [
        ("linucb", {}, 1 + 4 + 9, 1 + 3),
        ("sliding-window-linucb", {"window": 2}, 4 + 9, 3),
    ],
)
def test_linucb_with_one_column_matches_hand_calculation(policy, parameters, squares, rewarded):
    history = [[("a", 1, True, 1)], [("a", 1, False, 2)], [("a", 1, True, 3)]]
    expected = 3 * rewarded / (1 + squares) + 0.5 * sqrt(9 / (1 + squares))
    assert trace_run(build_native_frame(history), build_run_spec(policy, **parameters)).scores_after[
        -1
    ] == pytest.approx([expected])


@pytest.mark.parametrize(("policy", "parameters"), [("linucb", {}), ("sliding-window-linucb", {"window": 5})])
def test_linucb_with_several_columns_matches_ridge_regression(policy, parameters):
    random = np.random.default_rng(0)
    x, failed = random.normal(size=(20, 4)) * [1, 10, 1000, 0.1], random.random(20) < 0.4
    frame = build_native_frame([[("a", 1, verdict)] for verdict in failed]).hstack(pl.DataFrame(x, list("pqrs")))
    window = slice(-parameters.get("window", 20), None)
    inverse = np.linalg.inv(np.eye(4) + x[window].T @ x[window])
    expected = x[-1] @ inverse @ (x[window].T @ failed[window]) + 0.5 * sqrt(x[-1] @ inverse @ x[-1])
    trace = trace_run(frame, build_run_spec(policy, **parameters), context=tuple("pqrs"))
    assert trace.scores_after[-1] == pytest.approx([expected])


@pytest.mark.parametrize(
    ("policy", "parameters", "probability"),
    [
        # b leads if it alone moves ahead, or in half of the cases in which both do.
        ("epsilon-greedy", {}, 1 - 0.3 * 0.7 - 0.3**2 / 2),
        ("epsilon-greedy", {"epsilon": 1}, 1 / 2),
        # In the second build epsilon is 1/√2, or 1/4 raised to the minimum.
        ("decay-epsilon-greedy", {}, 1 - sqrt(0.5) * (1 - sqrt(0.5)) - 0.5 / 2),
        ("decay-epsilon-greedy", {"decay": 2, "minimum": 0.5}, 1 - 0.5 * 0.5 - 0.5**2 / 2),
        ("epsilon-decreasing", {}, 1 - sqrt(0.5) / 2),
        # a's mean is 1 if it ran first, and otherwise 1e12.
        ("softmax", {"tau": 2}, 0.5 * exp(0.5) / (exp(0.5) + 1) + 0.5),
        ("pursuit", {"beta": 0.4}, 0.6 * 0.5 + 0.4),
        ("combinatorial-thompson", {}, 5 / 6),
        # a has (1 + heads)/3 and b heads/3, of two coins each. b leads in 1 case of 16, and ties in 4.
        ("phe", {"a": 2}, 1 - 1 / 16 - 4 / 16 / 2),
        # They tie at 1/2 if neither replicate has the play.
        ("bootstrapped-thompson", {}, 1 - 1 / 4 / 2),
        # a's weight becomes exp(eta·1/(1/2 + gamma)).
        ("exp3-ix", {"eta": 1.2, "gamma": 0.1}, 0.9 * exp(2) / (exp(2) + 1) + 0.05),
        # P(Beta(2, 1) > 1/2)
        ("pairwise-thompson", {}, 3 / 4),
        # x is 2 for a and 3 for b. The estimates are 4/5 and 0, and their variances 4/5 and 9/10.
        ("lints", {"alpha": 1}, NormalDist().cdf(0.8 / sqrt(0.8 + 0.9))),
        ("sliding-window-lints", {"alpha": 1}, NormalDist().cdf(0.8 / sqrt(0.8 + 0.9))),
        ("contextual-epsilon-greedy", {"epsilon": 0.4}, 1 - 0.4 / 2),
        ("sliding-window-contextual-epsilon-greedy", {"epsilon": 0.4}, 1 - 0.4 / 2),
        # P(Beta(2, 1) > Beta(1, 2))
        ("thompson", {}, 5 / 6),
        # a's weight becomes exp(gamma·1/(1/2·2)).
        ("exp3", {"gamma": 0.5}, 0.5 * exp(0.5) / (exp(0.5) + 1) + 0.25),
        ("random", {}, 1 / 2),
    ],
)
def test_score_ranks_failure_first_with_expected_probability(policy, parameters, probability):
    rows = compute_rows(
        build_native_frame([[("a", 1, True), ("b", 1, False)]] * 2), build_run_spec(policy, **parameters), range(4000)
    )
    first = rows.filter(build=2)["first_failure_rank"] == 1
    assert first.mean() == pytest.approx(probability, abs=3.5 * sqrt(probability * (1 - probability) / 4000))


@pytest.mark.parametrize("policy", ["greedy", "ucb", "discounted-ucb", "sliding-window-ucb"])
def test_learn_resets_absent_test(policy):
    returning_build = [("a", 1, False), ("c", 1, False)]
    parameters = {"window": 3} if "window" in policy else {}
    scores = [
        trace_run(
            build_native_frame([[("a", 1, failed)], [("b", 1, False)], returning_build, returning_build]),
            build_run_spec(policy, **parameters),
            use_recorded_order=True,
        )
        for failed in (True, False)
    ]
    assert scores[0].scores_after[2:] == scores[1].scores_after[2:]
    assert scores[0].scores_after[0] != scores[1].scores_after[0]


@pytest.mark.parametrize("policy", ["ucb", "frrmab", "thompson"])
def test_score_ranks_unseen_test_last(policy):
    history = [[("a", 1, False), ("b", 1, False)], [("new", 1, True), ("a", 1, False), ("b", 1, False)]]
    assert set(compute_rows(build_native_frame(history), build_run_spec(policy), range(20))["first_failure_rank"]) == {
        None,
        3,
    }


@pytest.mark.parametrize(
    "policy",
    [
        "optimistic-greedy",
        "ucb1",
        "ucb2",
        "ucb-tuned",
        "ucb-v",
        "moss",
        "kl-ucb",
        "combinatorial-ucb",
        "change-detection-ucb",
        "slmab",
        "bayesian-ucb",
        "phe",
        "linucb",
        "sliding-window-linucb",
    ],
)
def test_score_ranks_unseen_test_first(policy):
    known_tests = [("a", 1, False, 1), ("b", 1, False, 1)]
    frame = build_native_frame([known_tests, [("new", 1, True, 1), *known_tests]])
    assert set(compute_rows(frame, build_run_spec(policy), range(20))["first_failure_rank"]) == {None, 1}


def test_exp3_draws_unseen_test_like_any_other():
    frame = build_native_frame([[("a", 1, False)], [("new", 1, True), ("a", 1, False)]])
    assert compute_rows(frame, build_run_spec("exp3"), range(1000))["first_failure_rank"].mean() == pytest.approx(
        1.5, abs=0.06
    )


def test_optional_parameter_at_default_is_not_in_identity():
    assert build_run_spec("frrmab", decay=1).config.labels["parameters"] == "c=0.3 window=100"


def check_against_oracle(oracle, history, policy, reward, budget):
    function, c = oracle.REWARDS[reward]
    oracle_policy, frame = oracle.POLICIES[policy](c), build_native_frame(history)
    trace = trace_run(frame, build_run_spec(policy, reward, budget), use_recorded_order=True)
    for build, order, scores in zip(history, trace.orders, trace.scores_after, strict=True):
        result = oracle.score([oracle.Execution(*execution) for execution in build], budget)
        oracle_policy.learn(order, function(len(order), result))
        assert scores == pytest.approx([oracle_policy.scores[test] for test in order], rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("policy", ["ucb", "frrmab", "recently-failed"])
def test_learn_matches_oracle(oracle, policy):
    @given(histories, st.sampled_from(["rnfail", "timerank"]), st.sampled_from([0.1, 0.5, 1]))
    def check(history, reward, budget):
        check_against_oracle(oracle, history, policy, reward, budget)

    check()
    check_against_oracle(oracle, generate_builds(250), policy, "timerank", 0.5)


@pytest.mark.parametrize("reward", ["rnfail", "timerank"])
def test_ucb_matches_coleman_trace(data, reward):
    trace = pl.read_parquet(data / "coleman/ucb-trace.parquet").filter(run=f"ucb-{reward}")
    history = pl.read_parquet(data / "coleman/retrofit.parquet", columns=["BuildId", "Name", "Duration", "Verdict"])
    known = {(build, str(name)): (seconds, failed) for build, name, seconds, failed in history.iter_rows()}
    frame = build_native_frame(
        [[(n, *known[build, n]) for n in order] for build, order in trace["build_id", "order"].iter_rows()]
    )
    actual = trace_run(frame, build_run_spec("ucb", reward, 0.5), use_recorded_order=True)
    assert len(actual.rewards) == 120
    for column in ("rewards", "scores_after"):
        assert np.concatenate(getattr(actual, column)) == pytest.approx(trace[column].explode().to_numpy(), abs=1e-6)
    rows = compute_rows(frame, build_run_spec("recorded", budget=0.5)).rename({"found": "detected"})
    rows = rows.with_columns(pl.col("napfd", "apfdc").fill_null(1), pl.col("first_failure_rank").fill_null(0))
    trace = trace.with_columns(pl.col("first_failure_rank").clip(0))  # -1 in a green build
    for column in ("tests_ran", "detected", "missed", "first_failure_rank", "napfd", "apfdc"):
        assert rows[column].to_list() == pytest.approx(trace[column].to_list(), abs=1e-6)


def test_sliding_window_ucb_with_long_window_equals_ucb():
    frame = build_native_frame(generate_builds(40))
    windowed, plain = (
        trace_run(frame, build_run_spec(name, "timerank", 0.5)) for name in ("sliding-window-ucb", "ucb")
    )
    assert windowed == plain


def test_runner_rejects_state_over_limit():
    arrays = read_build_arrays(build_native_frame([[(f"t{i}", 1, False) for i in range(1000)]]).lazy())
    with pytest.raises(ColemanError, match="limit of 1 GiB"):
        Runner(expand_grid(ReplayOptions(policies=["frrmab"], parameters={"window": 100_000}))[0], arrays)


@given(st.floats(1e-300, 1e300), st.floats(-700, 700))
def test_compute_log_and_exp_are_accurate(x, y):
    assert portable_math.compute_log(x) == pytest.approx(log(x), rel=1e-14, abs=0)
    assert portable_math.compute_exp(y) == pytest.approx(exp(y), rel=1e-14, abs=0)
