"""The features from a test's last run."""

import numpy as np
import polars as pl
import pytest

from coleman_core.replay.engine import replay_history
from coleman_core.replay.options import ReplayOptions
from coleman_core.replay.validation import validate_replays
from tests.history.support import import_paths
from tests.replay.support import build_native_frame, build_run_spec, generate_builds, trace_run
from tests.simulation.test_leaks import GROUPS, alter_outcomes


def add_error_counts(frame):
    return frame.with_columns(NumErrors=pl.col("Verdict") * pl.col("BuildId"))


def compute_bound(features, rewards, x):
    inverse = np.linalg.inv(np.eye(len(x)) + np.transpose(features) @ features)
    return x @ inverse @ (np.transpose(features) @ rewards) + 0.5 * np.sqrt(x @ inverse @ x)


@pytest.mark.parametrize(
    ("policy", "parameters", "first"), [("linucb", {}, 0), ("sliding-window-linucb", {"window": 2}, 1)]
)
def test_previous_adds_duration_and_errors_of_last_run(policy, parameters, first):
    history = [
        [("a", 2, True), ("b", 4, False)],
        [("a", 3, True), ("b", 7, False)],
        [("a", 6, False), ("new", 8, True)],
    ]
    spec = build_run_spec(policy, previous=1, **parameters)
    scores = trace_run(
        add_error_counts(build_native_frame(history)), spec, use_recorded_order=True, context=()
    ).scores_after
    # The first build's features are 1, and a new test's are the last build's means.
    expected_a = compute_bound([[1, 1], [2, 1], [3, 2]][first:], [1, 1, 0][first:], np.array([6, 0]))
    assert scores[-1] == pytest.approx([expected_a, compute_bound([[5, 1]], [1], np.array([8, 3]))])


def test_previous_reads_no_outcome_of_own_group_or_of_skipped_test():
    frame = build_native_frame(generate_builds(len(GROUPS)), GROUPS)
    spec = build_run_spec("linucb", budget="3tests", previous=1)
    orders = trace_run(add_error_counts(frame), spec).orders
    assert trace_run(add_error_counts(alter_outcomes(frame, pl.col("Group") == 4)), spec).orders[:7] == orders[:7]
    skipped = [f"{build} {name} {n}" for build, order in enumerate(orders, 1) for name, n in order[3:]]
    altered = alter_outcomes(frame, pl.concat_str("BuildId", "Name", "Occurrence", separator=" ").is_in(skipped))
    assert trace_run(add_error_counts(altered), spec).orders == orders


def test_previous_needs_no_declared_context_and_continues_after_append(workspace):
    frame = add_error_counts(build_native_frame(generate_builds(20))).drop("Group", "Occurrence")
    options = ReplayOptions(policies=["linucb", "sliding-window-lints"], parameters={"previous": 1, "window": 4})
    import_paths(workspace, frame.filter(pl.col("BuildId") <= 10))
    replay_history(workspace, "h", options)
    rows = {}
    for name, table in {"h": frame, "fresh": frame, "uncounted": frame.drop("NumErrors")}.items():
        import_paths(workspace, table, name=name)
        rows[name] = replay_history(workspace, name, options).scan().collect()
    assert (rows["h"].equals(rows["fresh"]), rows["h"].equals(rows["uncounted"])) == (True, False)
    assert validate_replays(workspace, "h") == []
