"""The two backends against each other, bit for bit."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coleman_core.policies import POLICIES
from coleman_core.policies.rewards import REWARDS
from coleman_core.simulation import interpreter
from coleman_core.simulation.build_arrays import read_build_arrays
from coleman_core.simulation.runner import Runner, get_context_columns
from tests.replay.support import CONTEXT_COLUMNS, build_native_frame, build_run_spec, generate_builds, histories


def assert_backends_agree(history, policy, reward, budget, feedback, group_size):
    parameters = {"window": 3} if any(parameter.name == "window" for parameter in POLICIES[policy].parameters) else {}
    spec = build_run_spec(policy, reward, budget, feedback, **parameters)
    columns = get_context_columns(spec, CONTEXT_COLUMNS)
    frame = build_native_frame(history, [index // group_size for index in range(len(history))])
    arrays, results = read_build_arrays(frame.lazy(), [columns]), []
    for interpret in (False, True):
        runner = Runner(spec, arrays, columns, interpret=interpret)
        state = runner.run_seed(7)
        scores = runner.kernel.scores[: len(history[-1])]
        results.append([array.tobytes() for array in (*state, runner.kernel.metrics, runner.get_last_ranks(), scores)])
    assert results[0] == results[1]


@pytest.mark.parametrize("policy", POLICIES)
@settings(max_examples=25)
@given(
    history=histories,
    reward=st.sampled_from(list(REWARDS)),
    budget=st.sampled_from([0.1, 0.5, 1, "1s", "3tests"]),
    feedback=st.sampled_from(["budget", "full"]),
    group_size=st.integers(1, 3),
)
def test_run_seed_matches_compiled_backend(policy, history, reward, budget, feedback, group_size):
    assert_backends_agree(history, policy, reward, budget, feedback, group_size)


@pytest.mark.parametrize("policy", POLICIES)
def test_run_seed_matches_compiled_backend_on_large_builds_in_chunks(policy, monkeypatch):
    monkeypatch.setattr(interpreter, "_CHUNK_ROWS", 500)
    assert_backends_agree(generate_builds(20, tests=200), policy, "timerank", 0.5, "budget", 2)
