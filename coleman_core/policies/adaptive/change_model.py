"""A test's log-odds of failing, in a build whose changed files are known.

It is linear in the logarithm of the failure share and in five more features. The weights start from a fit to other
projects, and follow this project by gradient descent on a pairwise ranking loss.
"""

from typing import Any

import numpy as np

from coleman_core.policies.adaptive import layout
from coleman_core.policies.adaptive.history_model import apply_decay
from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.interface import OWN_FILE_CHANGED, PATH_SIMILARITY, Build, Outcome, PolicyState
from coleman_core.policies.portable_math import compute_exp, compute_log
from coleman_core.policies.row_loops import add_serially, filter_rows_serially, iterate_rows

# `python -m benchmarks.changes` fits them.
PRIOR_WEIGHTS = np.array([1.17, -0.51, 0.34, 0.34, 0.29, 0.76])
LEARNING_RATE, PRIOR_PULL = 0.1, 0.002
# The extra weight of a build in which only tests fail that never had. Those are the failures that history cannot find.
NEW_FAILURE_WEIGHT = 1.5
MAX_LEARNED_FAILURES = 8  # per build; each costs one pass over the build
EDIT_DECAY = 0.93  # per build
# Without a budget, every test runs, and only the time to a failure counts. That favours quick tests more.
OVERHEAD_FACTOR, COST_EXPONENT = 0.01, 1.3


def has_changes(build: Build) -> bool:
    return bool(build.context.shape[1] > 0 and build.context[0, OWN_FILE_CHANGED] >= 0.0)


def estimate_log_odds(state: PolicyState, build: Build) -> None:
    """Fill the change features' rows, and LOG_ODDS. FAILURE_SHARE must be filled."""
    n, features, per_test = len(build.tests), state.scratch, state.per_test
    for i in iterate_rows(n):
        test = build.tests[i]
        features[layout.LOG_SHARE, i] = compute_log(features[layout.FAILURE_SHARE, i])
        features[layout.HAS_FAILED, i] = per_test[test, layout.LONG_TERM_FAILURE_RATE] > 0.0
        features[layout.FILE_CHANGED, i] = build.context[i, OWN_FILE_CHANGED]
        features[layout.FILE_CHANGED_RECENTLY, i] = per_test[test, layout.RECENT_EDITS]
        features[layout.FILE_CHANGED_OFTEN, i] = compute_log(1.0 + per_test[test, layout.TOTAL_EDITS])
        features[layout.SIMILAR_PATH, i] = build.context[i, PATH_SIMILARITY]
        features[layout.LOG_ODDS, i] = 0.0
    for feature in (layout.FILE_CHANGED, layout.FILE_CHANGED_RECENTLY, layout.SIMILAR_PATH):
        _convert_to_log_lift(features[feature], n)
    for index in range(layout.CHANGE_FEATURE_COUNT):
        weight = PRIOR_WEIGHTS[index] + state.shared[layout.CHANGE_WEIGHT_OFFSET + index]
        for i in iterate_rows(n):
            features[layout.LOG_ODDS, i] += weight * features[layout.LOG_SHARE + index, i]


def _convert_to_log_lift(values: FloatArray, n: int) -> None:
    """Compare each value with the build's mean, so that a change which touches every test singles out none."""
    total = 1.0
    for i in iterate_rows(n):
        total = add_serially(total, values[i])
    for i in iterate_rows(n):
        values[i] = compute_log(1.0 + values[i] * (n / total))


def compute_change_scores(state: PolicyState, scores: FloatArray, budget_share: float) -> None:
    overhead_factor, exponent = (1.0, 1.0) if budget_share < 1.0 else (OVERHEAD_FACTOR, COST_EXPONENT)
    overhead = overhead_factor * state.parameters[layout.OVERHEAD] / len(scores)
    for i in iterate_rows(len(scores)):
        log_cost = compute_log(state.scratch[layout.COST, i] + overhead)
        scores[i] = compute_exp(state.scratch[layout.LOG_ODDS, i] - exponent * log_cost)


def update_change_weights(state: PolicyState, outcome: Outcome) -> None:
    """Take one gradient step on the logistic loss of ranking each failed test above each passed one."""
    n, features, passed_count, known_failure_count = len(outcome.ran), state.scratch, 0.0, 0.0
    for i in iterate_rows(n):
        passed_count = add_serially(passed_count, outcome.ran[i] > outcome.failed[i])
        known_failure_count = add_serially(known_failure_count, features[layout.HAS_FAILED, i] * outcome.failed[i])
    if not passed_count:
        return
    remaining_count = min(outcome.failure_count, MAX_LEARNED_FAILURES)
    build_weight = 1.0 if known_failure_count else 1.0 + NEW_FAILURE_WEIGHT
    step = LEARNING_RATE * build_weight / (remaining_count * passed_count)
    for index in range(layout.CHANGE_FEATURE_COUNT):
        state.shared[layout.CHANGE_WEIGHT_OFFSET + index] *= 1.0 - PRIOR_PULL
    for row in iterate_rows(n):
        for failure in filter_rows_serially(row, outcome.failed[row]):
            _add_gradient(state, outcome, failure, step)
            remaining_count -= 1
            if not remaining_count:
                return


def _add_gradient(state: PolicyState, outcome: Outcome, failure: Any, step: float) -> None:
    n, features, errors = len(outcome.ran), state.scratch, state.scratch[layout.PRIORITY]
    for i in iterate_rows(n):
        margin = features[layout.LOG_ODDS, failure] - features[layout.LOG_ODDS, i]
        errors[i] = (outcome.ran[i] > outcome.failed[i]) / (1.0 + compute_exp(margin))
    for index in range(layout.CHANGE_FEATURE_COUNT):
        values, gradient = features[layout.LOG_SHARE + index], 0.0
        for i in iterate_rows(n):
            gradient = add_serially(gradient, errors[i] * (values[failure] - values[i]))
        state.shared[layout.CHANGE_WEIGHT_OFFSET + index] += step * gradient


def record_edits(state: PolicyState, build: Build) -> None:
    """Count the changes to each test's own file. A change to many files counts less for each."""
    per_test, edited_count = state.per_test, 0.0
    for i in iterate_rows(len(build.tests)):
        edited_count = add_serially(edited_count, build.context[i, OWN_FILE_CHANGED])
    scale = 1.0 / np.sqrt(max(edited_count, 1.0))
    for i in iterate_rows(len(build.tests)):
        test, edit = build.tests[i], build.context[i, OWN_FILE_CHANGED] * scale
        per_test[test, layout.RECENT_EDITS] = apply_decay(per_test[test, layout.RECENT_EDITS], EDIT_DECAY) + edit
        per_test[test, layout.TOTAL_EDITS] += edit
