import pytest

from coleman_core.errors import ColemanError
from coleman_core.ordering import next_build
from coleman_core.ordering.next_build import order_next_build
from coleman_core.ordering.options import OrderOptions
from coleman_core.policies import POLICIES
from coleman_core.replay.engine import replay_history
from coleman_core.replay.options import ReplayOptions
from tests.replay.support import (
    CONTEXT_COLUMNS,
    SMOOTHING_POLICY,
    build_native_frame,
    build_run_spec,
    generate_builds,
    import_builds,
    trace_run,
)
from tests.support import flip_byte

HISTORY = generate_builds(16)


def order_names(workspace, history, names, policy):
    return order_next_build(
        workspace, history, names, OrderOptions(policy=policy).build_run_spec(), 42, history.read_changes()
    )


def list_names(build):
    return [name for name, _, _ in build]


def check_order(workspace, history, policy, equivalent_policy=None):
    builds = history.manifest.counts.builds
    names = list_names(HISTORY[builds])
    replayed = trace_run(
        build_native_frame(HISTORY), build_run_spec(equivalent_policy or policy, feedback="full", budget=0.3)
    ).orders[builds]
    order = order_names(workspace, history, names, policy).order
    assert [(names[i], names[: i + 1].count(names[i])) for i in order] == replayed


def list_checkpoints(workspace):
    return list(workspace.cache.glob("orders/*/*/*/*"))


@pytest.fixture
def build_offsets(monkeypatch):
    """The number of builds that each call took from a checkpoint."""
    offsets, read_arrays = [], next_build.read_build_arrays
    monkeypatch.setattr(
        next_build,
        "read_build_arrays",
        lambda *arguments, **keywords: offsets.append(arguments[2]) or read_arrays(*arguments, **keywords),
    )
    return offsets


def test_order_next_build_matches_replay(workspace):
    policies = [name for name, policy in POLICIES.items() if not policy.contextual and name != "hindsight"]
    for builds in (4, 12):
        history = import_builds(workspace, "h", HISTORY[:builds])
        for policy in policies:
            check_order(workspace, history, policy)


def test_order_next_build_keeps_one_checkpoint_and_replays_only_new_builds(workspace, build_offsets):
    for builds in (5, 6, 9):
        history = import_builds(workspace, "h", HISTORY[:builds])
        order_names(workspace, history, [f"never-recorded-{i}" for i in range(30)], "frrmab")
        check_order(workspace, history, "frrmab")
        assert len(list_checkpoints(workspace)) == 1
    assert build_offsets == [0, 5, 5, 6, 6, 9]


def test_order_next_build_uses_stored_replay_checkpoint(workspace, build_offsets):
    import_builds(workspace, "h", HISTORY[:7])
    replay_history(workspace, "h", ReplayOptions(policies=["ucb"], budgets=[1], feedback="full", seeds=2))
    check_order(workspace, import_builds(workspace, "h", HISTORY[:9]), "ucb")
    assert build_offsets == [7]


def test_order_next_build_recomputes_corrupt_checkpoint(workspace, build_offsets):
    history = import_builds(workspace, "h", HISTORY[:7])
    for _ in range(2):
        check_order(workspace, history, "ucb")
        flip_byte(*list_checkpoints(workspace))
    assert build_offsets == [0, 0]


def test_order_next_build_supports_user_policy(workspace, tmp_path):
    (tmp_path / "mine.py").write_text(SMOOTHING_POLICY)
    check_order(
        workspace,
        import_builds(workspace, "h", HISTORY[:9]),
        str(tmp_path / "mine.py"),
        equivalent_policy="recently-failed",
    )


def test_order_next_build_returns_last_durations(workspace):
    history = import_builds(workspace, "h", [[("a", 1, False), ("b", 2, False)], [("a", 3, True), ("a", 4, False)]])
    for _ in range(2):
        assert order_names(workspace, history, ["b", "new", "a", "a"], "ucb").seconds == [2, None, 3, 4]
    assert order_names(workspace, history, [], "ucb") == ([], [], [], [])


@pytest.mark.parametrize("policy", ["hindsight", "linucb"])
def test_order_next_build_rejects_policy_that_reads_current_build(workspace, policy):
    with pytest.raises(ColemanError, match="unavailable"):
        order_names(workspace, import_builds(workspace, "h", HISTORY, context=CONTEXT_COLUMNS), ["a"], policy)
