"""source_cache → pinned_cells → trial_plan → role_capture → controlled_dataset → matrix_index."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import dagster as dg

from coleman_assets import partitions
from coleman_assets.assets import evidence_results as results
from coleman_assets.checks import build_validation_check
from coleman_assets.deployment.instance import is_cluster_instance
from coleman_assets.metadata import build_schema_metadata
from coleman_assets.sandbox_pool import acquire_sandbox_slot, get_thread_count
from coleman_assets.stored_asset import CheckOutcome, Step, StoreCheck, StoredAsset, StoredResult
from coleman_core.evidence import validation
from coleman_core.evidence.captures import read_collected_context
from coleman_core.evidence.collector import Collector, build_dataset
from coleman_core.evidence.index import publish_index
from coleman_core.evidence.planner import freeze_plan
from coleman_core.evidence.recipe import ROLES
from coleman_core.evidence.repository import CaptureKey, is_trial_complete
from coleman_core.evidence.schemas import MATRIX_COLUMNS, OBSERVATION_COLUMNS
from coleman_core.evidence.source_pinning import acquire_sources
from coleman_core.store.workspace import Workspace

# "Materialize all" offers the partitions of a group's first asset, and can add one without an error only if that asset
# has a single dimension. So the evidence starts with `trial_plan`, and the sources have their own group.
_SOURCES_GROUP, _EVIDENCE_GROUP = "fault_sources", "fault_evidence"
# Starting a run costs more than most partitions do. A cluster needs a run per partition, to use all its workers.
_BACKFILL_POLICY = None if is_cluster_instance() else dg.BackfillPolicy.multi_run(max_partitions_per_run=2000)


def _create_collector(step: Step) -> Collector:
    return Collector(
        step.workspace, acquire_slot=partial(acquire_sandbox_slot, step.instance), cancelled=step.cancelled
    )


def _prepare_sources_step(step: Step) -> Callable[[str], StoredResult]:
    return lambda cell: results.build_sources_result(step.workspace, acquire_sources(step.workspace, cell))


def _prepare_plan_step(step: Step) -> Callable[[str], StoredResult]:
    return lambda trial: results.list_plan_results(step.workspace, freeze_plan(step.workspace, trial).trial)[-1]


def _prepare_capture_step(step: Step) -> Callable[[str], StoredResult]:
    workspace, plan_lock = step.workspace, threading.Lock()
    serial_collector = _create_collector(step)
    parallel_collector = replace(serial_collector, parallel_roles=get_thread_count(step.instance))

    def capture_partition(key: str) -> StoredResult:
        trial, cell, role = partitions.parse_role_key(key)
        with plan_lock:  # If the plan is not frozen yet, one thread pins the sources.
            plan = freeze_plan(workspace, trial)
        if cell in plan.cells and not plan.imported:
            context = read_collected_context(workspace, trial, cell)
            collector = serial_collector if context.runtime.sandbox == "process" else parallel_collector
            collector.capture_role(CaptureKey(trial, cell, role), context)
        return results.list_capture_results(workspace, key)[-1]

    return capture_partition


def _prepare_dataset_step(step: Step) -> Callable[[str], StoredResult]:
    collector = _create_collector(step)

    def build_partition(key: str) -> StoredResult:
        trial, cell = partitions.parse_cell_key(key)
        if cell in results.load_plan(step.workspace, trial).cells:
            build_dataset(step.workspace, trial, cell, collector)
        return results.list_dataset_results(step.workspace, key)[-1]

    return build_partition


def _prepare_index_step(step: Step) -> Callable[[str], StoredResult]:
    return lambda trial: results.build_index_result(step.workspace, publish_index(step.workspace, trial))


def _list_cell_partitions(workspace: Workspace, trial: str) -> list[str]:
    return [partitions.format_cell_key(trial, cell) for cell in partitions.CELL_KEYS.all]


def _list_role_partitions(workspace: Workspace, trial: str) -> list[str]:
    return [partitions.format_role_key(trial, cell, role) for cell in partitions.CELL_KEYS.all for role in ROLES]


def _evaluate_completeness(workspace: Workspace, trial: str, result: StoredResult | None) -> CheckOutcome:
    if is_trial_complete(workspace, trial):
        return CheckOutcome(passed=True)
    return CheckOutcome(
        False, f"Trial `{trial}` is incomplete. `coleman faults show {trial}` lists each role's status."
    )


SOURCE_CACHE = StoredAsset(
    dg.AssetSpec(
        "source_cache",
        description="A cell's buggy and fixed sources, tests and dependencies, each checked against its pin.",
        group_name=_SOURCES_GROUP,
        partitions_def=partitions.CELLS,
    ),
    directory="sources",
    list_results=results.list_sources_results,
    prepare_step=_prepare_sources_step,
    checks=[
        build_validation_check(
            "source_pins",
            "Every cached source still has its pinned digest.",
            validation.validate_sources,
            blocking=True,
        )
    ],
    backfill_policy=_BACKFILL_POLICY,
)

# A plan acquires missing sources itself. If it depended on `source_cache` directly, the UI would warn of a failure
# until that had been materialized. It never warns of an asset that has no step.
PINNED_CELLS = StoredAsset(
    dg.AssetSpec(
        "pinned_cells",
        description="The cells whose sources are pinned in the cache. A new trial's plan pins the others.",
        deps=[SOURCE_CACHE.key],
        group_name=_SOURCES_GROUP,
        partitions_def=partitions.CELLS,
    ),
    directory="sources",
    list_results=results.list_sources_results,
)

TRIAL_PLAN = StoredAsset(
    dg.AssetSpec(
        "trial_plan",
        description="A trial's cells, pins and runtimes, frozen from the workspace. Add a partition to start one.",
        deps=[dg.AssetDep(PINNED_CELLS.key, partition_mapping=dg.AllPartitionMapping())],
        group_name=_EVIDENCE_GROUP,
        partitions_def=partitions.TRIALS,
    ),
    directory="trials",
    list_results=results.list_plan_results,
    prepare_step=_prepare_plan_step,
)

ROLE_CAPTURE = StoredAsset(
    dg.AssetSpec(
        "role_capture",
        description="One revision run against the tests in a sandbox, once per trial. To run it again, add a trial.",
        deps=[dg.AssetDep(TRIAL_PLAN.key, partition_mapping=partitions.SAME_TRIAL)],
        group_name=_EVIDENCE_GROUP,
        partitions_def=partitions.ROLES_BY_TRIAL,
    ),
    directory="trials",
    list_results=results.list_capture_results,
    list_partitions=_list_role_partitions,
    prepare_step=_prepare_capture_step,
    checks=[
        build_validation_check(
            "packets",
            "The packet is unchanged, belongs to this role and trial, and gives the recorded status.",
            lambda workspace, key: validation.validate_capture(workspace, *partitions.parse_role_key(key)),
            blocking=True,
        )
    ],
    backfill_policy=_BACKFILL_POLICY,
    uses_sandbox=True,
)

CONTROLLED_DATASET = StoredAsset(
    dg.AssetSpec(
        "controlled_dataset",
        description="A cell's observations in one trial, and each test's buggy and fixed outcome as a pair.",
        deps=[dg.AssetDep(ROLE_CAPTURE.key, partition_mapping=partitions.BOTH_ROLES)],
        group_name=_EVIDENCE_GROUP,
        kinds={"parquet"},
        metadata=build_schema_metadata(OBSERVATION_COLUMNS),
        partitions_def=partitions.CELLS_BY_TRIAL,
    ),
    directory="trials",
    list_results=results.list_dataset_results,
    list_partitions=_list_cell_partitions,
    prepare_step=_prepare_dataset_step,
    checks=[
        build_validation_check(
            "datasets",
            "Observations, pairs and counts equal those that the packets give when they are read again.",
            lambda workspace, key: validation.validate_dataset(workspace, *partitions.parse_cell_key(key)),
        )
    ],
    backfill_policy=_BACKFILL_POLICY,
    uses_sandbox=True,  # A recipe may ask for its triggers to be run alone.
)

MATRIX_INDEX = StoredAsset(
    dg.AssetSpec(
        "matrix_index",
        description="A trial's validated datasets, with digests and counts. Complete if every role was collected.",
        deps=[dg.AssetDep(CONTROLLED_DATASET.key, partition_mapping=partitions.SAME_TRIAL)],
        group_name=_EVIDENCE_GROUP,
        metadata=build_schema_metadata(MATRIX_COLUMNS),
        partitions_def=partitions.TRIALS,
    ),
    directory="trials",
    list_results=results.list_index_results,
    prepare_step=_prepare_index_step,
    checks=[
        build_validation_check(
            "index",
            "The index and `complete.json` follow from the plan, the captures and the datasets.",
            validation.validate_trial,
        ),
        StoreCheck(
            "every_role_collected",
            "Warns of a trial with a role that has not run, was interrupted, timed out, crashed or did not compile.",
            _evaluate_completeness,
            dg.AssetCheckSeverity.WARN,
        ),
    ],
)
