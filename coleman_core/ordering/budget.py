"""Chooses the tests that fit a budget, so that none stays out for good without being named."""

from collections.abc import Sequence

import numpy as np

from coleman_core import progress
from coleman_core.ordering.ranked_tests import RankedTest
from coleman_core.policies.interface import TESTS
from coleman_core.simulation.metrics import compute_time_limit
from coleman_core.simulation.run_config import BUDGET_MODE_CODES, Budget

# A test is due once it would otherwise miss this many builds in a row.
MAX_WAIT_BUILDS = 20
# Due tests share this much of the budget, so that the likeliest failures still run. The oldest may take all.
_DUE_SHARE = 0.5


def is_due(test: RankedTest) -> bool:
    return test.idle_builds is not None and test.idle_builds + 1 >= MAX_WAIT_BUILDS


def select_within_budget(tests: Sequence[RankedTest], budget: Budget) -> set[str]:
    """Select due tests, then the longest prefix that fits, and at least one: given no names, most runners run all."""
    known_seconds = [test.seconds for test in tests if test.seconds is not None]
    if not known_seconds and budget.mode != "tests":
        progress.report_message("No test has a recorded duration, so the budget excludes none.")
        return {test.name for test in tests}
    mode, mean_seconds = BUDGET_MODE_CODES[budget.mode], sum(known_seconds) / max(len(known_seconds), 1)
    # A test that has no duration and is not new is one that is always skipped.
    seconds = [
        test.seconds if test.seconds is not None else mean_seconds * (test.idle_builds is None) for test in tests
    ]
    costs = np.ones(len(tests)) if mode == TESTS else np.array(seconds)
    limit = budget.size if mode == TESTS else compute_time_limit(mode, budget.size, costs.cumsum()[-1])
    selected, spent = set[str](), 0.0
    due_indices = [index for index, test in enumerate(tests) if is_due(test)]
    for index in sorted(due_indices, key=lambda index: -(tests[index].idle_builds or 0)):
        if spent + costs[index] <= limit * (_DUE_SHARE if selected else 1.0):
            selected.add(tests[index].name)
            spent, costs[index] = spent + costs[index], 0.0
    count = int(costs.cumsum().searchsorted(limit - spent, "right"))
    if not (count or selected):
        progress.report_message(f"The first test alone exceeds the budget, at about {seconds[0]:.3g} s. It is kept.")
        count = 1
    return selected | {test.name for test in tests[:count]}
