"""A build's outcomes affect neither its own order nor that of a concurrent job."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coleman_core.policies import POLICIES
from coleman_core.policies.rewards import REWARDS
from coleman_core.replay.engine import replay_history
from coleman_core.replay.options import ReplayOptions
from tests.replay.support import (
    CONTEXT_COLUMNS,
    build_native_frame,
    build_run_spec,
    generate_builds,
    import_builds,
    trace_run,
)

GROUPS = [1, 2, 2, 2, 3, 4, 4, 5, 6, 6]


def alter_outcomes(frame, row_mask, keep_positions=True):
    changes = {"Duration": 3.5 - pl.col("Duration"), "Verdict": 1 - pl.col("Verdict")}
    if not keep_positions:
        changes["Position"] = -pl.col("Position")
    frame = frame.with_columns(pl.when(row_mask).then(new).otherwise(name).alias(name) for name, new in changes.items())
    return frame.sort("BuildId", "Position")


def has_leak(policy, seed, build, reward, budget, feedback):
    frame, spec = (
        build_native_frame(generate_builds(len(GROUPS), seed=seed), GROUPS),
        build_run_spec(policy, reward, budget, feedback),
    )
    build_count = sum(group <= GROUPS[build - 1] for group in GROUPS)
    altered = alter_outcomes(frame, pl.col("BuildId") == build, keep_positions=policy == "recorded")
    return trace_run(frame, spec).orders[:build_count] != trace_run(altered, spec).orders[:build_count]


@pytest.mark.parametrize("policy", [name for name in POLICIES if name != "hindsight"])
@settings(max_examples=10)
@given(
    seed=st.integers(0, 1000),
    build=st.integers(1, len(GROUPS)),
    reward=st.sampled_from(list(REWARDS)),
    budget=st.sampled_from([0.5, 1, "4s", "3tests"]),
    feedback=st.sampled_from(["budget", "full"]),
)
def test_order_is_independent_of_own_and_later_groups(policy, seed, build, reward, budget, feedback):
    assert not has_leak(policy, seed, build, reward, budget, feedback)


def test_has_leak_detects_hindsight():
    assert has_leak("hindsight", 0, 3, "rnfail", 0.5, "budget")


def test_ungrouped_job_is_learned_immediately():
    frame, spec = build_native_frame(generate_builds(3)), build_run_spec("failure-rate")
    assert trace_run(frame, spec).orders[2] != trace_run(alter_outcomes(frame, pl.col("BuildId") == 2), spec).orders[2]


@pytest.mark.parametrize("policy", [name for name, policy in POLICIES.items() if policy.learn])
def test_skipped_tests_are_unobserved_unless_feedback_is_full(policy):
    frame, spec = build_native_frame(generate_builds(40)), build_run_spec(policy, "timerank", "3tests")
    orders = trace_run(frame, spec).orders
    skipped = [f"{build} {name} {n}" for build, order in enumerate(orders, 1) for name, n in order[3:]]
    altered = alter_outcomes(frame, pl.concat_str("BuildId", "Name", "Occurrence", separator=" ").is_in(skipped))
    assert trace_run(altered, spec).orders == orders
    full = build_run_spec(policy, "timerank", "3tests", "full")
    assert trace_run(altered, full).orders != trace_run(frame, full).orders


def test_replay_history_is_independent_of_input_row_order(workspace):
    history, options = generate_builds(20), ReplayOptions(policies=list(POLICIES), rewards=["timerank"], seeds=2)
    import_builds(workspace, "sorted", history, context=CONTEXT_COLUMNS)
    import_builds(workspace, "shuffled", history, context=CONTEXT_COLUMNS, shuffle=1)
    assert (
        replay_history(workspace, "sorted", options)
        .scan()
        .collect()
        .equals(replay_history(workspace, "shuffled", options).scan().collect())
    )


def test_ties_are_independent_of_name_and_position():
    names = [f"t{i}" for i in range(5)]
    orders = trace_run(
        build_native_frame([[(name, 1, False) for name in names]] * 1500), build_run_spec("random")
    ).orders
    assert len({tuple(order) for order in orders}) == 120
    for name in names:
        assert sum(order[0][0] == name for order in orders) == pytest.approx(300, abs=55)
