"""The jobs: a whole trial, a history's import or replays, RTPTorrent's partitions, validation and `gc`."""

import re
from functools import partial
from itertools import groupby

import dagster as dg
from dagster._core.definitions.unresolved_asset_job_definition import UnresolvedAssetJobDefinition

from coleman_assets import partitions
from coleman_assets.asset_table import create_store_sync
from coleman_assets.assets import history, replay
from coleman_assets.checks import build_outcome, format_finding
from coleman_assets.resources import Store
from coleman_assets.sandbox_pool import SANDBOX_POOL, acquire_sandbox_slot
from coleman_assets.sensor import sync_partition_keys
from coleman_core import garbage_collection
from coleman_core.artifact_kinds import StoreEntry, list_store_entries, load_artifact_kind
from coleman_core.errors import ColemanError
from coleman_core.evidence.trial_runner import run_trial
from coleman_core.history.formats.rtptorrent import PROJECTS
from coleman_core.sources.cache import validate_cache
from coleman_core.store.findings import Finding

# A job's launchpad can choose among existing partitions only.
_TRIAL_FIELD = dg.Field(str, default_value="", description="A new trial's ID, in place of a partition.")


@dg.op(name="collect", pool=SANDBOX_POOL, out=dg.Out(dg.Nothing), config_schema={"trial": _TRIAL_FIELD})
def _collect_trial(context: dg.OpExecutionContext, store: Store):  # type: ignore[no-untyped-def]
    with store.open_workspace() as workspace:
        trial = context.op_config["trial"] or (context.partition_key if context.has_partition_key else "")
        if not trial:
            raise ColemanError(
                "This job needs a trial. Choose a partition, or set ops.collect.config.trial to a new ID."
            )
        acquire_slot = partial(acquire_sandbox_slot, context.instance)
        index = run_trial(workspace, trial, acquire_slot=acquire_slot)
        context.instance.add_dynamic_partitions(str(partitions.TRIALS.name), [trial])
        sync = create_store_sync(workspace, context.instance, context.log_event)
        cells = [entry.cell for entry in index.document.cells]
        for entry in list_store_entries(workspace):
            if entry == ("trials", trial) or (entry.directory == "sources" and entry.name in cells):
                yield from sync.sync_entry(entry)
        if not index.complete:
            raise ColemanError(f"Trial {trial} is incomplete. Its matrix_index shows each role's status.")


@dg.job(name="collect_trial", partitions_def=partitions.TRIALS)
def collect_trial() -> None:
    """Runs every cell of the workspace under one trial ID, on one machine, as `coleman faults run` does."""
    _collect_trial()


@dg.op(name="add_project_keys")
def _add_project_keys(context: dg.OpExecutionContext) -> None:
    context.instance.add_dynamic_partitions(str(partitions.HISTORIES.name), list(PROJECTS))


@dg.job
def list_rtptorrent() -> None:
    """Adds RTPTorrent's twenty projects as partitions, for one backfill of import_history. It downloads nothing."""
    _add_project_keys()


@dg.op(name="validate", out=dg.DynamicOut(list, io_manager_key="memory"))
def _validate_entries(context: dg.OpExecutionContext, store: Store):  # type: ignore[no-untyped-def]
    """Evaluates every partition's checks, and outputs the findings by ID."""
    with store.open_workspace() as workspace:
        sync = create_store_sync(workspace, context.instance, context.log_event)
        entries: list[StoreEntry] = list_store_entries(workspace)
        sync_partition_keys(sync, entries)
        findings = set(validate_cache(workspace))
        for entry in entries:
            entry_findings = load_artifact_kind(entry.directory).validate(workspace, entry.name)
            yield from sync.sync_entry(entry, findings=entry_findings)
            findings.update(entry_findings)
    context.log.info(f"Validated {len(entries):,} entries: {len(findings):,} findings.")
    for finding_id, group in groupby(sorted(findings), lambda finding: finding.id):
        yield dg.DynamicOutput(list(group), mapping_key=re.sub(r"\W", "_", finding_id))


@dg.op(name="finding", ins={"findings": dg.In(list)})
def _fail_with_findings(findings: list[Finding]) -> None:
    """A run's last line lists its failed steps, so each finding ID has a step that is named after it."""
    others = f" And {len(findings) - 1:,} more." if len(findings) > 1 else ""
    description = f"{format_finding(findings[0])}{others} {findings[0].advice}"
    raise dg.Failure(description, dict(build_outcome(findings).metadata), allow_retries=False)


@dg.job
def validate_store() -> None:
    """Evaluates every check on everything stored, and fails on any finding. It needs no engine or network."""
    _validate_entries().map(_fail_with_findings)


@dg.op(name="gc", config_schema={name: dg.Field(bool, default_value=False) for name in ("dry_run", "shared_cache")})
def _delete_garbage(context: dg.OpExecutionContext, store: Store) -> None:
    with store.open_workspace() as workspace:
        collection = garbage_collection.collect_garbage(workspace, **context.op_config)
    for reason in collection.skipped:
        context.log.warning(reason)
    context.log.info("\n".join(f"{item.kind}: {item.path}" for item in collection.items) or "Nothing to delete.")
    context.add_output_metadata({"paths": len(collection.items), "bytes": collection.total_bytes})


@dg.job
def collect_garbage() -> None:
    """Deletes the sources, replays, checkpoints and staging files that nothing needs, as `coleman gc` does."""
    _delete_garbage()


JOBS: list[dg.JobDefinition | UnresolvedAssetJobDefinition] = [
    collect_trial,
    dg.define_asset_job(
        "import_history",
        dg.AssetSelection.assets(history.NATIVE_PARQUET.key).upstream(),
        description="Imports a history, and checks it. Backfill it to import many.",
    ),
    dg.define_asset_job(
        "replay_history",
        dg.AssetSelection.assets(*(asset.key for asset in replay.POLICY_RESULTS)).upstream(),
        description="Imports a history if necessary, replays random, ucb and adaptive over it, and checks all of that.",
    ),
    list_rtptorrent,
    validate_store,
    collect_garbage,
]
