"""Fitness-rate-rank multi-armed bandit, as COLEMAN applies it to tests."""

import math
from collections.abc import Mapping

import numpy as np

from coleman_core.policies import bandit
from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.interface import Build, Outcome, Parameter, Policy, PolicyState, StateShape
from coleman_core.policies.portable_math import compute_exp, compute_log
from coleman_core.policies.sliding_window import WINDOW, get_window_slot, store_build_tests

# Columns of `state.per_test`, and their totals in `state.shared`.
VALUE, BUILD_COUNT = range(2)
# With a decay below 1, there is one more of each.
DECAYED_VALUE = 2


def score(state: PolicyState, build: Build, scores: FloatArray) -> None:
    c, logarithm, build_counts = state.parameters[0], compute_log(1.0 + state.shared[BUILD_COUNT]), state.scratch[0]
    value = VALUE if state.parameters[2] == 1.0 else DECAYED_VALUE
    # Treat a total <= 1e-9 as zero: it is floating-point residue from subtracting expired rewards.
    total_reward = state.shared[value] if state.shared[value] > 1e-9 else math.inf
    for i in range(len(scores)):
        scores[i], build_counts[i] = state.per_test[build.tests[i], value], state.per_test[build.tests[i], BUILD_COUNT]
    for i in range(len(scores)):
        bound = scores[i] / total_reward + c * math.sqrt(2.0 * logarithm / build_counts[i])
        scores[i] = bound if build_counts[i] else 0.0


def learn(state: PolicyState, build: Build, outcome: Outcome) -> None:
    window = int(state.parameters[1])
    slot, expired_count = get_window_slot(state, build, window)
    reward_delta = 0.0
    for i in range(expired_count):
        test, reward = np.uint32(slot[0, i]), slot[1, i]
        remaining = state.per_test[test, VALUE] - reward
        # The same residue would break ties between tests.
        state.per_test[test, VALUE] = remaining if remaining > 1e-12 else 0.0
        state.per_test[test, BUILD_COUNT] -= 1.0
        reward_delta -= reward
    for i in range(len(build.tests)):
        slot[1, i] = outcome.rewards[i]
        state.per_test[build.tests[i], VALUE] += outcome.rewards[i]
        state.per_test[build.tests[i], BUILD_COUNT] += 1.0
        reward_delta += outcome.rewards[i]
    state.shared[VALUE] += reward_delta
    state.shared[BUILD_COUNT] += len(build.tests) - expired_count
    store_build_tests(state, build, window)
    if state.parameters[2] != 1.0:
        update_decayed_values(state)


def update_decayed_values(state: PolicyState) -> None:
    """Multiply each value by the decay once for each greater value, so that equal values have one rank."""
    values, log_decay, total = state.per_test[:, VALUE], compute_log(state.parameters[2]), 0.0
    for test in range(len(values)):
        greater_count = 0
        if values[test]:
            for other in values:
                greater_count += int(other > values[test])
        state.per_test[test, DECAYED_VALUE] = values[test] * compute_exp(greater_count * log_decay)
        total += state.per_test[test, DECAYED_VALUE]
    state.shared[DECAYED_VALUE] = total


def get_state_shape(parameters: Mapping[str, float], feature_count: int) -> StateShape:
    window, column_count = int(parameters["window"]), 3 if "decay" in parameters else 2
    return StateShape(per_test=column_count, shared=column_count + window, recent=2 * window, scratch=1)


POLICY = Policy(
    summary="over the window: share of all reward + c·sqrt(2·ln(1 + Σbuilds seen)/builds seen)",
    source=f"Li et al., IEEE TEVC 2014; {bandit.COLEMAN_CITATION}",
    score=score,
    learn=learn,
    state_shape=get_state_shape,
    parameters=(
        bandit.EXPLORATION,
        WINDOW,
        Parameter("decay", 1, "multiplies a reward sum once for each greater one", low=1e-9, high=1, optional=True),
    ),
)
