"""How `adaptive` fills a budget, and what it records of the tests that the budget excluded."""

from coleman_core.policies.adaptive import layout
from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.interface import Build, Outcome, PolicyState
from coleman_core.policies.portable_math import compute_exp, compute_log, draw_uniform
from coleman_core.policies.row_loops import filter_rows_serially, iterate_rows, rank_rows

OVERRUN_EXPONENT, OVERRUN_DECAY_RATE = 4.0, 0.2  # exponents: per overrun, and per build since


def apply_overrun_penalties(state: PolicyState, build: Build, scores: FloatArray) -> None:
    for row in iterate_rows(len(scores)):
        for i in filter_rows_serially(row, state.per_test[build.tests[row], layout.OVERRUN_PENALTY] > 0.0):
            scores[i] *= compute_exp(
                -OVERRUN_EXPONENT * _compute_overrun_penalty(state.per_test[build.tests[i]], build)
            )


def record_exclusions(state: PolicyState, build: Build, outcome: Outcome, run_count: int, budget_share: float) -> None:
    if not state.shared[layout.AGING_TABLE_OFFSET + 1]:
        for count in range(layout.AGING_TABLE_LENGTH):
            state.shared[layout.AGING_TABLE_OFFSET + count] = _compute_aging_factor(state, count)
    used_share = 0.0
    for i in range(len(build.tests)):
        used_share += state.scratch[layout.COST, i] * outcome.ran[i]
    for i in range(len(build.tests)):
        test = state.per_test[build.tests[i]]
        if outcome.ranks[i] == run_count:
            # It overran the budget, so its duration is unobserved. Without a penalty it would block every later build.
            unused_share = max(1.0 - used_share / budget_share, 0.0)
            test[layout.OVERRUN_PENALTY] = (
                _compute_overrun_penalty(test, build) + unused_share * unused_share * unused_share
            )
            test[layout.LAST_OVERRUN_BUILD], test[layout.SKIPPED_COUNT] = build.learned_count + 1.0, 0.0
        elif not outcome.ran[i]:
            test[layout.SKIPPED_COUNT] += 1.0


def _compute_overrun_penalty(test: FloatArray, build: Build) -> float:
    return float(
        test[layout.OVERRUN_PENALTY]
        * compute_exp(OVERRUN_DECAY_RATE * (test[layout.LAST_OVERRUN_BUILD] - build.learned_count))
    )


def pack_budget(state: PolicyState, build: Build, scores: FloatArray, budget_share: float) -> None:
    """Fill the budget greedily, favouring skipped tests, and move the rest to the end in the same order."""
    n, priorities, ranks = len(scores), state.scratch[layout.PRIORITY], state.scratch[layout.RANK]
    for i in range(n):
        factor = _get_aging_factor(state, state.per_test[build.tests[i], layout.SKIPPED_COUNT])
        priorities[i] = scores[i] * factor * (1.0 + 1e-9 * draw_uniform(build.random_keys[i], 0))
    rank_rows(priorities[:n], build.random_keys, ranks, state.ranking_scratch)
    rows_by_rank = priorities
    for i in range(n):
        rows_by_rank[int(ranks[i])] = i
    for rank in range(n):
        i = int(rows_by_rank[rank])
        if state.scratch[layout.COST, i] <= budget_share * (1.0 + 1e-9):
            budget_share -= state.scratch[layout.COST, i]
        else:
            scores[i] = -1.0 / scores[i]


def _get_aging_factor(state: PolicyState, skipped_count: float) -> float:
    if skipped_count < layout.AGING_TABLE_LENGTH:
        # The table is zeros until a test has been skipped.
        return max(float(state.shared[layout.AGING_TABLE_OFFSET + int(skipped_count)]), 1.0)
    return _compute_aging_factor(state, skipped_count)


def _compute_aging_factor(state: PolicyState, skipped_count: float) -> float:
    return float(compute_exp(state.parameters[layout.ROTATION] * compute_log(1.0 + skipped_count)))
