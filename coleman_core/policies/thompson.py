"""The policies with a Beta posterior for each test."""

import math

from coleman_core.policies import plays
from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.interface import Build, Outcome, Parameter, Policy, PolicyState, StateShape
from coleman_core.policies.plays import PLAYS, REWARD_SUM
from coleman_core.policies.portable_math import draw_uniform, mix_splitmix64
from coleman_core.policies.random_variates import draw_beta

SUCCESSES, MISSES, SEEN = range(3)
_PRIOR = (
    Parameter("a", 1, "the prior's rewarded runs", low=1, high=1e9),
    Parameter("b", 1, "the prior's unrewarded runs", low=1, high=1e9),
)


def score(state: PolicyState, build: Build, scores: FloatArray) -> None:
    for i in range(len(scores)):
        test, a, b = state.per_test[build.tests[i]], state.parameters[0], state.parameters[1]
        scores[i] = test[SEEN] * draw_beta(a + test[SUCCESSES], b + test[MISSES], build.random_keys[i])


def learn(state: PolicyState, build: Build, outcome: Outcome) -> None:
    for i in range(len(build.tests)):
        test = state.per_test[build.tests[i]]
        test[SUCCESSES] += outcome.rewards[i]
        test[MISSES] += outcome.ran[i] - outcome.rewards[i]
        test[SEEN] = 1.0


def get_posterior(state: PolicyState, test: int) -> tuple[float, float]:
    successes = state.per_test[test, REWARD_SUM]
    return state.parameters[0] + successes, state.parameters[1] + state.per_test[test, PLAYS] - successes


def score_combinatorial(state: PolicyState, build: Build, scores: FloatArray) -> None:
    for i in range(len(scores)):
        a, b = get_posterior(state, build.tests[i])
        scores[i] = draw_beta(a, b, build.random_keys[i])


def learn_combinatorial(state: PolicyState, build: Build, outcome: Outcome) -> None:
    """A reward is the probability of a success, so that the posterior's counts are integers."""
    last_rank = plays.get_last_played_rank(outcome)
    for i in range(len(build.tests)):
        test = state.per_test[build.tests[i]]
        test[PLAYS] += outcome.ranks[i] <= last_rank
        test[REWARD_SUM] += draw_uniform(mix_splitmix64(build.random_keys[i]), 0) < outcome.rewards[i]


def score_bayesian_ucb(state: PolicyState, build: Build, scores: FloatArray) -> None:
    for i in range(len(scores)):
        a, b = get_posterior(state, build.tests[i])
        scores[i] = (a + state.parameters[2] * math.sqrt(a * b / (a + b + 1.0))) / (a + b)


POLICY = Policy(
    summary="a draw from Beta(a + Σreward, b + Σ(1 − reward)), over the builds in which the test ran",
    source="Thompson, Biometrika 1933; Agrawal and Goyal, COLT 2012",
    score=score,
    learn=learn,
    state_shape=StateShape(per_test=3),
    parameters=_PRIOR,
)
COMBINATORIAL_THOMPSON = Policy(
    summary="a draw from Beta(a + successes, b + other plays), where a play succeeds with probability reward",
    source="Wang and Chen, ICML 2018",
    score=score_combinatorial,
    learn=learn_combinatorial,
    state_shape=StateShape(per_test=2),
    parameters=_PRIOR,
)
BAYESIAN_UCB = Policy(
    summary="the mean of Beta(a + Σreward, b + n − Σreward), plus c standard deviations",
    source="Kaufmann, Cappé and Garivier, AISTATS 2012",
    score=score_bayesian_ucb,
    learn=plays.learn,
    state_shape=plays.STATE_SHAPE,
    parameters=(*_PRIOR, Parameter("c", 2, "the number of standard deviations", high=1e6)),
)
