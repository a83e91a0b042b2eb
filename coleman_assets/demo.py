"""Materializes the whole graph in this process, on the sample cell and a generated history."""

import os

import dagster as dg

from coleman_assets.deployment.instance import activate_instance
from coleman_assets.deployment.run_processes import build_process_tags
from coleman_core import progress
from coleman_core.errors import ColemanError
from coleman_core.evidence.cells import add_cells
from coleman_core.evidence.planner import freeze_plan
from coleman_core.evidence.recipe import ROLES
from coleman_core.evidence.repository import list_trial_ids
from coleman_core.history.repository import list_history_names
from coleman_core.history.synthetic import declare_synthetic_history
from coleman_core.store.workspace import Workspace

CELL, TRIAL, HISTORY = "sample", "demo", "demo-generated"

_QUIET_RUN_CONFIG = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def materialize_demo(workspace: Workspace, *, audit: bool) -> int:
    """Return the number of checks that passed. A check that fails raises `ColemanError`."""
    activate_instance(workspace)
    add_cells(workspace, [CELL])
    if TRIAL not in list_trial_ids(workspace):
        freeze_plan(workspace, TRIAL, [CELL])  # Otherwise the plan would include every cell of the workspace.
    if HISTORY not in list_history_names(workspace):
        declare_synthetic_history(workspace, HISTORY)
    # These list the workspace's cells when they load.
    from coleman_assets import partitions
    from coleman_assets.definitions import defs

    steps = [
        ("source_cache", CELL),
        ("trial_plan", TRIAL),
        *(("role_capture", partitions.format_role_key(TRIAL, CELL, role)) for role in ROLES),
        ("controlled_dataset", partitions.format_cell_key(TRIAL, CELL)),
        ("matrix_index", TRIAL),
        ("+key:native_parquet or key:native_parquet+", HISTORY),
        *([("validator_audit", None)] if audit else []),
    ]
    with dg.DagsterInstance.get() as instance:
        instance.add_dynamic_partitions(str(partitions.TRIALS.name), [TRIAL])
        instance.add_dynamic_partitions(str(partitions.HISTORIES.name), [HISTORY])
        return sum(_materialize_selection(defs, instance, selection, key) for selection, key in steps)


def _materialize_selection(defs: dg.Definitions, instance: dg.DagsterInstance, selection: str, key: str | None) -> int:
    asset_keys = sorted(dg.AssetSelection.from_string(selection).resolve(defs.resolve_asset_graph()))
    names = ", ".join(asset_key.to_user_string() for asset_key in asset_keys)
    progress.report_message(f"Materializing {names}" + (f" [{key}]" if key else ""))
    result = defs.resolve_implicit_global_asset_job_def().execute_in_process(
        _QUIET_RUN_CONFIG,
        instance,
        partition_key=key,
        asset_selection=asset_keys,
        raise_on_error=False,
        tags=build_process_tags(os.getpid()),
    )
    evaluations = result.get_asset_check_evaluations()
    for evaluation in evaluations:
        if not evaluation.passed:
            raise ColemanError(f"The check {evaluation.check_name} failed. {evaluation.description}")
    for event in result.get_step_failure_events():
        error = event.step_failure_data.error
        assert error
        raise ColemanError(f"{event.step_key} failed: {(error.cause or error).message.split('.Failure: ')[-1].strip()}")
    return len(evaluations)
