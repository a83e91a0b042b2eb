"""Greedy with random exploration, at a constant or a decreasing rate."""

from functools import partial

from coleman_core.policies import bandit, greedy
from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.interface import Build, Parameter, Policy, PolicyState
from coleman_core.policies.portable_math import compute_exp, compute_log, draw_uniform
from coleman_core.policies.random_variates import draw_for_build

# Above every mean. Equal scores are ordered by the random keys.
_EXPLORING_SCORE = 1e300
_SCHEDULE = (
    Parameter("epsilon", 1, "the probability of exploring in the first build", high=1),
    Parameter("decay", 0.5, "the exponent of the build number that divides epsilon", high=1e6),
)


def explore_tests(state: PolicyState, build: Build, scores: FloatArray, epsilon: float) -> None:
    greedy.score(state, build, scores)
    for i in range(len(scores)):
        scores[i] = _EXPLORING_SCORE if draw_uniform(build.random_keys[i], 0) < epsilon else scores[i]


def compute_decayed_epsilon(state: PolicyState, build: Build) -> float:
    return float(state.parameters[0] * compute_exp(-state.parameters[1] * compute_log(build.learned_count + 1.0)))


def score(state: PolicyState, build: Build, scores: FloatArray) -> None:
    explore_tests(state, build, scores, state.parameters[0])


def score_decaying(state: PolicyState, build: Build, scores: FloatArray) -> None:
    explore_tests(state, build, scores, max(compute_decayed_epsilon(state, build), state.parameters[2]))


def score_decreasing(state: PolicyState, build: Build, scores: FloatArray) -> None:
    explore_tests(state, build, scores, 1.0 if draw_for_build(build) < compute_decayed_epsilon(state, build) else 0.0)


_create_policy = partial(Policy, learn=bandit.learn, state_shape=bandit.STATE_SHAPE)
POLICY = _create_policy(
    "as greedy; with probability epsilon a test joins those that go first, in a random order",
    bandit.COLEMAN_CITATION,
    score,
    parameters=(
        Parameter("epsilon", 0.3, "the probability that a test moves ahead", high=1, by_reward={"timerank": 0.5}),
    ),
    version=2,
)
DECAY_EPSILON_GREEDY = _create_policy(
    "as epsilon-greedy, with probability max(epsilon/build^decay, minimum)",
    greedy.SUTTON_CITATION,
    score_decaying,
    parameters=(*_SCHEDULE, Parameter("minimum", 0.01, "the lowest probability of exploring", high=1)),
)
EPSILON_DECREASING = _create_policy(
    "as greedy; with probability epsilon/build^decay the whole order is random",
    greedy.SUTTON_CITATION,
    score_decreasing,
    parameters=_SCHEDULE,
)
