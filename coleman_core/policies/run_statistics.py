"""The per-test statistics that the simple rules share, over the builds in which a test ran."""

from coleman_core.policies.interface import Build, Outcome, PolicyState, StateShape

CHENG_CITATION = "Cheng, Wang, Jabbarvand and Marinov, ISSTA 2024"

RUN_COUNT, FAILURE_COUNT, LAST_SECONDS, LAST_FAILURE_BUILD = range(4)
STATE_SHAPE = StateShape(per_test=4)


def learn(state: PolicyState, build: Build, outcome: Outcome) -> None:
    for i in range(len(build.tests)):
        test, ran, failed = state.per_test[build.tests[i]], outcome.ran[i], outcome.failed[i]
        test[RUN_COUNT] += ran
        test[FAILURE_COUNT] += failed
        test[LAST_SECONDS] = outcome.seconds[i] if ran else test[LAST_SECONDS]
        test[LAST_FAILURE_BUILD] = build.number if failed else test[LAST_FAILURE_BUILD]
