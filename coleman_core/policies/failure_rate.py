"""The failure rate over the entire history, ignoring duration and recency."""

from coleman_core.policies import run_statistics
from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.interface import Build, Policy, PolicyState


def score(state: PolicyState, build: Build, scores: FloatArray) -> None:
    for i in range(len(scores)):
        test = state.per_test[build.tests[i]]
        scores[i] = test[run_statistics.FAILURE_COUNT] / max(test[run_statistics.RUN_COUNT], 1.0)


POLICY = Policy(
    summary="failures/runs",
    source=run_statistics.CHENG_CITATION,
    score=score,
    learn=run_statistics.learn,
    state_shape=run_statistics.STATE_SHAPE,
)
