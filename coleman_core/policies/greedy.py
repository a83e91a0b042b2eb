"""The highest mean reward first, with no exploration."""

from coleman_core.policies import bandit
from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.interface import Build, Parameter, Policy, PolicyState

SUTTON_CITATION = "Sutton and Barto, Reinforcement Learning: An Introduction, 2018"


def score(state: PolicyState, build: Build, scores: FloatArray) -> None:
    for i in range(len(scores)):
        scores[i] = bandit.compute_mean_reward(state, build, build.tests[i])


def score_optimistic(state: PolicyState, build: Build, scores: FloatArray) -> None:
    score(state, build, scores)
    for i in range(len(scores)):
        scores[i] = scores[i] if bandit.has_statistics(state, build, build.tests[i]) else state.parameters[0]


POLICY = Policy(
    summary="value/attempts",
    source=bandit.COLEMAN_CITATION,
    score=score,
    learn=bandit.learn,
    state_shape=bandit.STATE_SHAPE,
)
OPTIMISTIC_GREEDY = Policy(
    summary="as greedy; an unseen test scores `initial`",
    source=SUTTON_CITATION,
    score=score_optimistic,
    learn=bandit.learn,
    state_shape=bandit.STATE_SHAPE,
    parameters=(Parameter("initial", 1, "the score of an unseen test"),),
)
