"""What results and reports share: a check that shows staleness on the graph, and the condition that refreshes them.

Dagster marks a stale partition on the asset's own page, but never marks a partitioned asset on the graph.
"""

from collections.abc import Callable, Mapping

import dagster as dg

from coleman_assets.stored_asset import CheckOutcome, StoreCheck, StoredResult
from coleman_core.history.repository import read_latest_version
from coleman_core.store.workspace import Workspace

_CHECK_NAME = "up_to_date"


def build_staleness_check(load_inputs: Callable[[StoredResult], Mapping[str, str]]) -> StoreCheck:
    """`load_inputs` returns the identity of each history version that a result was computed from, by name."""

    def evaluate_check(workspace: Workspace, key: str, result: StoredResult | None) -> CheckOutcome:
        inputs = load_inputs(result) if result else {}
        histories = (read_latest_version(workspace, name) for name in inputs)
        changes = [
            f"`{history.name}` is now at version {history.manifest.version}."
            for history in histories
            if history.identity != inputs[history.name]
        ]
        description = f"Stale: {' '.join(changes)} Materialize this partition again." if changes else None
        return CheckOutcome(passed=not changes, description=description)

    description = "The result was computed from the latest version of its history."
    return StoreCheck(_CHECK_NAME, description, evaluate_check, dg.AssetCheckSeverity.WARN, follows_input=True)


def build_refresh_condition(asset_name: str) -> dg.AutomationCondition[dg.AssetKey]:
    """Only a partition that exists can be stale, so nothing is computed that the user never asked for."""
    check = dg.AssetSelection.checks(dg.AssetCheckKey(dg.AssetKey(asset_name), _CHECK_NAME))
    condition = dg.AutomationCondition
    is_stale = condition.any_checks_match(condition.check_failed()).allow(check)
    is_fresh = condition.any_checks_match(condition.check_passed()).allow(check)
    # A refresh that fails is not repeated until the next append.
    was_attempted = condition.newly_requested().since(is_fresh | condition.any_deps_updated())
    return (is_stale & ~condition.in_progress() & ~was_attempted).with_label("stale after an append")
