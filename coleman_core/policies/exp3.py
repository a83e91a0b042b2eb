"""Exponential weights for exploration and exploitation, sampling a permutation instead of one arm."""

import math

from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.interface import Build, Outcome, Parameter, Policy, PolicyState, StateShape
from coleman_core.policies.portable_math import compute_exp
from coleman_core.policies.random_variates import draw_exponential

LOG_WEIGHT = 0


def compute_probabilities(state: PolicyState, build: Build, probabilities: FloatArray) -> None:
    gamma, n = state.parameters[0], len(build.tests)
    max_log_weight, total = -math.inf, 0.0
    for i in range(n):
        probabilities[i] = state.per_test[build.tests[i], LOG_WEIGHT]
        max_log_weight = max(max_log_weight, probabilities[i])
    for i in range(n):
        probabilities[i] = compute_exp(probabilities[i] - max_log_weight)
    for i in range(n):
        total += probabilities[i]
    for i in range(n):
        probabilities[i] = (1.0 - gamma) * probabilities[i] / total + gamma / n


def score(state: PolicyState, build: Build, scores: FloatArray) -> None:
    compute_probabilities(state, build, scores)
    for i in range(len(scores)):
        scores[i] /= draw_exponential(build.random_keys[i])


def learn(state: PolicyState, build: Build, outcome: Outcome) -> None:
    gamma, n, probabilities = state.parameters[0], len(build.tests), state.scratch[0]
    if outcome.failure_count:
        compute_probabilities(state, build, probabilities)
        for i in range(n):
            state.per_test[build.tests[i], LOG_WEIGHT] += gamma * outcome.rewards[i] / (probabilities[i] * n)


def learn_implicit(state: PolicyState, build: Build, outcome: Outcome) -> None:
    gamma, eta, probabilities = state.parameters[0], state.parameters[1], state.scratch[0]
    if outcome.failure_count:
        compute_probabilities(state, build, probabilities)
        for i in range(len(build.tests)):
            state.per_test[build.tests[i], LOG_WEIGHT] += eta * outcome.rewards[i] / (probabilities[i] + gamma)


POLICY = Policy(
    summary="drawn with probability p = (1 − gamma)·w/Σw + gamma/n; a reward multiplies w by exp(gamma·reward/(p·n))",
    source="Auer, Cesa-Bianchi, Freund and Schapire, SIAM Journal on Computing 2002",
    score=score,
    learn=learn,
    state_shape=StateShape(per_test=1, scratch=1),
    parameters=(Parameter("gamma", 0.1, "the weight of the uniform distribution", low=1e-9, high=1),),
    version=2,
)
EXP3_IX = Policy(
    summary="drawn as by exp3; a reward multiplies w by exp(eta·reward/(p + gamma))",
    source="Neu, NeurIPS 2015",
    score=score,
    learn=learn_implicit,
    state_shape=StateShape(per_test=1, scratch=1),
    parameters=(
        Parameter("gamma", 0.01, "the weight of the uniform distribution, and the bias of p", low=1e-9, high=1),
        Parameter("eta", 0.1, "the learning rate", high=1e6),
    ),
)
