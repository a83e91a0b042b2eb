"""Reports the events that make each partition's status, checks and staleness equal the store's."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import dagster as dg
from dagster._core.execution.backfill import BulkActionsFilter, BulkActionStatus
from dagster._core.storage.asset_check_execution_record import AssetCheckExecutionRecordStatus as CheckStatus
from dagster._core.storage.dagster_run import NOT_FINISHED_STATUSES

from coleman_assets.checks import build_outcome
from coleman_assets.stored_asset import UNPARTITIONED, StoredAsset, StoredResult
from coleman_assets.sync.entry_states import EntryState, acquire_sync_lock, edit_entry_states, load_entry_states
from coleman_assets.sync.events import build_evaluation, build_materialization, get_data_version, load_latest_records
from coleman_assets.sync.fingerprints import compute_fingerprint
from coleman_core.artifact_kinds import StoreEntry, load_artifact_kind
from coleman_core.errors import ColemanError
from coleman_core.store.digests import digest_json
from coleman_core.store.findings import Finding
from coleman_core.store.workspace import Workspace

_FAILED_STATUSES = [dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]

type ReportMaterialization = Callable[[dg.AssetMaterialization], None]


@dataclass(frozen=True)
class StoreSync:
    workspace: Workspace
    instance: dg.DagsterInstance
    assets: Sequence[StoredAsset] = ()
    cell_keys: Sequence[str] = ()
    # Inside a run, its `log_event`. Otherwise materializations belong to no run.
    log_event: ReportMaterialization | None = None

    def compute_revision(self, directory: str) -> str:
        """Digest what can outdate the events of an unchanged entry.

        A failed run leaves its partitions red or unchecked, a new cell adds partitions to every trial, and a new
        version of a tracked input makes results stale.
        """
        runs = self.instance.get_run_records(dg.RunsFilter(statuses=_FAILED_STATUSES), 1, "update_timestamp")
        inputs = {
            asset.tracked_input.key for asset in self.assets if asset.directory == directory and asset.tracked_input
        }
        records = [record for key in sorted(inputs) for record in self.instance.fetch_materializations(key, 1).records]
        return digest_json(
            [[run.storage_id for run in runs], [record.storage_id for record in records], self.cell_keys]
        )[:16]

    def is_in_progress(self, entry: StoreEntry) -> bool:
        """Whether a run is about to report on the entry itself."""
        for asset in self._list_assets(entry) if self._list_unfinished_run_ids() else ():
            pending_keys = self._load_attempts(asset, NOT_FINISHED_STATUSES)
            if not pending_keys.isdisjoint(asset.list_partitions(self.workspace, entry.name)):
                return True
        return False

    def sync_entry(
        self, entry: StoreEntry, *, findings: Sequence[Finding] | None = None, fingerprint: str | None = None
    ) -> Iterator[dg.AssetCheckEvaluation]:
        """Report the entry's missing materializations, and yield the check evaluations for the caller to report.

        The entry is validated if it has changed. Passing its `findings` in place of that evaluates every check again.
        `fingerprint` is the entry's, if the caller has just computed it.
        """
        revision = self.compute_revision(entry.directory)
        fingerprint = fingerprint or compute_fingerprint(self.workspace, entry)
        previous = load_entry_states(self.instance).get(entry)
        is_forced = findings is not None
        if previous and previous.fingerprint == fingerprint and not is_forced:
            is_valid, is_changed = previous.is_valid, False
        else:
            findings = (
                findings if is_forced else load_artifact_kind(entry.directory).validate(self.workspace, entry.name)
            )
            is_valid, is_changed = not findings, True
        is_complete = True
        for asset in self._list_assets(entry):
            keys = list(asset.list_partitions(self.workspace, entry.name))
            with acquire_sync_lock(self.instance):
                shown, has_orphans = self._sync_materializations(asset, keys, is_valid=is_valid)
            if has_orphans:
                self.wipe_directory(entry.directory)
            is_complete &= len(shown) == len(keys) and not has_orphans
            yield from self._evaluate_checks(
                asset, shown, is_valid=is_valid, is_changed=is_changed, is_forced=is_forced
            )
        with edit_entry_states(self.instance) as states:
            states[entry] = EntryState(fingerprint, is_valid, revision if is_complete else "")

    def preview_entry(self, entry: StoreEntry) -> None:
        """Report the assets that have one partition for the whole entry, ahead of its validation."""
        for asset in self._list_assets(entry):
            if isinstance(asset.spec.partitions_def, dg.DynamicPartitionsDefinition):
                with acquire_sync_lock(self.instance):
                    self._sync_materializations(asset, [entry.name], is_valid=False)

    def report_tracked_input(self, asset: StoredAsset, key: str) -> None:
        """A result's provenance points at its input's event, so that event must come first."""
        if tracked := asset.tracked_input:
            record = load_latest_records(self.instance, tracked, [key]).get(key)
            for result in tracked.list_results(self.workspace, key)[-1:]:
                if result.data_version != get_data_version(record):
                    self._report_materialization(tracked, key, result)

    def wipe_directory(self, directory: str) -> bool:
        """Forget the events of one kind of entry, so that they are reported again. Return whether that was possible.

        Dagster cannot wipe single partitions, and a wipe would stall a backfill that is in progress.
        """
        backfills = BulkActionsFilter(statuses=[BulkActionStatus.REQUESTED, BulkActionStatus.CANCELING])
        if self._list_unfinished_run_ids() or self.instance.get_backfills(backfills, limit=1):
            return False
        assets = [
            asset
            for asset in self.assets
            if directory in (asset.directory, asset.tracked_input and asset.tracked_input.directory)
        ]
        with edit_entry_states(self.instance) as states:
            for entry, state in states.items():
                if any(asset.directory == entry.directory for asset in assets):
                    states[entry] = state._replace(revision="")
            if assets:
                self.instance.wipe_assets([asset.key for asset in assets])
        return True

    def _sync_materializations(
        self, asset: StoredAsset, keys: Collection[str], *, is_valid: bool
    ) -> tuple[dict[str, StoredResult | None], bool]:
        """Return what each partition now shows, and whether one shows a result that has been removed.

        A partition that a run is computing, or that could not be read for a transient reason, is left out.
        """
        pending_keys = self._load_attempts(asset, NOT_FINISHED_STATUSES)
        failed_keys = self._load_attempts(asset, _FAILED_STATUSES)
        records = load_latest_records(self.instance, asset, keys)
        shown: dict[str, StoredResult | None] = {}
        has_orphans = False
        for key in (key for key in keys if key not in pending_keys):
            record = records.get(key)
            try:
                shown[key] = result = _select_result(asset.list_results(self.workspace, key), record)
                has_failed_attempt = is_valid and key in failed_keys
                if result and (result.data_version != get_data_version(record) or has_failed_attempt):
                    self._report_materialization(asset, key, result)
                has_orphans |= is_valid and result is None and record is not None
            except (ColemanError, OSError) as error:
                dg.get_dagster_logger().warning(f"Cannot show {asset.key.to_user_string()} {key}: {error}")
                shown[key] = None
                if is_valid:  # The checks do not explain the error, so try again.
                    del shown[key]
        return shown, has_orphans

    def _evaluate_checks(
        self,
        asset: StoredAsset,
        shown: dict[str, StoredResult | None],
        *,
        is_valid: bool,
        is_changed: bool,
        is_forced: bool,
    ) -> Iterator[dg.AssetCheckEvaluation]:
        records, run_ids = load_latest_records(self.instance, asset, shown), self._list_unfinished_run_ids()
        for check in asset.checks:
            check_key = dg.AssetCheckKey(asset.key, check.name)
            partition_keys = list(shown) if asset.spec.partitions_def else None
            infos = self.instance.event_log_storage.get_asset_check_partition_info([check_key], None, partition_keys)
            latest = {info.partition_key or UNPARTITIONED: info for info in infos}
            for key, result in shown.items():
                info = latest.get(key)
                status = info.latest_execution_status if info and info.is_current else None
                if info and status == CheckStatus.PLANNED and info.latest_planned_run_id in run_ids:
                    continue
                if status in (CheckStatus.SUCCEEDED, CheckStatus.FAILED) and not (is_changed or check.follows_input):
                    continue
                with suppress(ColemanError):  # The partition has nothing to check yet.
                    is_implied = is_valid and check.is_implied_by_entry
                    outcome = build_outcome([]) if is_implied else check.evaluate(self.workspace, key, result)
                    has_subject = result is not None or key in records or status == CheckStatus.FAILED
                    is_news = status != (CheckStatus.SUCCEEDED if outcome.passed else CheckStatus.FAILED)
                    # A check that still fails after a change may have other findings.
                    if (has_subject and (is_forced or is_news)) if outcome.passed else (is_changed or is_news):
                        yield build_evaluation(asset, check, key, outcome, records)

    def _report_materialization(self, asset: StoredAsset, key: str, result: StoredResult) -> None:
        self.report_tracked_input(asset, key)
        report = self.log_event or self.instance.report_runless_asset_event
        report(build_materialization(self.instance, asset, key, result))

    def _list_assets(self, entry: StoreEntry) -> list[StoredAsset]:
        return [asset for asset in self.assets if asset.directory == entry.directory]

    def _list_unfinished_run_ids(self) -> set[str]:
        return set(self.instance.get_run_ids(dg.RunsFilter(statuses=NOT_FINISHED_STATUSES)))

    def _load_attempts(self, asset: StoredAsset, statuses: Sequence[dg.DagsterRunStatus]) -> set[str]:
        """Return the partitions that a run in one of `statuses` planned, and nothing has materialized since."""
        storage = self.instance.event_log_storage
        run_ids = {}
        if asset.spec.partitions_def:
            attempts = storage.get_latest_asset_partition_materialization_attempts_without_materializations(asset.key)
            run_ids = {key: run_id for key, (run_id, _) in attempts.items()}
        elif planned := storage.get_latest_planned_materialization_info(asset.key):
            records = self.instance.fetch_materializations(asset.key, limit=1).records
            if not records or records[0].storage_id < planned.storage_id:
                run_ids = {UNPARTITIONED: planned.run_id}
        if not run_ids:
            return set()
        matching = set(self.instance.get_run_ids(dg.RunsFilter(list(set(run_ids.values())), statuses=statuses)))
        return {key for key, run_id in run_ids.items() if run_id in matching}


def find_shown_result(
    workspace: Workspace, asset: StoredAsset, key: str, record: dg.EventLogRecord | None
) -> StoredResult | None:
    """Return the stored result that `record` reports, unless it is missing or cannot be read."""
    with suppress(ColemanError):
        results = asset.list_results(workspace, key)
        return next((result for result in results if result.data_version == get_data_version(record)), None)
    return None


def _select_result(results: Sequence[StoredResult], record: dg.EventLogRecord | None) -> StoredResult | None:
    """A run may have chosen an older result, by its configuration. That stays until a newer one is stored."""
    shown = next((result for result in results if result.data_version == get_data_version(record)), None)
    latest = next((result for result in reversed(results) if result.is_default), None)
    if shown and record and (latest is None or latest.path.stat().st_mtime <= record.timestamp):
        return shown
    return latest
