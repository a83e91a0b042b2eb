"""This project's policy: the expected share of a build's failures per unit of cost, highest first.

docs/adaptive.md describes the method.
"""

from coleman_core.policies.adaptive import layout
from coleman_core.policies.adaptive.budget import apply_overrun_penalties, pack_budget, record_exclusions
from coleman_core.policies.adaptive.change_model import (
    compute_change_scores,
    estimate_log_odds,
    has_changes,
    record_edits,
    update_change_weights,
)
from coleman_core.policies.adaptive.costs import estimate_costs, record_durations
from coleman_core.policies.adaptive.history_model import (
    estimate_failure_shares,
    record_verdicts,
    update_history_weights,
)
from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.interface import Build, Outcome, Parameter, Policy, PolicyState, StateShape
from coleman_core.policies.row_loops import add_serially, iterate_rows


def score(state: PolicyState, build: Build, scores: FloatArray) -> None:
    budget_share = estimate_costs(state, build)
    estimate_failure_shares(state, build)
    if has_changes(build):
        estimate_log_odds(state, build)
        compute_change_scores(state, scores, budget_share)
    else:
        overhead = state.parameters[layout.OVERHEAD] / len(scores)
        for i in iterate_rows(len(scores)):
            scores[i] = state.scratch[layout.FAILURE_SHARE, i] / (state.scratch[layout.COST, i] + overhead)
    apply_overrun_penalties(state, build, scores)
    if budget_share < 1.0:
        pack_budget(state, build, scores, budget_share)


def learn(state: PolicyState, build: Build, outcome: Outcome) -> None:
    run_count = _count_runs(outcome)
    if outcome.failure_count or run_count < len(build.tests):
        budget_share = estimate_costs(state, build)
        if outcome.failure_count:
            estimate_failure_shares(state, build)
            update_history_weights(state, outcome)
            if has_changes(build):
                estimate_log_odds(state, build)
                update_change_weights(state, outcome)
        if run_count < len(build.tests):
            record_exclusions(state, build, outcome, run_count, budget_share)
    if has_changes(build):
        record_edits(state, build)
    if run_count:
        record_verdicts(state, build, outcome)
        record_durations(state, build, outcome, run_count)


def _count_runs(outcome: Outcome) -> int:
    count = 0
    for i in iterate_rows(len(outcome.ran)):
        count = add_serially(count, outcome.ran[i])
    return count


POLICY = Policy(
    summary="expected share of the build's failures over cost, from its history and its changed files, learned online",
    source="this project (docs/adaptive.md)",
    score=score,
    learn=learn,
    state_shape=StateShape(
        per_test=layout.PER_TEST_COLUMN_COUNT, shared=layout.SHARED_LENGTH, scratch=layout.SCRATCH_ROW_COUNT
    ),
    parameters=(
        Parameter("overhead", 1.0, "added to each test's cost, in mean durations: more favours NAPFD", low=1e-6),
        Parameter("confidence", 0.5, "how many failing builds the features' prior weights count for", low=1e-6),
        Parameter("rotation", 0.25, "how fast a test that the budget excluded gains priority", high=4),
    ),
    version=2,
    uses_changes=True,
    uses_row_loops=True,
)
