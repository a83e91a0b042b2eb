"""`history remove`, `prune` and `drop`: deletes builds, after the reports and replays that were computed from them.

A prune or a drop publishes the remaining builds as a version without a parent, and then deletes the earlier versions.
Readers ignore those from the moment of that publication, so the store validates wherever the command is killed.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import polars as pl

from coleman_core import progress
from coleman_core.comparison.repository import list_comparison_directories, read_comparison
from coleman_core.errors import ColemanError
from coleman_core.garbage_collection import delete_unreferenced_sources
from coleman_core.history.added_times import fill_start_times, read_added_times
from coleman_core.history.job_selection import select_labeled_jobs, select_recent_jobs
from coleman_core.history.native_view import VIEWS_DIRECTORY
from coleman_core.history.rebasing import publish_remaining_jobs
from coleman_core.history.repository import (
    DECLARATION_NAME,
    History,
    get_history_directory,
    read_declaration,
    read_latest_version,
    read_version,
    resolve_version,
)
from coleman_core.replay.repository import get_replay_root
from coleman_core.store.directory_locks import acquire_exclusive_lock
from coleman_core.store.findings import RuleViolationError
from coleman_core.store.garbage import Garbage, delete_garbage
from coleman_core.store.identifiers import list_visible_names
from coleman_core.store.workspace import Workspace
from coleman_core.tables.timestamp_parsing import correct_assumed_dates


@dataclass
class Removal:
    name: str
    # The labels of the jobs that are deleted, and their rows.
    jobs: list[str] = field(default_factory=list)
    row_count: int = 0
    # The directories of the history's versions, of its replays, and of the reports that include it.
    versions: list[Path] = field(default_factory=list)
    replays: list[Path] = field(default_factory=list)
    reports: list[Path] = field(default_factory=list)


# It is called before anything is deleted.
type Announce = Callable[[Removal], None]


def remove_history(
    workspace: Workspace, name: str, *, dry_run: bool = False, announce: Announce | None = None
) -> Removal:
    """A corrupt or a declared history can be removed too."""
    root = get_history_directory(workspace, name)
    with acquire_exclusive_lock(root):
        if not list_visible_names(root):
            resolve_version(workspace, name)
        removal = _plan_removal(workspace, root)
        with suppress(ColemanError):
            jobs = read_latest_version(workspace, name).scan("jobs").collect()
            removal.jobs, removal.row_count = jobs["job"].to_list(), int(jobs["observed"].sum())
        if announce:
            announce(removal)
        if not dry_run:
            digests = _list_source_digests(workspace, root, removal.versions)
            _delete_dependents(workspace, removal)
            delete_garbage(workspace.output, [Garbage("history", root)])
            _delete_sources(workspace, digests)
    return removal


def prune_history(
    workspace: Workspace, name: str, keep: str, *, dry_run: bool = False, announce: Announce | None = None
) -> Removal:
    return _remove_jobs(
        workspace, name, lambda jobs: ~select_recent_jobs(jobs, keep), dry_run=dry_run, announce=announce
    )


def drop_builds(
    workspace: Workspace, name: str, labels: Sequence[str], *, dry_run: bool = False, announce: Announce | None = None
) -> Removal:
    return _remove_jobs(
        workspace, name, partial(select_labeled_jobs, labels=labels), dry_run=dry_run, announce=announce
    )


def _remove_jobs(
    workspace: Workspace,
    name: str,
    select_jobs: Callable[[pl.DataFrame], pl.Series],
    *,
    dry_run: bool = False,
    announce: Announce | None = None,
) -> Removal:
    root = get_history_directory(workspace, name)
    with acquire_exclusive_lock(root):
        history = read_latest_version(workspace, name)
        if not dry_run:  # Finish the work of a command that was killed.
            _delete_earlier_versions(workspace, history)
        jobs = history.scan_job_records().collect()
        started = correct_assumed_dates(pl.col("started"), history.manifest.options.conventions)
        is_removed = select_jobs(fill_start_times(jobs.with_columns(started), read_added_times(history)))
        if not is_removed.any():
            return Removal(name)
        if is_removed.all():
            raise ColemanError(f"That is every build of {name}. Use `coleman history remove {name}`.")
        removal = _plan_removal(workspace, root)
        removal.jobs = jobs["job"].filter(is_removed).to_list()
        removal.row_count = int(jobs["observed"].filter(is_removed).sum())
        if announce:
            announce(removal)
        if not dry_run:
            history = publish_remaining_jobs(
                workspace, history, is_removed, partial(_delete_dependents, workspace, removal)
            )
            _delete_earlier_versions(workspace, history)
    return removal


def _plan_removal(workspace: Workspace, root: Path) -> Removal:
    replay_root = get_replay_root(workspace, root.name)
    removal = Removal(root.name, versions=_list_version_directories(root), replays=[replay_root] * replay_root.exists())
    for directory in list_comparison_directories(workspace):
        # A report whose manifest cannot be read is a finding already.
        with suppress(RuleViolationError):
            if root.name in read_comparison(directory).histories:
                removal.reports.append(directory)
    return removal


def _list_version_directories(root: Path) -> list[Path]:
    return [root / name for name in list_visible_names(root) if name.isdecimal()]


def _list_source_digests(workspace: Workspace, root: Path, version_directories: Iterable[Path]) -> set[str]:
    digests: set[str] = set()
    with suppress(RuleViolationError):
        digests.update(source.sha256 for source in read_declaration(workspace, root.name).sources)
    for directory in version_directories:
        with suppress(RuleViolationError):
            digests.update(source.sha256 for source in read_version(root, int(directory.name)).manifest.sources)
    return digests


def _delete_dependents(workspace: Workspace, removal: Removal) -> None:
    delete_garbage(workspace.output, [Garbage("report", path) for path in removal.reports])
    delete_garbage(workspace.output, [Garbage("replay", path) for path in removal.replays])
    delete_garbage(workspace.cache, [Garbage("checkpoint", workspace.cache / "orders" / removal.name)])


def _delete_earlier_versions(workspace: Workspace, history: History) -> None:
    root = history.root
    directories = [path for path in _list_version_directories(root) if int(path.name) < history.manifest.first_version]
    if directories:
        digests = _list_source_digests(workspace, root, directories)
        delete_garbage(
            workspace.output, [Garbage("history", root / name) for name in (DECLARATION_NAME, VIEWS_DIRECTORY)]
        )
        # The manifests go last, because they say which sources to delete.
        _delete_sources(workspace, digests)
        delete_garbage(workspace.output, [Garbage("history", path) for path in directories])


def _delete_sources(workspace: Workspace, digests: set[str]) -> None:
    try:
        delete_unreferenced_sources(workspace, digests)
    except ColemanError as error:
        progress.report_message(f"The cached sources were kept, for `coleman gc` to delete. {error}")
