"""Scores the cells, and selects the techniques and cells that a report compares. Every technique has every cell."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from coleman_core import progress
from coleman_core.evidence.changed_lines import ChangedLines
from coleman_core.fault_comparison.inputs import iter_suites
from coleman_core.fault_comparison.repository import FaultComparisonKey, StoredOrders
from coleman_core.fault_comparison.scoring import CellResult, score_suite
from coleman_core.fault_comparison.suites import Suite
from coleman_core.fault_comparison.techniques import ORIGINAL, RANDOM, TECHNIQUES
from coleman_core.store.workspace import Workspace


@dataclass(frozen=True)
class Selection:
    results: list[CellResult]
    techniques: list[str]
    # The reason for each cell that has no scores.
    left_out: dict[str, str]
    metric: str

    @property
    def scored_results(self) -> list[CellResult]:
        return [result for result in self.results if result.cell not in self.left_out]

    def format_left_out_counts(self) -> str:
        return ", ".join(f"{count:,} with {reason}" for reason, count in Counter(self.left_out.values()).most_common())


def select_scores(
    workspace: Workspace,
    key: FaultComparisonKey,
    orders: StoredOrders,
    get_changes: Callable[[Suite], ChangedLines | None],
) -> Selection:
    """A cell that lacks the input of a named technique is left out. So is a default technique that some cell lacks."""
    user_names = [each.name for each in key.user_techniques]
    candidates = [name for name in TECHNIQUES if not key.techniques or name in (ORIGINAL, RANDOM, *key.techniques)]
    needs_changes, results = any(TECHNIQUES[name].sees_fix for name in candidates), []
    with progress.track_task("Scoring", len({each.cell for each in key.inputs})) as advance:
        for cell, suite in iter_suites(workspace, key.inputs):
            changes = get_changes(suite) if suite and suite.triggers and needs_changes else None
            user_orders = {name: orders.orders.get(name, {}).get(cell) for name in user_names}
            results.append(score_suite(suite, candidates, changes, user_orders) if suite else CellResult(cell))
            advance(1)
    reasons = {result.cell: _explain_exclusion(result, [*key.techniques, *user_names]) for result in results}
    scored = [result for result in results if not reasons[result.cell]]
    techniques = [name for name in (*candidates, *user_names) if all(name in result.scores for result in scored)]
    has_durations = all(result.scores[ORIGINAL].apfdc is not None for result in scored)
    metric = key.metric or ("apfdc" if has_durations else "apfd")
    if metric == "apfdc":
        reasons |= {result.cell: "a missing duration" for result in scored if result.scores[ORIGINAL].apfdc is None}
    return Selection(results, techniques, {cell: reason for cell, reason in reasons.items() if reason}, metric)


def _explain_exclusion(result: CellResult, required_techniques: list[str]) -> str | None:
    if result.fault is None:
        return "an incomplete role"
    if not result.trigger_count:
        return "only flaky triggers" if result.flaky_trigger_count else "no trigger"
    return next(
        (f"no {result.missing_inputs[name]}" for name in required_techniques if name not in result.scores), None
    )
