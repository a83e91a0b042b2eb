"""A random order: all scores are equal, so the seeded random keys decide."""

from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.interface import Build, Policy, PolicyState


def score(state: PolicyState, build: Build, scores: FloatArray) -> None:
    scores[:] = 0.0


POLICY = Policy(summary="a new random order for each build", source="Rothermel et al., IEEE TSE 2001", score=score)
