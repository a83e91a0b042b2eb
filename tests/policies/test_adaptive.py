import math
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coleman_core.history.importer import add_history
from coleman_core.history.request import ImportRequest
from coleman_core.replay.engine import replay_history
from coleman_core.replay.options import ReplayOptions
from tests.replay.support import build_native_frame, build_run_spec, compute_rows, histories, trace_run


def compute_orders(history, budget=1, **options):
    trace = trace_run(build_native_frame(history), build_run_spec("adaptive", budget=budget, **options))
    return [[name for name, _ in order] for order in trace.orders]


def compute_adaptive_rows(history, budget):
    return compute_rows(build_native_frame(history), build_run_spec("adaptive", budget=budget))


def test_score_after_one_build_matches_hand_calculation():
    trace = trace_run(build_native_frame([[("a", 1, True), ("b", 3, False)]]), build_run_spec("adaptive", overhead=1))
    # The two tests were indistinguishable, so each feature's responsibility equals its exposure: no weight changes.
    failure = (2 + 1 + 1 + 0.3) * 1 / (1 + 1)
    novelty = (1 / math.sqrt(2)) / (1 + 2 / math.sqrt(2))
    a = (failure + novelty + 0.4 * 1 / 4 + 1 / 2) / (1 / 4 + 1 / 2)
    b = (novelty + 0.4 * 3 / 4 + 1 / 2) / (3 / 4 + 1 / 2)
    assert sorted(trace.scores_after[0]) == pytest.approx([b, a])


def test_score_ranks_failed_then_new_then_quickest():
    known = [("slow", 3, False), ("quick", 1, False), ("middling", 2, False)]
    history = [[*known, ("broken", 2, build == 29)] for build in range(30)]
    assert compute_orders([*history, [*history[-1], ("new", 9, False)]])[-1] == [
        "broken",
        "new",
        "quick",
        "middling",
        "slow",
    ]


@pytest.mark.parametrize(("failing", "first"), [(range(20, 40), "long"), (range(20), "short")])
def test_learn_detects_whether_long_tests_fail(failing, first):
    """Each test runs twice, and passes the first time, so only its duration is predictive."""
    history = []
    for build in range(40):
        tests = [(f"{'long' if i >= 20 else 'short'}-{build}-{i}", 3 if i >= 20 else 1) for i in range(40)]
        history += [
            [(*test, False) for test in tests],
            [(*test, i == failing[build % 20]) for i, test in enumerate(tests)],
        ]
    assert {name.partition("-")[0] for name in compute_orders(history, overhead=3)[-1][:20]} == {first}
    assert compute_orders(history, overhead=3)[1][0].startswith("short")


def test_score_shares_statistics_between_occurrences():
    others = [(f"t{i}", 1, False) for i in range(6)]
    history = [[("a", 1, True), ("b", 1, False), ("c", 50, False), *others]] * 2
    order = trace_run(build_native_frame([*history, history[0] * 2]), build_run_spec("adaptive")).orders[-1]
    assert order[:2] == [("a", 1), ("a", 2)]
    assert {name for name, _ in order[-2:]} == {"c"}


@pytest.mark.parametrize("budget", [0.3, "9s"])
def test_learn_penalizes_test_that_never_fits(budget):
    known = [(f"t{i}", 1, False) for i in range(10)]
    ran = compute_adaptive_rows([known] * 40 + [[*known, ("endless", 20, False)]] * 60, budget)["tests_ran"][40:]
    assert ran[0] == 0
    assert (ran == 0).sum() <= 6


def test_score_skips_likely_failure_that_exceeds_budget():
    build = [("first", 4, True), ("second", 4, True), *((f"t{i}", 1, False) for i in range(3))]
    history = [build[:1], build[1:2], build[2:], build]
    assert set(compute_orders(history)[-1][:2]) == {"first", "second"}
    assert compute_adaptive_rows(history, "7s")["tests_ran"][-1] == 4


@pytest.mark.parametrize("budget", [0.3, "6tests"])
def test_score_rotates_all_tests_under_budget(budget):
    history = [[(f"t{i}", 1 + i / 10, i == 0) for i in range(20)]] * 60
    executed = [
        order[:ran]
        for order, ran in zip(
            compute_orders(history, budget), compute_adaptive_rows(history, budget)["tests_ran"], strict=True
        )
    ]
    assert len({name for names in executed[-40:] for name in names}) == 20
    assert all(names[0] == "t0" for names in executed[-20:])


@given(histories, st.sampled_from([0.1, 0.5, 1, "1s", "2tests"]))
def test_score_is_finite_for_any_durations(history, budget):
    trace = trace_run(build_native_frame(history), build_run_spec("adaptive", budget=budget))
    assert all(math.isfinite(score) for scores in trace.scores_after for score in scores)


@given(histories, st.sampled_from([0.3, 1]))
def test_score_is_invariant_to_time_unit(history, budget):
    slower = [[(name, seconds * 1024, failed) for name, seconds, failed in build] for build in history]
    assert compute_orders(slower, budget) == compute_orders(history, budget)


def test_adaptive_beats_published_policies_on_real_histories(workspace, data):
    closed_gaps = []
    for path in (
        "coleman/retrofit.parquet",
        "coleman/druid.parquet",
        "retecs/iofrol.csv",
        "rtptorrent/neuland@jade4j/neuland@jade4j.csv",
    ):
        add_history(workspace, name := f"h{len(closed_gaps)}", ImportRequest((str(data / path),)))
        options = ReplayOptions(policies=["adaptive", "hindsight", "ucb", "frrmab", "recently-failed"], seeds=30)
        means = {row.policy: row for row in replay_history(workspace, name, options).summary}
        adaptive, hindsight = means.pop("adaptive"), means.pop("hindsight")
        best = max(row.apfdc for row in means.values())
        assert adaptive.napfd >= max(row.napfd for row in means.values()) and adaptive.apfdc >= best, path
        closed_gaps.append((adaptive.apfdc - best) / (hindsight.apfdc - best))
    assert fmean(closed_gaps) >= 0.45
