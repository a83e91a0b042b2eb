"""`history export` and `history merge`: moves builds between workspaces."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from shutil import copyfile
from typing import NamedTuple

import polars as pl

from coleman_core.errors import ColemanError
from coleman_core.history.append import compute_delta, read_jobs_and_rows, read_stored_jobs
from coleman_core.history.build_metadata import BuildMetadata
from coleman_core.history.export_file import ExportedJobs, extract_function_map, read_export, write_export
from coleman_core.history.export_staging import find_removed_jobs, read_stored_export, stage_export
from coleman_core.history.importer import ImportResult, StagedVersion, import_version
from coleman_core.history.job_selection import select_labeled_jobs, select_last_builds
from coleman_core.history.models import ImportOptions, SourceFile
from coleman_core.history.report_staging import choose_unused_label
from coleman_core.history.repository import History, list_history_names, read_latest_version
from coleman_core.history.source_staging import describe_staged_file
from coleman_core.sources.cache import verify_cached_file
from coleman_core.sources.endpoints import format_origin
from coleman_core.store.identifiers import list_visible_names
from coleman_core.store.publish import create_temporary_sibling
from coleman_core.store.workspace import Workspace

_COMPARED_COLUMNS = ("job", "digest", "reports", "selected", "group_key", "changes", "function_maps")


class MergeSource(NamedTuple):
    name: str  # of the history to merge into
    origin: str
    exported: ExportedJobs
    # Takes a function map's digest and an unused path, and copies the map there.
    copy_function_map: Callable[[str, Path], Path]


def export_builds(
    workspace: Workspace, name: str, path: Path, *, last: int | None = None, builds: Sequence[str] = ()
) -> pl.DataFrame:
    """Write every build, the `last` ones, or those labeled `builds` to `path`. Return the exported jobs."""
    if (path.exists() and not path.is_file()) or not path.parent.is_dir():
        raise ColemanError(f"{path} cannot be written. Pass a file's path in a directory that exists.")
    if any(path.resolve().is_relative_to(directory) for directory in (workspace.output, workspace.cache)):
        raise ColemanError(f"{path} is inside the store. Pass another path.")
    exported = read_stored_export(read_latest_version(workspace, name))
    if builds:
        exported = exported.select_jobs(select_labeled_jobs(exported.jobs, builds))
    if last is not None:
        exported = exported.select_jobs(select_last_builds(exported.jobs, last))
    with create_temporary_sibling(path) as staged_path:
        write_export(
            staged_path, exported, (verify_cached_file(workspace, each) for each in exported.list_function_maps())
        )
        staged_path.replace(path)
    return exported.jobs


def open_merge_sources(paths: Sequence[str], name: str | None) -> list[MergeSource]:
    """Open every path before anything is merged. `name` selects a workspace's history, and is a file's target."""
    return [source for path in paths for source in _open_path(Path(path), name)]


def merge_sources(workspace: Workspace, sources: Sequence[MergeSource]) -> list[ImportResult]:
    """Publish a version for each source that adds something. Return the totals of each history."""
    results: dict[str, ImportResult] = {}
    for source in sources:
        history, job_count, row_count = import_version(workspace, source.name, partial(_stage_merge, source))
        _, earlier_job_count, earlier_row_count = results.get(source.name, (history, 0, 0))
        results[source.name] = ImportResult(history, earlier_job_count + job_count, earlier_row_count + row_count)
    return list(results.values())


def _open_path(path: Path, name: str | None) -> Iterator[MergeSource]:
    if not path.exists():
        raise ColemanError(f"{path} does not exist. Check the path.")
    if not path.is_dir():
        exported = read_export(path, str(path))
        yield MergeSource(
            name or exported.header.name,
            format_origin(str(path)),
            exported,
            partial(extract_function_map, path, str(path)),
        )
        return
    other = Workspace.open_for_reading(path)
    if stored_names := list_history_names(other):
        for history_name in [name] if name else stored_names:
            history = read_latest_version(other, history_name)
            origin = f"{history.name}:{history.manifest.version} of another workspace"
            yield MergeSource(history.name, origin, read_stored_export(history), partial(_copy_cached_file, other))
        return
    # A CI service downloads each job's artifact into a directory of its own.
    children = [path / child for child in list_visible_names(path)]
    children = [
        child
        for child in children
        if child.suffix == ".zip" or (child.is_dir() and not child.is_symlink() and _has_sources(child))
    ]
    if not children:
        raise ColemanError(
            f"{path} is not a workspace with histories, and contains no exported .zip file. Check the path."
        )
    for child in children:
        yield from _open_path(child, name)


def _has_sources(directory: Path) -> bool:
    return any(directory.glob("*.zip")) or bool(list_history_names(Workspace.open_for_reading(directory)))


def _copy_cached_file(workspace: Workspace, digest: str, destination: Path) -> Path:
    return copyfile(verify_cached_file(workspace, digest), destination)


def _stage_merge(source: MergeSource, staging_directory: Path, previous: History | None) -> StagedVersion:
    exported, stored_jobs = source.exported, read_stored_jobs(previous)
    options = (previous.manifest.options if previous else exported.header.options).model_copy(update={"jobs": None})
    _check_options(source, options)
    exported = exported.select_jobs(~find_removed_jobs(exported.jobs, previous, stored_jobs))
    exported = exported.relabel_jobs(_match_labels(exported.jobs, stored_jobs))
    stored_records = set(map(repr, stored_jobs.select(_COMPARED_COLUMNS).iter_rows()))
    is_new = pl.Series(
        [repr(row) not in stored_records for row in exported.jobs.select(_COMPARED_COLUMNS).iter_rows()],
        dtype=pl.Boolean,
    )
    if previous and not is_new.any():
        return StagedVersion([], options, None)
    # The stored job that follows a new one can determine its position.
    exported = exported.select_jobs(is_new | is_new.shift(fill_value=False))
    files = [stage_export(staging_directory / "export", exported, source.origin)]
    files += [
        _stage_function_map(source, digest, staging_directory / str(index))
        for index, digest in enumerate(exported.list_function_maps())
    ]
    incoming = read_jobs_and_rows(files, options, previous)
    return StagedVersion(files, options, compute_delta(incoming, BuildMetadata(), options, previous, stored_jobs))


def _check_options(source: MergeSource, options: ImportOptions) -> None:
    for name in ("by", "context", "generated"):
        if (value := getattr(source.exported.header.options, name)) != getattr(options, name):
            raise ColemanError(
                f"{source.origin} has {name}={value!r}, but the history {source.name} has {getattr(options, name)!r}. "
                "Merge it under another --name."
            )


def _match_labels(jobs: pl.DataFrame, stored_jobs: pl.DataFrame) -> list[str]:
    """A build without --build has a label only within its workspace, so it is identified by its reports."""
    columns = ("job", "reports", "variant", "commit", "build_label")
    unmatched_labels: defaultdict[tuple[str | None, ...], list[str]] = defaultdict(list)
    for label, reports, variant, commit, _ in stored_jobs.select(columns).iter_rows():
        unmatched_labels[reports, variant, commit].append(label)
    # Only reports without a timestamp can be equal in two builds.
    timed_labels = dict(stored_jobs.drop_nulls(["started", "reports"]).select("reports", "job").iter_rows())
    is_derived = pl.col("reports").is_not_null() & pl.col("build_label").is_null()
    used_labels = {*stored_jobs["job"], *jobs.filter(~is_derived)["job"]}
    labels: dict[str, None] = {}
    for label, reports, variant, commit, build_label in jobs.select(columns).iter_rows():
        if reports and not build_label:
            if candidates := unmatched_labels[reports, variant, commit]:
                label = candidates.pop(0)
            elif reports in timed_labels:
                label = timed_labels[reports]
            else:
                label = choose_unused_label(label, used_labels)
        label = choose_unused_label(label, used_labels) if label in labels else label
        labels[label] = None
        used_labels.add(label)
    return list(labels)


def _stage_function_map(source: MergeSource, digest: str, staged_path: Path) -> SourceFile:
    file = describe_staged_file(source.copy_function_map(digest, staged_path), "function_map", "function map")
    if file.source.sha256 != digest:
        raise ColemanError(f"{source.origin} has a function map that does not match its digest. Export it again.")
    return file
