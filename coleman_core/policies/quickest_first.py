"""The shortest duration first. A test that has never run goes first, so that it is measured."""

from coleman_core.policies import run_statistics
from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.interface import Build, Policy, PolicyState


def score(state: PolicyState, build: Build, scores: FloatArray) -> None:
    for i in range(len(scores)):
        test = state.per_test[build.tests[i]]
        scores[i] = -test[run_statistics.LAST_SECONDS]


POLICY = Policy(
    summary="the shortest last duration first",
    source=run_statistics.CHENG_CITATION,
    score=score,
    learn=run_statistics.learn,
    state_shape=run_statistics.STATE_SHAPE,
)
