from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coleman_core.replay.result_schema import RESULT_SCHEMA
from tests.replay.support import build_native_frame, build_run_spec, builds, compute_rows, executions, trace_run

EXAMPLE_BUILD = [("a", 1, False), ("b", 4, True), ("c", 3, False), ("d", 2, True)]


def compute_row(build, budget=1):
    return compute_rows(build_native_frame([build]), build_run_spec("recorded", budget=budget)).row(0, named=True)


def approximate(value):
    return None if value is None else pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize("budget", ["3s", 0.5, "50%", "2tests"])
def test_measure_build_matches_example_for_each_budget_mode(budget):
    actual = compute_row([("a", 1, False), ("b", 2, True), ("c", 3, True)], budget)
    assert (actual["napfd"], actual["apfdc"]) == (approximate(1 / 4), approximate(1 / 3))
    assert [actual[key] for key in ("tests_ran", "seconds_spent", "found", "missed")] == [2, 3, 1, 1]
    assert (actual["first_failure_rank"], actual["first_failure_seconds"]) == (2, 3)


def test_measure_build_matches_example_without_budget():
    actual = compute_row(EXAMPLE_BUILD)
    scores = [actual[key] for key in ("napfd", "apfdc", "rectified_apfd", "rectified_apfdc")]
    assert scores == approximate([0.375, 0.4, 0.25, 0.3])


def test_measure_build_runs_nothing_after_long_first_test():
    actual = compute_row([("a", 9, False), ("b", 1, True)], 0.5)
    assert [actual[key] for key in ("tests_ran", "napfd", "apfdc", "first_failure_rank")] == [0, 0, 0, None]
    assert (actual["first_failure_seconds"], actual["uncut_first_failure_seconds"]) == (None, 10)


def test_build_result_rows_has_null_scores_for_passing_build():
    rows = compute_rows(build_native_frame([EXAMPLE_BUILD, [("a", 1, False)]]), build_run_spec("random"), range(3))
    assert rows.schema == RESULT_SCHEMA
    assert rows["napfd"].is_null().to_list() == [False, True] * 3


@given(build=builds, budget=st.sampled_from([0.1, 0.25, 0.5, 0.8, 1]))
def test_metrics_and_rewards_match_oracle(oracle, build, budget):
    expected = oracle.score([oracle.Execution(*execution) for execution in build], budget)
    actual = compute_row(build, budget)
    assert (actual["tests_ran"], actual["found"], actual["missed"]) == (
        expected.tests_ran,
        len(expected.ranks),
        expected.missed,
    )
    assert (actual["napfd"], actual["apfdc"]) == (approximate(expected.napfd), approximate(expected.apfdc))
    assert actual["first_failure_rank"] == min(expected.ranks, default=None)
    for name, (reward, _) in oracle.REWARDS.items():
        actual_rewards = trace_run(
            build_native_frame([build]), build_run_spec("greedy", name, budget), use_recorded_order=True
        ).rewards
        assert actual_rewards[0] == approximate(reward(len(build), expected))


@given(build=st.lists(executions, min_size=1, max_size=5))
def test_rectified_scores_span_worst_and_best_order(oracle, build):
    orders = [oracle.score(order, 1) for order in permutations(oracle.Execution(*execution) for execution in build)]
    actual = compute_row(build)
    for column, name in (("rectified_apfd", "napfd"), ("rectified_apfdc", "apfdc")):
        scores = [getattr(order, name) for order in orders]
        span = 0 if scores[0] is None else max(scores) - min(scores)
        assert actual[column] == (approximate((scores[0] - min(scores)) / span) if span > 1e-12 else None)


@pytest.mark.parametrize(
    ("reward", "parameters", "expected"),
    [
        ("rnfail", {}, [0, 1, 0, 1, 0]),
        ("timerank", {}, [0, 1, 0.5, 1, 0]),
        ("apfdc", {}, [0, (19 - 2) / 60, 0, (12 - 1) / 60, 0]),
        ("reciprocal-rank", {}, [0, 1 / 2, 0, 1 / 4, 0]),
        ("discounted", {}, [0, 0.630929754, 0, 0.430676558, 0]),
        ("top-k", {}, [0, 1 / 6, 0, 1 / 6, 0]),
        ("top-k", {"k": 3}, [0, 1 / 3, 0, 0, 0]),
    ],
)
def test_rewards_match_hand_calculation(reward, parameters, expected):
    spec = build_run_spec("greedy", reward, 0.5, **parameters)
    assert trace_run(build_native_frame([[*EXAMPLE_BUILD, ("e", 10, True)]]), spec, use_recorded_order=True).rewards[
        0
    ] == approximate(expected)


def test_full_feedback_rewards_all_tests_but_scores_only_budget():
    spec = build_run_spec("greedy", "timerank", "1test", "full")
    assert trace_run(build_native_frame([EXAMPLE_BUILD]), spec, use_recorded_order=True).rewards[0] == [0, 1, 0.5, 1]
    assert (
        compute_rows(build_native_frame([EXAMPLE_BUILD]), build_run_spec("recorded", budget="1test", feedback="full"))[
            "found"
        ][0]
        == 0
    )
