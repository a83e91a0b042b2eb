"""Policies that turn mean rewards into probabilities, and draw the order from those without replacement."""

from coleman_core.policies import bandit, greedy
from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.interface import Build, Outcome, Parameter, Policy, PolicyState
from coleman_core.policies.portable_math import compute_log, mix_splitmix64
from coleman_core.policies.random_variates import draw_exponential

PROBABILITY = bandit.STATE_SHAPE.per_test
# Geometric decay would otherwise reach subnormal numbers, which are slow.
_MIN_PROBABILITY = 1e-200


def score_softmax(state: PolicyState, build: Build, scores: FloatArray) -> None:
    """The logarithm of exp(mean/tau)/draw, which cannot overflow."""
    greedy.score(state, build, scores)
    for i in range(len(scores)):
        scores[i] = scores[i] / state.parameters[0] - compute_log(draw_exponential(build.random_keys[i]))


def get_probability(state: PolicyState, build: Build, test: int) -> float:
    probability: float = state.per_test[test, PROBABILITY]
    return probability if probability else 1.0 / len(build.tests)


def score_pursuit(state: PolicyState, build: Build, scores: FloatArray) -> None:
    for i in range(len(scores)):
        scores[i] = get_probability(state, build, build.tests[i]) / draw_exponential(build.random_keys[i])


def learn_pursuit(state: PolicyState, build: Build, outcome: Outcome) -> None:
    bandit.learn(state, build, outcome)
    beta, best, best_mean, total = state.parameters[0], 0, -1.0, 0.0
    for i in range(len(build.tests)):
        test = build.tests[i]
        mean = state.per_test[test, bandit.VALUE] / state.per_test[test, bandit.ATTEMPTS]
        wins_tie = mix_splitmix64(build.random_keys[i]) < mix_splitmix64(build.random_keys[best])
        if mean > best_mean or (mean == best_mean and wins_tie):
            best, best_mean = i, mean
        total += get_probability(state, build, test)
    for i in range(len(build.tests)):
        probability = (1.0 - beta) * get_probability(state, build, build.tests[i]) / total + beta * (i == best)
        state.per_test[build.tests[i], PROBABILITY] = max(probability, _MIN_PROBABILITY)


SOFTMAX = Policy(
    summary="drawn with probability proportional to exp(value/attempts/tau)",
    source=greedy.SUTTON_CITATION,
    score=score_softmax,
    learn=bandit.learn,
    state_shape=bandit.STATE_SHAPE,
    parameters=(Parameter("tau", 0.2, "the temperature", low=1e-6),),
)
PURSUIT = Policy(
    summary="drawn with probability p; each build moves p by the share beta towards the best value/attempts",
    source="Thathachar and Sastry, IEEE Transactions on Systems, Man, and Cybernetics 1985",
    score=score_pursuit,
    learn=learn_pursuit,
    state_shape=bandit.STATE_SHAPE._replace(per_test=PROBABILITY + 1),
    parameters=(Parameter("beta", 0.1, "the learning rate", high=1),),
)
