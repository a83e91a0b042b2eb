"""An upper-bound reference that reads the current build's outcomes."""

from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.interface import Build, Policy, PolicyState


def score(state: PolicyState, build: Build, scores: FloatArray) -> None:
    for i in range(len(scores)):
        failed, seconds = build.context[i, 0], abs(build.context[i, 1])
        scores[i] = 1.0 / seconds if failed else -seconds


POLICY = Policy(
    summary="failing tests first, quickest first. It reads the build's outcomes: a reference, not a policy",
    source="Rothermel et al., IEEE TSE 2001",
    score=score,
    native_columns=("Verdict", "Duration"),
)
