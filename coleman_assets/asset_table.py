"""Every asset, upstream first."""

import dagster as dg

from coleman_assets.assets import audit, evidence, fault_comparison, history, replay, report
from coleman_assets.partitions import CELL_KEYS
from coleman_assets.sync.store_sync import ReportMaterialization, StoreSync
from coleman_core.store.workspace import Workspace

STORED_ASSETS = (
    evidence.SOURCE_CACHE,
    evidence.PINNED_CELLS,
    evidence.TRIAL_PLAN,
    evidence.ROLE_CAPTURE,
    evidence.CONTROLLED_DATASET,
    evidence.MATRIX_INDEX,
    fault_comparison.TEST_COVERAGE,
    fault_comparison.FAULT_REPORT,
    history.HISTORY_SOURCE_CACHE,
    history.ANALYTICAL_PARQUET,
    history.NATIVE_PARQUET,
    *replay.POLICY_RESULTS,
    replay.GRID_RESULTS,
    report.COMPARISON_REPORT,
    audit.VALIDATOR_AUDIT,
)


def create_store_sync(
    workspace: Workspace, instance: dg.DagsterInstance, log_event: ReportMaterialization | None = None
) -> StoreSync:
    return StoreSync(workspace, instance, STORED_ASSETS, CELL_KEYS.all, log_event)
