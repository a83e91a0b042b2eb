"""What `adaptive` expects each test to cost."""

import numpy as np

from coleman_core.policies.adaptive import layout
from coleman_core.policies.interface import RATIO, TESTS, Build, Outcome, PolicyState
from coleman_core.policies.row_loops import add_serially, filter_rows, iterate_rows, select_value


def estimate_costs(state: PolicyState, build: Build) -> float:
    """Fill the rows DURATION_SHARE and COST, and return the budget as a share of the build's total cost."""
    n, per_test = len(build.tests), state.per_test
    shares, known_count, known_seconds = state.scratch[layout.DURATION_SHARE], 0.0, 0.0
    for i in iterate_rows(n):
        test = build.tests[i]
        test = select_value(per_test[test, layout.RUN_COUNT] > 0.0, test, state.first_occurrences[test])
        is_known, seconds = per_test[test, layout.RUN_COUNT] > 0.0, per_test[test, layout.MEAN_SECONDS]
        shares[i] = select_value(is_known, seconds, -1.0)
        known_count, known_seconds = add_serially(known_count, is_known), add_serially(known_seconds, seconds)
    total = n * known_seconds / max(known_count, 1.0)
    for i in iterate_rows(n):
        shares[i] = select_value(shares[i] >= 0.0, shares[i] / total, 1.0 / n) if total else 1.0 / n
        state.scratch[layout.COST, i] = 1.0 / n if build.budget_mode == TESTS else shares[i]
    full_budget = 1.0 if build.budget_mode == RATIO else n if build.budget_mode == TESTS else total
    return build.budget / max(full_budget, build.budget)


def record_durations(state: PolicyState, build: Build, outcome: Outcome, run_count: int) -> None:
    """Update a running geometric mean, which is robust to a timeout, and count the run."""
    per_test, spent_seconds = state.per_test, 0.0
    for i in iterate_rows(len(build.tests)):
        spent_seconds = add_serially(spent_seconds, outcome.seconds[i])
    floor = 0.01 * spent_seconds / run_count  # Without it, a zero would be permanent.
    for row in iterate_rows(len(build.tests)):
        for i in filter_rows(row, outcome.ran[row]):
            test, seconds = build.tests[i], outcome.seconds[i]
            mean = np.sqrt((per_test[test, layout.MEAN_SECONDS] + floor) * (seconds + floor)) - floor
            previous_count = per_test[test, layout.RUN_COUNT]
            per_test[test, layout.MEAN_SECONDS] = select_value(previous_count > 0.0, np.maximum(mean, 0.0), seconds)
            per_test[test, layout.RUN_COUNT] = previous_count + 1.0
            per_test[test, layout.LAST_RUN_BUILD] = build.learned_count + 1.0
            per_test[test, layout.SKIPPED_COUNT] = per_test[test, layout.OVERRUN_PENALTY] = 0.0
