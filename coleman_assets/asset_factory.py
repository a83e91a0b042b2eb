"""Turns a `StoredAsset` into one op that computes the selected partitions and evaluates their checks."""

import threading
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import dagster as dg

from coleman_assets.resources import Store
from coleman_assets.sandbox_pool import SANDBOX_POOL, get_thread_count
from coleman_assets.stored_asset import UNPARTITIONED, Step, StoreCheck, StoredAsset, StoredResult
from coleman_assets.sync.entry_states import acquire_sync_lock
from coleman_assets.sync.events import build_evaluation, build_materialization, build_version_tags, load_latest_records
from coleman_assets.sync.store_sync import StoreSync, find_shown_result
from coleman_core.artifact_kinds import list_store_entries
from coleman_core.concurrency import run_in_thread_pool
from coleman_core.errors import ColemanError
from coleman_core.store.workspace import Workspace

_MAX_REPORTED_ERRORS = 5
_FLUSH_INTERVAL_SECONDS = 15

type _Event = dg.MaterializeResult[None] | dg.AssetCheckResult | dg.AssetCheckEvaluation | dg.Output[None]


def build_asset_definition(asset: StoredAsset) -> dg.AssetsDefinition | dg.AssetSpec:
    if asset.prepare_step is None:
        return asset.spec
    # Partitioned checks are a preview feature. pyproject.toml bounds Dagster to the release line that is tested.
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        check_specs = [_build_check_spec(asset, check) for check in asset.checks]

    @dg.multi_asset(
        name=asset.key.to_python_identifier(),
        specs=[asset.spec.replace_attributes(skippable=True)],
        check_specs=check_specs,
        can_subset=True,
        config_schema=asset.config_schema,
        backfill_policy=asset.backfill_policy,
        pool=SANDBOX_POOL if asset.uses_sandbox else None,
    )
    def execute_step(context: dg.AssetExecutionContext, store: Store):  # type: ignore[no-untyped-def]
        with store.open_workspace() as workspace:
            yield from _execute_step(context, workspace, asset)

    return execute_step


def _build_check_spec(asset: StoredAsset, check: StoreCheck) -> dg.AssetCheckSpec:
    return dg.AssetCheckSpec(
        check.name,
        asset=asset.key,
        description=check.description,
        blocking=check.blocking,
        partitions_def=asset.spec.partitions_def,
    )


def _execute_step(context: dg.AssetExecutionContext, workspace: Workspace, asset: StoredAsset) -> Iterator[_Event]:
    keys = _get_partition_keys(context, workspace, asset)
    errors: dict[str, ColemanError] = {}
    if asset.key in context.selected_asset_keys:
        step = Step(workspace, context.instance, context.op_execution_context.op_config or {})
        assert asset.prepare_step
        compute = asset.prepare_step(step)
        if _targets_range(context, asset):
            _materialize_range(context, step, asset, keys, compute, errors)
        else:
            try:
                yield _build_result(step, asset, keys[0], compute(keys[0]))
            except ColemanError as error:
                errors[keys[0]] = error
    yield from _evaluate_checks(context, workspace, asset, keys, errors)
    if errors:
        messages = list(dict.fromkeys(map(str, errors.values())))
        prefix = f"{len(errors)} of {len(keys)} partitions failed. " if len(keys) > 1 else ""
        raise ColemanError(prefix + "\n".join(messages[:_MAX_REPORTED_ERRORS]))


def _targets_range(context: dg.AssetExecutionContext, asset: StoredAsset) -> bool:
    return asset.spec.partitions_def is not None and not context.has_partition_key


def _get_partition_keys(context: dg.AssetExecutionContext, workspace: Workspace, asset: StoredAsset) -> list[str]:
    if asset.spec.partitions_def is None:
        return [UNPARTITIONED]
    if context.has_partition_key or context.has_partition_key_range:
        return list(map(str, context.partition_keys))
    if asset.key in context.selected_asset_keys:
        raise ColemanError(f"{asset.key.to_user_string()} is partitioned. Choose a partition.")
    # The checks' "Execute all" button sends no partition.
    entries = (entry for entry in list_store_entries(workspace) if entry.directory == asset.directory)
    return sorted({key for entry in entries for key in asset.list_partitions(workspace, entry.name)})


def _build_result(step: Step, asset: StoredAsset, key: str, result: StoredResult) -> dg.MaterializeResult[None]:
    with acquire_sync_lock(step.instance):
        StoreSync(step.workspace, step.instance).report_tracked_input(asset, key)
    return dg.MaterializeResult(
        asset_key=asset.key,
        metadata=result.build_metadata(),
        data_version=dg.DataVersion(result.data_version),
        tags=build_version_tags(step.instance, asset, key, result),
    )


def _materialize_range(
    context: dg.AssetExecutionContext,
    step: Step,
    asset: StoredAsset,
    keys: list[str],
    compute: Callable[[str], StoredResult],
    errors: dict[str, ColemanError],
) -> None:
    """Log an event per partition, because one output would give them all the same data version.

    The events are logged in batches. A backfill starts a downstream run for whatever is new at each of its ticks.
    """
    pending_events: list[dg.AssetMaterialization] = []
    lock, last_flush_time = threading.Lock(), time.monotonic()

    def flush_events(min_interval_seconds: float) -> None:
        nonlocal last_flush_time
        with lock:
            if time.monotonic() - last_flush_time >= min_interval_seconds:
                while pending_events:
                    context.log_event(pending_events.pop(0))
                last_flush_time = time.monotonic()

    def materialize_partition(key: str) -> None:
        try:
            pending_events.append(build_materialization(step.instance, asset, key, compute(key)))
        except ColemanError as error:
            errors[key] = error
            context.log.error(f"{key}: {error}")
        flush_events(_FLUSH_INTERVAL_SECONDS)

    thread_count = get_thread_count(step.instance) if asset.uses_sandbox else 1
    try:
        run_in_thread_pool([partial(materialize_partition, key) for key in keys], thread_count, step.cancelled)
    finally:
        flush_events(0)


def _evaluate_checks(
    context: dg.AssetExecutionContext,
    workspace: Workspace,
    asset: StoredAsset,
    keys: list[str],
    errors: dict[str, ColemanError],
) -> Iterator[_Event]:
    checks = [
        check for check in asset.checks if dg.AssetCheckKey(asset.key, check.name) in context.selected_asset_check_keys
    ]
    records = load_latest_records(context.instance, asset, keys)
    for key in keys if checks else ():
        result = find_shown_result(workspace, asset, key, records.get(key))
        for check in checks:
            try:
                outcome = check.evaluate(workspace, key, result)
            except ColemanError as error:
                if result:  # Otherwise the partition has nothing to check yet.
                    errors.setdefault(key, error)
                continue
            if outcome.passed and result is None and key not in records:  # Nothing is stored, so nothing has passed.
                continue
            if _targets_range(context, asset):
                yield build_evaluation(asset, check, key, outcome, records, blocking=check.blocking)
            else:
                yield dg.AssetCheckResult(
                    asset_key=asset.key, check_name=check.name, severity=check.severity, **outcome._asdict()
                )
    for check in checks if _targets_range(context, asset) else ():  # Otherwise Dagster logs that an output is missing.
        yield dg.Output(
            None, context.assets_def.get_output_name_for_asset_check_key(dg.AssetCheckKey(asset.key, check.name))
        )
