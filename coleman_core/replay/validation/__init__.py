"""Validates stored replays. Built-in policies are replayed again, which detects edits with recomputed checksums."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from itertools import batched, groupby
from pathlib import Path

from coleman_core import progress
from coleman_core.history.repository import get_history_directory
from coleman_core.replay.parallel import process_in_parallel
from coleman_core.replay.repository import list_batch_directories, list_replay_directories, open_batch, read_replay
from coleman_core.replay.validation.batches import ValidatedBatch, validate_batch
from coleman_core.replay.validation.grids import validate_grid
from coleman_core.replay.validation.history_loader import HistoryLoader
from coleman_core.simulation.backend import ProgressCallback
from coleman_core.store.directory_locks import acquire_shared_lock
from coleman_core.store.findings import Finding, RuleViolationError, collect_findings
from coleman_core.store.workspace import Workspace

# A chain is the batches of one configuration and seed range, over successive versions. These many are validated
# together, version by version, so that they share the history's arrays. Each keeps one checkpoint in memory.
_MAX_ACTIVE_CHAINS = 32

type _Check = Callable[[], None]


def validate_replays(workspace: Workspace, name: str, policy: str | None = None) -> list[Finding]:
    """Validate the batches and replays of every version of a history: all, or those that include `policy`."""
    findings = set[Finding]()
    with acquire_shared_lock(get_history_directory(workspace, name)):
        loader = HistoryLoader(workspace, name)
        stages = _plan_batch_checks(loader, list_batch_directories(workspace, name), policy)
        grids = [path for path in list_replay_directories(workspace, name) if _includes_policy(path, policy)]
        stages.append([partial(validate_grid, loader, directory) for directory in grids])
        with progress.track_task("Checking replays", sum(map(len, stages))) as advance, progress.use_reporter(None):

            def run_check(check: _Check, report_progress: ProgressCallback) -> None:
                findings.update(collect_findings(check))
                advance(1)
                report_progress(1)

            for checks in stages:
                process_in_parallel("", len(checks), run_check, checks)
    return sorted(findings)


def _plan_batch_checks(loader: HistoryLoader, directories: Iterable[Path], policy: str | None) -> list[list[_Check]]:
    """Return stages that must run in order. The checks of one stage are independent."""
    chains: dict[tuple[str, ...], list[tuple[int, Path]]] = defaultdict(list)
    for directory in directories:
        try:
            manifest = open_batch(directory).manifest
        except RuleViolationError:  # Its check reports the violation.
            chains[directory.parts].append((0, directory))
        else:
            if policy in (None, manifest.setting.policy):
                chains[directory.parts[-2:]].append((manifest.history_version, directory))
    bases: dict[tuple[str, ...], ValidatedBatch] = {}

    def check_batch(key: tuple[str, ...], version: int, directory: Path) -> None:
        validated = validate_batch(loader, directory, bases.pop(key, None))
        if version < last_versions[key]:
            bases[key] = validated

    last_versions = {key: max(chain)[0] for key, chain in chains.items()}
    stages: list[list[_Check]] = []
    for keys in batched(sorted(chains, key=last_versions.__getitem__), _MAX_ACTIVE_CHAINS, strict=False):
        links = sorted((version, key, directory) for key in keys for version, directory in chains[key])
        for _, stage in groupby(links, lambda link: link[0]):
            stages.append([partial(check_batch, key, version, directory) for version, key, directory in stage])
    return stages


def _includes_policy(directory: Path, policy: str | None) -> bool:
    try:
        return policy is None or any(config.policy == policy for config in read_replay(directory).manifest.settings)
    except RuleViolationError:
        return True
