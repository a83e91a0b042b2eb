"""Finds what the replays of a later version of a history have made unnecessary. Nothing here writes."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from coleman_core.errors import ColemanError
from coleman_core.history.models import HistoryManifest
from coleman_core.history.repository import get_history_directory, read_version
from coleman_core.replay.repository import (
    Replay,
    get_replay_root,
    has_ancestor,
    list_version_batches,
    open_batch,
    open_replay,
    parse_batch_seeds,
    read_replay,
    truncate_digest,
)
from coleman_core.simulation.checkpoints import CHECKPOINT_FILE_NAME
from coleman_core.store.garbage import Garbage
from coleman_core.store.identifiers import list_visible_names
from coleman_core.store.workspace import Workspace

type _GridKey = tuple[tuple[str, ...], range]


@dataclass(frozen=True)
class _ReplayedVersion:
    number: int
    replays: list[Replay]
    batch_directories: list[Path]


def find_superseded(workspace: Workspace, name: str, before_version: int | None = None) -> Iterator[Garbage]:
    """Yield each replay before its runs, which is the order in which they can be deleted.

    With `before_version`, yield only what is deleted automatically from earlier versions: checkpoints, and the replays
    that reports requested. Without it, also yield users' replays whose rows a later replay contains.
    """
    is_automatic = before_version is not None
    successors: dict[_GridKey, Replay] = {}
    later_seeds: dict[str, set[int]] = defaultdict(set)
    is_intact, is_prefix = cache(_is_intact), partial(_is_prefix, workspace)

    def is_superseded(replay: Replay) -> bool:
        manifest, successor = replay.manifest, successors.get(_get_grid_key(replay))
        is_internal = manifest.requested_by == "comparison"
        if successor is None or (is_automatic and not (is_internal and manifest.reclaimable)):
            return False
        return (is_internal or is_prefix(manifest.history, successor)) and is_intact(successor.directory)

    for version in _list_versions(get_replay_root(workspace, name)):
        if before_version is None or version.number < before_version:
            superseded = list(filter(is_superseded, version.replays))
            yield from (Garbage("replay", replay.directory) for replay in superseded)
            retained = [replay for replay in version.replays if replay not in superseded]
            yield from _find_superseded_runs(version, retained, later_seeds, is_automatic)
        for replay in version.replays:
            successors.setdefault(_get_grid_key(replay), replay)
        for directory in version.batch_directories:
            later_seeds[directory.parent.name].update(parse_batch_seeds(directory.name))


def _find_superseded_runs(
    version: _ReplayedVersion, retained: list[Replay], later_seeds: dict[str, set[int]], is_automatic: bool
) -> Iterator[Garbage]:
    listed_seeds: dict[str, set[int]] = defaultdict(set)
    for identities, seeds in map(_get_grid_key, retained):
        for identity in identities:
            listed_seeds[truncate_digest(identity)].update(seeds)
    for directory in version.batch_directories:
        seeds, config_name = parse_batch_seeds(directory.name), directory.parent.name
        if listed_seeds[config_name].isdisjoint(seeds):
            item = Garbage("runs", directory)
        else:
            item = Garbage("checkpoint", directory / CHECKPOINT_FILE_NAME)
        if later_seeds[config_name].issuperset(seeds) and item.path.exists():
            with suppress(ColemanError):
                if open_batch(directory).manifest.reclaimable or not is_automatic:
                    yield item


def _list_versions(root: Path) -> list[_ReplayedVersion]:
    """Newest first. A version with an invalid manifest is omitted, because what it needs is unknown."""
    versions = []
    for directory in (root / name for name in list_visible_names(root)):
        with suppress(ColemanError):
            replays = [read_replay(directory / "grids" / name) for name in list_visible_names(directory / "grids")]
            batch_directories = list_version_batches(directory)
            if replays:
                versions.append(_ReplayedVersion(replays[0].manifest.history.version, replays, batch_directories))
            elif batch_directories:
                number = open_batch(batch_directories[0]).manifest.history_version
                versions.append(_ReplayedVersion(number, replays, batch_directories))
    return sorted(versions, key=lambda version: -version.number)


def _get_grid_key(replay: Replay) -> _GridKey:
    return tuple(config.identity for config in replay.manifest.settings), replay.manifest.seeds.range


def _is_intact(directory: Path) -> bool:
    with suppress(ColemanError):
        return bool(open_replay(directory))
    return False


def _is_prefix(workspace: Workspace, history: HistoryManifest, successor: Replay) -> bool:
    with suppress(ColemanError):
        later = read_version(get_history_directory(workspace, history.name), successor.manifest.history.version)
        return has_ancestor(later, history.identity)
    return False
