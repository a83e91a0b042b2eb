"""Builds Dagster's events from stored results, and reads back the latest ones."""

from collections.abc import Collection, Mapping
from itertools import batched

import dagster as dg
from dagster._core.definitions import data_version as tag_names
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData,
)
from dagster._core.storage.event_log import SqlEventLogStorage
from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable

from coleman_assets.stored_asset import UNPARTITIONED, CheckOutcome, StoreCheck, StoredAsset, StoredResult

_MAX_QUERY_SIZE = 500
# Dagster calls a partition stale if its input's version at this event ID differs from the input's latest version.
# The first event of the log precedes every version, and no pointer at all means "never stale".
_OUTDATED_INPUT_POINTER = "1"


def load_latest_records(
    instance: dg.DagsterInstance, asset: StoredAsset, keys: Collection[str]
) -> dict[str, dg.EventLogRecord]:
    """Return the latest materialization of each partition in `keys` that has one."""
    if asset.spec.partitions_def is None:
        return dict(zip([UNPARTITIONED], instance.fetch_materializations(asset.key, limit=1).records, strict=False))
    records: dict[str, dg.EventLogRecord] = {}
    for batch in batched(keys, _MAX_QUERY_SIZE, strict=False):
        event_type = dg.DagsterEventType.ASSET_MATERIALIZATION
        if ids := [*instance.get_latest_storage_id_by_partition(asset.key, event_type, set(batch)).values()]:
            page = instance.fetch_materializations(dg.AssetRecordsFilter(asset.key, storage_ids=ids), limit=len(ids))
            records |= {str(record.partition_key): record for record in page.records}
    return records


def get_data_version(record: dg.EventLogRecord | None) -> str | None:
    return (record.event_log_entry.tags or {}).get(tag_names.DATA_VERSION_TAG) if record else None


def build_version_tags(
    instance: dg.DagsterInstance, asset: StoredAsset, key: str, result: StoredResult
) -> dict[str, str]:
    """Describe the result's provenance as the store has it. Dagster would infer it from the order of events."""
    tags = {
        tag_names.DATA_VERSION_TAG: result.data_version,
        tag_names.DATA_VERSION_IS_USER_PROVIDED_TAG: "true",
        tag_names.CODE_VERSION_TAG: "coleman",
    }
    for dependency in asset.spec.deps:
        version, pointer = "frozen", tag_names.NULL_EVENT_POINTER
        if asset.tracked_input and asset.tracked_input.key == dependency.asset_key:
            record = load_latest_records(instance, asset.tracked_input, [key]).get(key)
            version = str(result.input_version)
            is_current = record and get_data_version(record) == version
            pointer = str(record.storage_id) if record and is_current else _OUTDATED_INPUT_POINTER
        tags[tag_names.get_input_data_version_tag(dependency.asset_key)] = version
        tags[tag_names.get_input_event_pointer_tag(dependency.asset_key)] = pointer
    return tags


def build_materialization(
    instance: dg.DagsterInstance, asset: StoredAsset, key: str, result: StoredResult
) -> dg.AssetMaterialization:
    tags = build_version_tags(instance, asset, key, result)
    return dg.AssetMaterialization(asset.key, metadata=result.build_metadata(), partition=key or None, tags=tags)


def build_evaluation(
    asset: StoredAsset,
    check: StoreCheck,
    key: str,
    outcome: CheckOutcome,
    records: Mapping[str, dg.EventLogRecord],
    *,
    blocking: bool = False,
) -> dg.AssetCheckEvaluation:
    """The UI counts an evaluation only while it targets its partition's latest materialization."""
    target = None
    if record := records.get(key):
        target = AssetCheckEvaluationTargetMaterializationData(
            storage_id=record.storage_id, run_id=record.run_id, timestamp=record.timestamp
        )
    return dg.AssetCheckEvaluation(
        asset_key=asset.key,
        check_name=check.name,
        passed=outcome.passed,
        metadata=outcome.metadata,
        target_materialization_data=target,
        severity=check.severity,
        description=outcome.description,
        partition=key or None,
        blocking=blocking,
    )


def report_runless_evaluation(instance: dg.DagsterInstance, evaluation: dg.AssetCheckEvaluation) -> None:
    """A unique index allows one evaluation per run and partition, and all runless ones count as one run.

    So the previous one is removed from that index first. It stays in the event log.
    """
    storage = instance.event_log_storage
    assert isinstance(storage, SqlEventLogStorage)
    with storage.index_connection() as connection:
        connection.execute(
            AssetCheckExecutionsTable.delete().filter_by(
                asset_key=evaluation.asset_key.to_string(),
                check_name=evaluation.check_name,
                run_id="",
                partition=evaluation.partition,
            )
        )
    instance.report_runless_asset_event(evaluation)
