"""Publishes batches, and the replay that consists of them."""

from collections.abc import Sequence
from pathlib import Path

from coleman_core import __version__
from coleman_core.history.repository import History
from coleman_core.policies.user_policy import UserPolicy
from coleman_core.replay import repository
from coleman_core.replay.batches import ComputedBatch
from coleman_core.replay.models import (
    BatchManifest,
    PolicyFiles,
    ReplayManifest,
    Requester,
    RunSummary,
    SeedRange,
    compute_replay_identity,
)
from coleman_core.replay.planner import map_seeds_to_batches
from coleman_core.replay.repository import RESULTS_DIRECTORY_NAME, ROWS_FILE_NAME, Replay
from coleman_core.replay.summary import summarize_config, summarize_runs
from coleman_core.simulation.checkpoints import CHECKPOINT_FILE_NAME, write_checkpoint
from coleman_core.simulation.parquet_files import write_table
from coleman_core.simulation.run_config import RunConfig, RunSpec
from coleman_core.sources.cache import cache_bytes
from coleman_core.store.artifacts import publish_artifact
from coleman_core.store.file_records import FileRecord, compute_file_record
from coleman_core.store.workspace import Workspace


def publish_batch(workspace: Workspace, history: History, batch: ComputedBatch) -> None:
    def write_files(staging_directory: Path) -> BatchManifest:
        rows_path, checkpoint_path = staging_directory / ROWS_FILE_NAME, staging_directory / CHECKPOINT_FILE_NAME
        write_table(rows_path, batch.rows)
        if batch.checkpoint:
            write_checkpoint(checkpoint_path, batch.checkpoint)
        return BatchManifest(
            history=history.identity,
            history_version=history.manifest.version,
            setting=batch.config,
            seeds=SeedRange.from_range(batch.seeds),
            tallies=tuple(summarize_runs(batch.rows, batch.seeds)),
            rows=compute_file_record(rows_path),
            checkpoint=compute_file_record(checkpoint_path) if batch.checkpoint else None,
            package_version=__version__,
            reclaimable=True,
        )

    version_directory = repository.get_replay_version_directory(workspace, history.name, history.identity)
    directory = repository.get_batch_directory(version_directory, batch.config.identity, batch.seeds)
    publish_artifact(workspace, directory, repository.BATCH_MANIFEST_FILE, write_files)


def publish_replay(
    workspace: Workspace,
    history: History,
    specs: Sequence[RunSpec],
    seeds: SeedRange,
    requested_by: Requester | None,
) -> Replay:
    """Every run of `specs` and `seeds` must be in a stored batch."""
    configs = tuple(spec.config for spec in specs)
    version_directory = repository.get_replay_version_directory(workspace, history.name, history.identity)
    identity = compute_replay_identity(history.identity, configs, seeds)

    def write_files(staging_directory: Path) -> ReplayManifest:
        (staging_directory / RESULTS_DIRECTORY_NAME).mkdir()
        files: dict[str, FileRecord] = {}
        summary = tuple(
            summarize_config(config, _stage_results(version_directory, config, seeds.range, staging_directory, files))
            for config in configs
        )
        return ReplayManifest(
            identity=identity,
            history=history.manifest,
            settings=configs,
            seeds=seeds,
            rows=len(configs) * seeds.count * history.manifest.counts.builds,
            summary=summary,
            files=files,
            package_version=__version__,
            reclaimable=True,
            requested_by=requested_by,
            # While the staging directory is open, `coleman gc` deletes no source.
            policy_files=cache_policy_files(workspace, specs),
        )

    directory = repository.get_grid_directory(version_directory, identity)
    manifest = publish_artifact(workspace, directory, repository.REPLAY_MANIFEST_FILE, write_files)
    return Replay(directory, manifest) if manifest else repository.open_replay(directory)


def cache_policy_files(workspace: Workspace, specs: Sequence[RunSpec]) -> PolicyFiles:
    policies = (spec.policy for spec in specs if isinstance(spec.policy, UserPolicy) and spec.policy.files)
    files_by_version: dict[str, dict[str, bytes]] = {}
    for policy in policies:  # Copies of one file under two names have the same version.
        # Neither a manifest nor a package can list a hidden file.
        files = {path: source for path, source in policy.files.items() if not Path(path).name.startswith(".")}
        files_by_version.setdefault(policy.version, {}).update(files)
    return {
        version: {path: cache_bytes(workspace, source).sha256 for path, source in files.items()}
        for version, files in files_by_version.items()
    }


def _stage_results(
    version_directory: Path, config: RunConfig, seeds: range, staging_directory: Path, files: dict[str, FileRecord]
) -> list[RunSummary]:
    """Stage the rows of `config` and add them to `files`. A batch that holds no other seeds is hard-linked."""
    summaries: list[RunSummary] = []
    for batch_seeds, batch_directory in map_seeds_to_batches(version_directory, config.identity, seeds):
        assert batch_directory
        batch, name = repository.open_batch(batch_directory), f"{RESULTS_DIRECTORY_NAME}/{len(files):06}.parquet"
        if batch_seeds == batch.manifest.seeds.range:
            (staging_directory / name).hardlink_to(batch.verify_rows_file())
            files[name] = batch.manifest.rows
        else:
            write_table(staging_directory / name, batch.read_rows(batch_seeds))
            files[name] = compute_file_record(staging_directory / name)
        summaries += batch.get_run_summaries(batch_seeds)
    return summaries
