"""A test's expected share of a build's failures, from earlier outcomes alone.

The share is a mixture of features, each of which is a distribution over the build's tests. The mixture weights are
learned online from the observed failures.
"""

from typing import Any

import numpy as np

from coleman_core.policies.adaptive import layout
from coleman_core.policies.interface import Build, Outcome, PolicyState
from coleman_core.policies.row_loops import add_serially, filter_rows, filter_rows_serially, iterate_rows

PRIOR_WEIGHTS = np.array([2.0, 1.0, 1.0, 0.3, 1.0, 1.0, 0.4, 1.0])
# Decay factors: the first two apply per run of the test, the last two per failing build.
RECENT_DECAY, SAME_NAME_DECAY, LONG_TERM_DECAY, WEIGHT_DECAY = 0.6, 0.93, 0.99, 0.98


def estimate_failure_shares(state: PolicyState, build: Build) -> None:
    """Fill the feature rows other than DURATION_SHARE, and FAILURE_SHARE with the weighted sum of all of them."""
    n, features, per_test = len(build.tests), state.scratch, state.per_test
    for i in iterate_rows(n):
        test = build.tests[i]
        idle_builds = build.learned_count - per_test[test, layout.LAST_RUN_BUILD]
        features[layout.LAST_FAILED, i] = per_test[test, layout.LAST_FAILED]
        features[layout.RECENT_FAILURES, i] = per_test[test, layout.RECENT_FAILURES]
        features[layout.SAME_NAME_FAILURES, i] = per_test[state.first_occurrences[test], layout.SAME_NAME_FAILURES]
        features[layout.LONG_TERM_FAILURE_RATE, i] = per_test[test, layout.LONG_TERM_FAILURE_RATE]
        features[layout.NOVELTY, i] = 1.0 / np.sqrt(1.0 + per_test[test, layout.RUN_COUNT])
        features[layout.STALENESS, i] = idle_builds / (idle_builds + 1.0) / n
        features[layout.BIAS, i], features[layout.FAILURE_SHARE, i] = 1.0 / n, 0.0
    for feature in range(layout.HISTORY_FEATURE_COUNT):
        total = 1.0  # Normalize the counts. Starting at 1 shrinks a feature that has few observations.
        if feature < layout.STALENESS:
            for i in iterate_rows(n):
                total = add_serially(total, features[feature, i])
        scale, weight = 1.0 / total, _compute_weight(state, feature)
        for i in iterate_rows(n):
            features[feature, i] *= scale
            features[layout.FAILURE_SHARE, i] += weight * features[feature, i]


def _compute_weight(state: PolicyState, feature: int) -> float:
    confidence, sums = state.parameters[layout.CONFIDENCE], state.shared
    return float(
        PRIOR_WEIGHTS[feature]
        * (confidence + sums[layout.RESPONSIBILITY_OFFSET + feature])
        / (confidence + sums[layout.EXPOSURE_OFFSET + feature])
    )


def update_history_weights(state: PolicyState, outcome: Outcome) -> None:
    """Take one step of online EM: compare the failures that a feature explains with its prior expectation."""
    n, features, sums, total_share = len(outcome.ran), state.scratch, state.shared, 0.0
    for i in iterate_rows(n):
        total_share = add_serially(total_share, features[layout.FAILURE_SHARE, i] * outcome.ran[i])
    for feature in range(layout.HISTORY_FEATURE_COUNT):
        explained, exposure = 0.0, 0.0
        for i in iterate_rows(n):
            value = features[feature, i]
            explained = add_serially(explained, value / features[layout.FAILURE_SHARE, i] * outcome.failed[i])
            exposure = add_serially(exposure, value * outcome.ran[i])
        # Every failing build counts once, as it does in the metrics, however many tests failed.
        responsibility = _compute_weight(state, feature) * explained / outcome.failure_count
        exposure = PRIOR_WEIGHTS[feature] * exposure / total_share
        sums[layout.RESPONSIBILITY_OFFSET + feature] = (
            WEIGHT_DECAY * sums[layout.RESPONSIBILITY_OFFSET + feature] + responsibility
        )
        sums[layout.EXPOSURE_OFFSET + feature] = WEIGHT_DECAY * sums[layout.EXPOSURE_OFFSET + feature] + exposure


def record_verdicts(state: PolicyState, build: Build, outcome: Outcome) -> None:
    n, per_test = len(build.tests), state.per_test
    for row in iterate_rows(n):
        for i in filter_rows(row, outcome.ran[row]):
            test, failed = build.tests[i], outcome.failed[i]
            recent_failures = per_test[test, layout.RECENT_FAILURES]
            if outcome.failure_count:
                # A new, isolated failure is the most predictive. Repeated and simultaneous failures are discounted.
                streak = 1.0 + recent_failures
                rate = apply_decay(per_test[test, layout.LONG_TERM_FAILURE_RATE], LONG_TERM_DECAY)
                per_test[test, layout.LONG_TERM_FAILURE_RATE] = rate + failed / (
                    outcome.failure_count * streak * streak
                )
            per_test[test, layout.LAST_FAILED] = failed
            per_test[test, layout.RECENT_FAILURES] = apply_decay(recent_failures, RECENT_DECAY) + failed
        # A name's occurrences all update the row of the first, which precedes the others in the build.
        first_occurrence = state.first_occurrences[build.tests[row]]
        is_repeat = first_occurrence != build.tests[row]
        for i in filter_rows(row, outcome.ran[row] > is_repeat):
            _record_same_name_verdict(state, build.tests[i], outcome.failed[i])
        for i in filter_rows_serially(row, outcome.ran[row] & is_repeat):
            _record_same_name_verdict(state, state.first_occurrences[build.tests[i]], outcome.failed[i])


def _record_same_name_verdict(state: PolicyState, test: Any, failed: Any) -> None:
    count = apply_decay(state.per_test[test, layout.SAME_NAME_FAILURES], SAME_NAME_DECAY)
    state.per_test[test, layout.SAME_NAME_FAILURES] = count + failed


def apply_decay(count: Any, decay: float) -> Any:
    """Flush small values to zero, because arithmetic on subnormal numbers is slow."""
    return count * decay * (count > 1e-12)
