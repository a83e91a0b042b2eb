"""Dueling bandits. In each build, every test that failed beats every test that ran and passed.

Only a test that has failed can have won, so the matrix of wins has a column for each of the `winners` tests that failed
most recently, and not for every test.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np

from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.confidence_bounds import BONUS_WEIGHT
from coleman_core.policies.interface import Build, Outcome, Parameter, Policy, PolicyState, StateShape
from coleman_core.policies.portable_math import compute_log, mix_splitmix64
from coleman_core.policies.random_variates import draw_beta

# A test's row is its slot + 1, or 0 if it has none, then its losses to each slot's test. `state.shared` has each slot's
# last winning build.
SLOT, LOSSES = range(2)
# Failures are rare, so most bounds include 1/2. Those ties go to the test that leads in more pairs.
_TIE_POINTS = 2.0**-24
_WINNERS = Parameter("winners", 128, "the number of failing tests whose wins are kept", low=1, high=1e5, whole=True)


def assign_slot(state: PolicyState, test: int) -> None:
    """Take the slot of the least recent winner."""
    slot = 0
    for other in range(len(state.shared)):
        slot = other if state.shared[other] < state.shared[slot] else slot
    for row in state.per_test:
        row[SLOT], row[LOSSES + slot] = 0.0 if row[SLOT] == slot + 1 else row[SLOT], 0.0
    state.per_test[test, SLOT] = slot + 1


def learn(state: PolicyState, build: Build, outcome: Outcome) -> None:
    for i in range(len(build.tests) if outcome.failure_count else 0):
        if outcome.failed[i] and state.per_test[build.tests[i], SLOT]:
            state.shared[int(state.per_test[build.tests[i], SLOT]) - 1] = build.number
    for i in range(len(build.tests) if outcome.failure_count else 0):
        if outcome.failed[i]:
            if not state.per_test[build.tests[i], SLOT]:
                assign_slot(state, build.tests[i])
            slot = int(state.per_test[build.tests[i], SLOT]) - 1
            state.shared[slot] = build.number
            for j in range(len(build.tests)):
                state.per_test[build.tests[j], LOSSES + slot] += outcome.ran[j] and not outcome.failed[j]


def score_pairs(
    state: PolicyState,
    build: Build,
    scores: FloatArray,
    judge: Callable[[float, float, float, np.uint64], tuple[float, float]],
    scale: float,
) -> None:
    """Add the points that `judge` gives to the two tests of each pair that has dueled."""
    scores[:] = 0.0
    for i in range(len(scores)):
        first = state.per_test[build.tests[i]]
        for j in range(len(scores) if first[SLOT] else 0):
            second = state.per_test[build.tests[j]]
            if second[SLOT] < first[SLOT]:
                wins = second[LOSSES + int(first[SLOT]) - 1]
                losses = first[LOSSES + int(second[SLOT]) - 1] if second[SLOT] else 0.0
                if wins + losses:
                    points = judge(wins, losses, scale, mix_splitmix64(build.random_keys[i]) + build.random_keys[j])
                    scores[i] += points[0]
                    scores[j] += points[1]


def judge_optimistically(wins: float, losses: float, scale: float, random_key: np.uint64) -> tuple[float, float]:
    """A test loses a point if the upper bound on its probability of winning is below 1/2."""
    lead, radius = wins / (wins + losses) - 0.5, scale / math.sqrt(wins + losses)
    tie_points = _TIE_POINTS if lead > 0 else -_TIE_POINTS if lead < 0 else 0.0
    return tie_points - (lead < -radius), -tie_points - (lead > radius)


def judge_by_sample(wins: float, losses: float, prior: float, random_key: np.uint64) -> tuple[float, float]:
    points = 0.5 if draw_beta(prior + wins, prior + losses, random_key) > 0.5 else -0.5
    return points, -points


def score_ucb(state: PolicyState, build: Build, scores: FloatArray) -> None:
    scale = state.parameters[0] * math.sqrt(compute_log(build.learned_count + 1.0))
    score_pairs(state, build, scores, judge_optimistically, scale)


def score_thompson(state: PolicyState, build: Build, scores: FloatArray) -> None:
    score_pairs(state, build, scores, judge_by_sample, state.parameters[0])


def get_state_shape(parameters: Mapping[str, float], feature_count: int) -> StateShape:
    return StateShape(per_test=LOSSES + int(parameters["winners"]), shared=int(parameters["winners"]))


DUELING_UCB = Policy(
    summary="the number of tests against which wins/duels + c·sqrt(ln(build number)/duels) is at least 1/2",
    source="Zoghi, Karnin, Whiteson and de Rijke, NeurIPS 2015",
    score=score_ucb,
    learn=learn,
    state_shape=get_state_shape,
    parameters=(BONUS_WEIGHT, _WINNERS),
)
PAIRWISE_THOMPSON = Policy(
    summary="the number of tests against which a draw from Beta(a + wins, a + losses) exceeds 1/2; 1/2 without a duel",
    source="Wu and Liu, NeurIPS 2016",
    score=score_thompson,
    learn=learn,
    state_shape=get_state_shape,
    parameters=(Parameter("a", 1, "the prior's wins and losses", low=1, high=1e9), _WINNERS),
)
