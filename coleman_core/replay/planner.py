"""Finds the runs of a grid that are not stored, and the latest checkpoint that each can start from."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from coleman_core.history.repository import History
from coleman_core.replay.repository import (
    Batch,
    get_batch_directory,
    get_replay_root,
    list_batch_seeds,
    open_batch,
    truncate_digest,
)
from coleman_core.simulation.run_config import RunSpec
from coleman_core.store.identifiers import list_visible_names
from coleman_core.store.workspace import Workspace


class VersionDirectory(NamedTuple):
    path: Path
    build_count: int


class PendingRuns(NamedTuple):
    spec: RunSpec
    seeds: range
    base_batch: Batch | None = None  # the same runs over an earlier version of the history
    build_offset: int = 0  # the number of builds in that version

    @property
    def needs_checkpoint(self) -> bool:
        return self.spec.is_builtin and not self.base_batch


def map_seeds_to_batches(
    version_directory: Path, config_identity: str, seeds: range
) -> Iterator[tuple[range, Path | None]]:
    """Split `seeds` into ranges, each with the directory of the largest batch that holds it, or None."""
    batches = sorted(list_batch_seeds(version_directory, config_identity), key=len)
    batch_by_seed = {seed: batch for batch in batches for seed in batch}
    for batch, group in groupby(seeds, batch_by_seed.get):
        group_seeds = list(group)
        directory = get_batch_directory(version_directory, config_identity, batch) if batch else None
        yield range(group_seeds[0], group_seeds[-1] + 1), directory


def find_version_directories(history: History, root: Path) -> Iterator[VersionDirectory]:
    """Yield the directory in `root` of this version, then the existing ones of its ancestors, newest first."""
    current_name = truncate_digest(history.identity)
    yield VersionDirectory(root / current_name, history.manifest.counts.builds)
    remaining_names, ancestors = set(list_visible_names(root)) - {current_name}, iter(history.ancestors)
    # Each ancestor costs one manifest read, so stop as soon as no directory is left to match.
    while remaining_names and (ancestor := next(ancestors, None)):
        if (name := truncate_digest(ancestor.identity)) in remaining_names:
            remaining_names.remove(name)
            yield VersionDirectory(root / name, ancestor.builds)


def find_pending_runs(
    workspace: Workspace, history: History, specs: Sequence[RunSpec], seeds: range
) -> list[PendingRuns]:
    versions = find_version_directories(history, get_replay_root(workspace, history.name))
    current = next(versions)
    pending = [
        PendingRuns(spec, missing_seeds)
        for spec in specs
        for missing_seeds, directory in map_seeds_to_batches(current.path, spec.config.identity, seeds)
        if not directory
    ]
    while any(runs.needs_checkpoint for runs in pending) and (version := next(versions, None)):
        # An append can consist of excluded rows only. Then there is no later build to continue with.
        if 0 < version.build_count < current.build_count:
            pending = [part for runs in pending for part in _attach_checkpoints(version, runs)]
    return pending


def _attach_checkpoints(version: VersionDirectory, runs: PendingRuns) -> list[PendingRuns]:
    if not runs.needs_checkpoint:
        return [runs]
    parts = []
    for seeds, directory in map_seeds_to_batches(version.path, runs.spec.config.identity, runs.seeds):
        batch = open_batch(directory) if directory else None
        base = (batch, version.build_count) if batch and batch.has_checkpoint else (None, 0)
        parts.append(PendingRuns(runs.spec, seeds, *base))
    return parts
