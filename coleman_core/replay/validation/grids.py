"""Validates a replay's manifest and results against the batches that they come from."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from coleman_core.replay.models import RunSummary, compute_replay_identity
from coleman_core.replay.planner import map_seeds_to_batches
from coleman_core.replay.repository import (
    REPLAY_MANIFEST_NAME,
    RESULTS_DIRECTORY_NAME,
    Batch,
    Replay,
    get_grid_directory,
    open_batch,
    open_replay,
    read_result_rows,
    truncate_digest,
)
from coleman_core.replay.summary import summarize_config
from coleman_core.replay.validation.history_loader import HISTORY_MISMATCH, HistoryLoader
from coleman_core.simulation.run_config import RunConfig
from coleman_core.sources.cache import verify_cached_file
from coleman_core.store.findings import Rule
from coleman_core.store.identifiers import list_visible_names

WRONG_IDENTITY = Rule(
    "replay.identity", "A replay's identity or directory does not match its history, configurations and seeds."
)
STRAY_FILE = Rule(
    "replay.stray-file", "A replay's results contain a file that its manifest does not list.", "Move that file away."
)
WRONG_RESULTS = Rule(
    "replay.results", "A replay's results are not exactly the stored runs of its configurations and seeds."
)
WRONG_SUMMARY = Rule("replay.summary", "A replay's summary or row count does not match its results.")


def validate_grid(loader: HistoryLoader, directory: Path) -> None:
    replay = open_replay(directory)
    manifest, manifest_path = replay.manifest, directory / REPLAY_MANIFEST_NAME
    identity = compute_replay_identity(manifest.history.identity, manifest.settings, manifest.seeds)
    version_directory = directory.parents[1].with_name(truncate_digest(manifest.history.identity))
    is_identity_valid = directory == get_grid_directory(version_directory, identity) and manifest.identity == identity
    WRONG_IDENTITY.require(is_identity_valid, manifest_path, "the manifest describes another replay")
    history = loader.open_version(manifest.history.version, manifest.history.identity, manifest_path).manifest
    # The layout of the history's files, and the release that wrote them, do not affect a replay.
    copy, original = (item.model_dump(exclude={"package", "parts"}) for item in (manifest.history, history))
    HISTORY_MISMATCH.require(
        copy == original, manifest_path, "the copy of the history's manifest differs from the original"
    )
    for name in list_visible_names(replay.results_directory):
        is_listed = f"{RESULTS_DIRECTORY_NAME}/{name}" in manifest.files
        STRAY_FILE.require(is_listed, replay.results_directory / name, "the manifest does not list the file")
    file_names, build_count = iter(sorted(manifest.files)), history.counts.builds
    summary = tuple(
        summarize_config(config, _validate_config_files(replay, config, file_names, build_count))
        for config in manifest.settings
    )
    if extra_name := next(file_names, None):
        raise WRONG_RESULTS.create_violation(directory / extra_name, "the file holds runs that are not in the replay")
    is_summary_valid = manifest.rows == replay.run_count * build_count and summary == manifest.summary
    WRONG_SUMMARY.require(is_summary_valid, manifest_path, "the summary does not match the results")
    for digest in manifest.cached_digests:
        verify_cached_file(loader.workspace, digest)


def _validate_config_files(
    replay: Replay, config: RunConfig, file_names: Iterator[str], build_count: int
) -> list[RunSummary]:
    """Consume the files of `config`, each of which holds complete runs. Return the summaries of those runs."""
    summaries: list[RunSummary] = []
    while remaining_seeds := replay.manifest.seeds.range[len(summaries) :]:
        if not (name := next(file_names, None)):
            message = f"runs of {config.policy} are missing from the results"
            raise WRONG_RESULTS.create_violation(replay.directory / REPLAY_MANIFEST_NAME, message)
        if batch := _find_linked_batch(replay, config, remaining_seeds, name):
            summaries += batch.manifest.tallies
            continue
        rows = read_result_rows(replay.directory / name, config)
        seeds = remaining_seeds[: max(round(len(rows) / build_count), 1)]
        directories = map_seeds_to_batches(replay.directory.parents[1], config.identity, seeds)
        batches = {part: open_batch(directory) for part, directory in directories if directory}
        expected_rows = pl.concat([rows.clear(), *(batch.read_rows(part) for part, batch in batches.items())])
        is_equal = sum(map(len, batches)) == len(seeds) and rows.equals(expected_rows)
        WRONG_RESULTS.require(is_equal, replay.directory / name, "the rows differ from those of the stored runs")
        # `validate_batch` checks these summaries against the batch's rows.
        summaries += (summary for part, batch in batches.items() for summary in batch.get_run_summaries(part))
    return summaries


def _find_linked_batch(replay: Replay, config: RunConfig, seeds: range, file_name: str) -> Batch | None:
    """Return the batch of the first `seeds` if the file has its digest. `validate_batch` then checks the rows."""
    batch_seeds, directory = next(map_seeds_to_batches(replay.directory.parents[1], config.identity, seeds))
    if not directory:
        return None
    batch = open_batch(directory)
    is_linked = (batch.manifest.seeds.range, batch.manifest.rows) == (batch_seeds, replay.manifest.files[file_name])
    return batch if is_linked else None
