"""UCB over a sliding window of builds."""

from collections.abc import Mapping

import numpy as np

from coleman_core.policies import bandit, ucb
from coleman_core.policies.bandit import ATTEMPTS, MIN_WEIGHT, VALUE
from coleman_core.policies.interface import Build, Outcome, Policy, PolicyState, StateShape
from coleman_core.policies.sliding_window import WINDOW, get_window_slot, store_build_tests

# The build since which a test has been continuously present. Its earlier statistics are already reset.
PRESENT_SINCE = bandit.STATE_SHAPE.per_test


def learn(state: PolicyState, build: Build, outcome: Outcome) -> None:
    window = int(state.parameters[1])
    slot, expired_count = get_window_slot(state, build, window)
    for i in range(expired_count):
        test = np.uint32(slot[0, i])
        if state.per_test[test, PRESENT_SINCE] <= build.number - window:
            # Subtraction leaves floating-point residue, which the last rank's weight of 1e-12 would magnify.
            value = state.per_test[test, VALUE] - slot[1, i]
            attempts = state.per_test[test, ATTEMPTS] - bandit.compute_rank_weight(int(slot[2, i]), expired_count)
            state.per_test[test, VALUE] = value if value > MIN_WEIGHT else 0.0
            state.per_test[test, ATTEMPTS] = attempts if attempts > 1e-9 else (window - 1) * MIN_WEIGHT
    for i in range(len(build.tests)):
        slot[1, i], slot[2, i] = outcome.rewards[i], outcome.ranks[i]
        if not bandit.has_statistics(state, build, build.tests[i]):
            state.per_test[build.tests[i], PRESENT_SINCE] = build.number
    store_build_tests(state, build, window)
    bandit.learn(state, build, outcome)


def get_state_shape(parameters: Mapping[str, float], feature_count: int) -> StateShape:
    window = int(parameters["window"])
    return bandit.STATE_SHAPE._replace(
        per_test=PRESENT_SINCE + 1, shared=bandit.STATE_SHAPE.shared + window, recent=3 * window
    )


POLICY = Policy(
    summary="as ucb, with the value and attempts of the window's builds",
    source="Garivier and Moulines, ALT 2011",
    score=ucb.score,
    learn=learn,
    state_shape=get_state_shape,
    parameters=(bandit.EXPLORATION, WINDOW),
)
