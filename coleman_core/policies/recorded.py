"""The order in which CI ran the tests."""

from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.interface import Build, Policy, PolicyState


def score(state: PolicyState, build: Build, scores: FloatArray) -> None:
    for i in range(len(scores)):
        scores[i] = -build.context[i, 0]


POLICY = Policy(
    summary="the order in which CI ran them",
    source="Rothermel et al., IEEE TSE 2001",
    score=score,
    native_columns=("Position",),
)
