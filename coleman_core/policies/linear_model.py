"""A ridge regression of the reward on a test's features, for each test.

With d features, a test's row is Σxx' (d·d numbers) and Σ reward·x (d). With the parameter `previous`, the row ends with
the duration and the error count of its last run and whether there was one, and `state.shared` begins with those of the
last build's mean test.
"""

import math
from collections.abc import Mapping

from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.interface import Build, Outcome, Parameter, PolicyState, StateShape
from coleman_core.policies.sliding_window import get_window_slot, store_build_tests

PREVIOUS = Parameter(
    "previous", 0, "1 adds the duration and error count of a test's last run", high=1, whole=True, optional=True
)
# Indices into `state.parameters`, which begins with the policy's own.
_PREVIOUS_INDEX, _WINDOW_INDEX = 1, 2
SECONDS, ERROR_COUNT, HAS_RUN = range(3)
_LAST_RUN_SIZE = 3
FACTOR_ROW, X_ROW = range(2)  # of `state.scratch`
# Rows of a slot of the window.
TEST, REWARD, FEATURES = range(3)


def load_features(state: PolicyState, build: Build, i: int) -> int:
    """Write the features of row `i` to the scratch row X_ROW, and return their number."""
    uses_previous = int(state.parameters[_PREVIOUS_INDEX])
    declared_count = build.context.shape[1] - uses_previous
    x = state.scratch[X_ROW]
    for j in range(declared_count):
        x[j] = build.context[i, j]
    if uses_previous:
        own = state.per_test[build.tests[i], -_LAST_RUN_SIZE:]
        last_run = own if own[HAS_RUN] else state.shared
        for j in (SECONDS, ERROR_COUNT):
            x[declared_count + j] = last_run[j] if last_run[HAS_RUN] else 1.0
    return declared_count + 2 * uses_previous


def update_model(model: FloatArray, x: FloatArray, reward: float, sign: float) -> None:
    d = len(x)
    for j in range(d):
        for k in range(j + 1):
            model[j * d + k] += sign * x[j] * x[k]
        model[d * d + j] += sign * reward * x[j]


def predict_reward(state: PolicyState, build: Build, i: int) -> tuple[float, float]:
    """Return the estimate u·v and its width |u|, where I + Σxx' = LL', u = L⁻¹x and v = L⁻¹b."""
    model, x, scratch = state.per_test[build.tests[i]], state.scratch[X_ROW], state.scratch[FACTOR_ROW]
    d = load_features(state, build, i)
    u, v = d * d, d * d + d
    estimate, variance = 0.0, 0.0
    for j in range(d):
        pivot, residual_x, residual_b = 1.0 + model[j * d + j], x[j], model[d * d + j]
        for k in range(j):
            entry = model[j * d + k]
            for m in range(k):
                entry -= scratch[j * d + m] * scratch[k * d + m]
            entry = scratch[j * d + k] = entry * scratch[k * d + k]
            pivot -= entry * entry
            residual_x -= entry * scratch[u + k]
            residual_b -= entry * scratch[v + k]
        # The diagonal is stored inverted. A pivot is at least 1, except for rounding error.
        inverse = scratch[j * d + j] = 1.0 / math.sqrt(max(pivot, 1.0))
        scratch[u + j], scratch[v + j] = residual_x * inverse, residual_b * inverse
        estimate += scratch[u + j] * scratch[v + j]
        variance += scratch[u + j] * scratch[u + j]
    return estimate, math.sqrt(variance)


def learn(state: PolicyState, build: Build, outcome: Outcome) -> None:
    for i in range(len(build.tests)):
        if outcome.ran[i]:
            x = state.scratch[X_ROW, : load_features(state, build, i)]
            update_model(state.per_test[build.tests[i]], x, outcome.rewards[i], 1.0)
    if state.parameters[_PREVIOUS_INDEX]:
        record_last_runs(state, build, outcome)


def record_last_runs(state: PolicyState, build: Build, outcome: Outcome) -> None:
    run_count, total_seconds, total_errors = 0, 0.0, 0.0
    for i in range(len(build.tests)):
        if outcome.ran[i]:
            own = state.per_test[build.tests[i], -_LAST_RUN_SIZE:]
            own[SECONDS], own[HAS_RUN] = outcome.seconds[i], 1.0
            own[ERROR_COUNT] = build.context[i, -1] if outcome.failed[i] else 0.0
            run_count += 1
            total_seconds += own[SECONDS]
            total_errors += own[ERROR_COUNT]
    if run_count:
        state.shared[SECONDS], state.shared[ERROR_COUNT] = total_seconds / run_count, total_errors / run_count
        state.shared[HAS_RUN] = 1.0


def learn_in_window(state: PolicyState, build: Build, outcome: Outcome) -> None:
    window = int(state.parameters[_WINDOW_INDEX])
    slot, expired_count = get_window_slot(state, build, window)
    for i in range(expired_count):
        update_model(state.per_test[int(slot[TEST, i])], slot[FEATURES:, i], slot[REWARD, i], -1.0)
    for i in range(len(build.tests)):
        slot[REWARD, i] = outcome.rewards[i]
        for j in range(load_features(state, build, i)):
            slot[FEATURES + j, i] = state.scratch[X_ROW, j] if outcome.ran[i] else 0.0
    store_build_tests(state, build, window)
    learn(state, build, outcome)


def get_state_shape(parameters: Mapping[str, float], column_count: int) -> StateShape:
    uses_previous, window = int(parameters.get("previous", 0)), int(parameters.get("window", 0))
    d, last_run_size = column_count + uses_previous, _LAST_RUN_SIZE * uses_previous
    return StateShape(
        per_test=d * d + d + last_run_size,
        shared=last_run_size + window,
        recent=(FEATURES + d) * window,
        scratch=2,
        scratch_length=d * d + 2 * d,
    )
