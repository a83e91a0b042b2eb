"""Exponential smoothing of the reward."""

from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.interface import Build, Outcome, Parameter, Policy, PolicyState, StateShape


def score(state: PolicyState, build: Build, scores: FloatArray) -> None:
    for i in range(len(scores)):
        scores[i] = state.per_test[build.tests[i], 0]


def learn(state: PolicyState, build: Build, outcome: Outcome) -> None:
    alpha = state.parameters[0]
    for i in range(len(build.tests)):
        test = build.tests[i]
        state.per_test[test, 0] = alpha * outcome.rewards[i] + (1.0 - alpha) * state.per_test[test, 0]


POLICY = Policy(
    summary="alpha·reward + (1 − alpha)·previous score",
    source="Mattis et al., MSR 2020",
    score=score,
    learn=learn,
    state_shape=StateShape(per_test=1),
    parameters=(Parameter("alpha", 0.8, "the weight of the latest build", high=1),),
)
