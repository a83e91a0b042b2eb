"""Failure recency divided by duration. A test that has never failed counts as failing before the first build."""

from coleman_core.policies import run_statistics
from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.interface import Build, Policy, PolicyState

MIN_SECONDS = 0.001  # Most reports round to this, and write 0 below it.


def score(state: PolicyState, build: Build, scores: FloatArray) -> None:
    for i in range(len(scores)):
        test = state.per_test[build.tests[i]]
        age = build.learned_count + 1 - test[run_statistics.LAST_FAILURE_BUILD]
        scores[i] = 1.0 / (age * max(test[run_statistics.LAST_SECONDS], MIN_SECONDS))


POLICY = Policy(
    summary="1/(builds since the last failure · last duration)",
    source=run_statistics.CHENG_CITATION,
    score=score,
    learn=run_statistics.learn,
    state_shape=run_statistics.STATE_SHAPE,
)
