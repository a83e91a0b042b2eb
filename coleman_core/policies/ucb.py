"""COLEMAN's upper confidence bound."""

import math

from coleman_core.policies import bandit
from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.bandit import ATTEMPTS, TOTAL_ATTEMPTS, VALUE, has_statistics
from coleman_core.policies.interface import Build, Policy, PolicyState
from coleman_core.policies.portable_math import compute_log


def compute_upper_bounds(state: PolicyState, build: Build, scores: FloatArray, c: float, logarithm: float) -> None:
    # Gather first, so that the divisions and square roots are vectorized.
    attempts = state.scratch[0]
    for i in range(len(scores)):
        test = build.tests[i]
        scores[i] = state.per_test[test, VALUE]
        attempts[i] = state.per_test[test, ATTEMPTS] if has_statistics(state, build, test) else math.inf
    for i in range(len(scores)):
        scores[i] = scores[i] / attempts[i] + c * math.sqrt(2.0 * logarithm / attempts[i])


def score(state: PolicyState, build: Build, scores: FloatArray) -> None:
    compute_upper_bounds(state, build, scores, state.parameters[0], compute_log(1.0 + state.shared[TOTAL_ATTEMPTS]))


POLICY = Policy(
    summary="value/attempts + c·sqrt(2·ln(1 + Σattempts)/attempts)",
    source=bandit.COLEMAN_CITATION,
    score=score,
    learn=bandit.learn,
    state_shape=bandit.STATE_SHAPE,
    parameters=(bandit.EXPLORATION,),
)
