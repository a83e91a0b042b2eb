"""Imports histories. An import has five stages: discover, cache, read, normalize, write."""

import os
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from coleman_core.errors import ColemanError
from coleman_core.history.added_times import compute_added_times
from coleman_core.history.append import NO_JOBS, HistoryDelta, compute_delta, read_jobs_and_rows, read_stored_jobs
from coleman_core.history.build_metadata import apply_metadata, read_metadata
from coleman_core.history.cached_sources import load_cached_sources
from coleman_core.history.ci_environment import detect_build_context
from coleman_core.history.export_staging import convert_to_export, find_removed_jobs, stage_export
from coleman_core.history.formats import rtptorrent
from coleman_core.history.input_discovery import DiscoveredInput, discover_inputs, open_request_paths
from coleman_core.history.metadata_staging import stage_metadata
from coleman_core.history.models import HistoryDeclaration, ImportOptions, SourceFile, compute_history_identity
from coleman_core.history.normalization import NormalizedRows
from coleman_core.history.report_staging import count_builds
from coleman_core.history.repository import (
    History,
    get_declaration_path,
    get_history_directory,
    get_latest_version,
    load_declaration,
    open_history,
    read_declaration,
    read_latest_version,
    read_version,
)
from coleman_core.history.request import ImportRequest, inherit_options
from coleman_core.history.source_staging import SharedInputs, are_cached, publish_sources, stage_sources
from coleman_core.history.version_writer import publish_version
from coleman_core.store.directory_locks import acquire_shared_lock
from coleman_core.store.documents import encode_document
from coleman_core.store.publish import PublishConflictError, create_staging_directory, publish_bytes
from coleman_core.store.workspace import Workspace


class ImportResult(NamedTuple):
    history: History
    # What this call added. Both are 0 if the history already contained the input's rows.
    job_count: int
    row_count: int


class StagedVersion(NamedTuple):
    files: list[SourceFile]
    options: ImportOptions
    # None if the files add nothing.
    delta: HistoryDelta | None


# Takes a staging directory, and the version to build on.
type StageVersion = Callable[[Path, History | None], StagedVersion]


def add_history(
    workspace: Workspace, name: str, request: ImportRequest, shared: SharedInputs | None = None
) -> ImportResult:
    """Create the history, or add what it lacks. An empty `request` imports a declared history."""
    has_version = get_latest_version(get_history_directory(workspace, name)) > 0
    if request.is_empty and get_declaration_path(workspace, name).exists():
        if has_version:
            return _verify_unchanged(workspace, read_latest_version(workspace, name))
        return import_version(workspace, name, partial(_stage_declaration, workspace, name))
    if not (has_version and request.has_only_changes):
        request = rtptorrent.resolve_request(name, request)
    return import_version(workspace, name, partial(_stage_request, workspace, name, request, shared))


def import_version(workspace: Workspace, name: str, stage_version: StageVersion) -> ImportResult:
    """Publish the next version. The sources stay staged until then, so that a rejected import leaves nothing."""
    root = get_history_directory(workspace, name)
    # If another writer publishes the next version first, start again from that version.
    while True:
        with acquire_shared_lock(root), create_staging_directory(workspace.cache) as staging_directory:
            previous = read_version(root, version) if (version := get_latest_version(root)) else None
            files, options, delta = stage_version(staging_directory, previous)
            if delta is None:
                assert previous
                _restore_sources(workspace, previous, stage_version)
                return _verify_unchanged(workspace, previous)
            # 5. Write.
            history = publish_version(workspace, name, delta, previous, files, options, compute_added_times(delta))
        if history:
            job_count, row_count = (
                (previous.manifest.counts.jobs, previous.manifest.counts.input_rows) if previous else (0, 0)
            )
            return ImportResult(history, delta.counts.jobs - job_count, delta.counts.input_rows - row_count)


def _stage_request(
    workspace: Workspace,
    name: str,
    request: ImportRequest,
    shared: SharedInputs | None,
    staging_directory: Path,
    previous: History | None,
) -> StagedVersion:
    options = inherit_options(request.options, previous.manifest.options) if previous else request.options
    stored_jobs = read_stored_jobs(previous)
    files = _find_downloaded_sources(workspace, request, previous)
    if not files and not request.has_only_changes:
        # 1. Discover.
        with discover_inputs(workspace, name, request, shared.trees if shared else ()) as inputs:
            request = _add_build_context(request, inputs)
            # 2. Cache.
            files = stage_sources(workspace, staging_directory, inputs, request, previous, stored_jobs, shared)
    if previous and not request.has_metadata and (not files or _has_same_inputs(previous, files, options)):
        return StagedVersion(files, options, None)
    # 3. Read, and 4. normalize.
    incoming = read_jobs_and_rows(files, options, previous)
    options = options.model_copy(update={"conventions": options.conventions | incoming.conventions})
    metadata_files = stage_metadata(staging_directory, request, files, incoming.jobs, stored_jobs)
    metadata = read_metadata(metadata_files)
    compare = partial(compute_delta, metadata=metadata, options=options, previous=previous, stored_jobs=stored_jobs)

    def replace_with_excerpt(mask: pl.Series, file_name: str) -> tuple[list[SourceFile], NormalizedRows]:
        excerpt = convert_to_export(name, incoming, options).select_jobs(mask)
        file = stage_export(staging_directory / file_name, excerpt, files[0].source.origin)
        return [file], read_jobs_and_rows([file], options, previous)

    is_table = bool(files) and files[0].source.kind == "table"
    if (
        is_table
        and (is_removed := find_removed_jobs(apply_metadata(incoming.jobs, metadata), previous, stored_jobs)).any()
    ):
        files, incoming = replace_with_excerpt(~is_removed, "retained")
    delta = compare(incoming)
    # Caching a table that grows with each build would make the cache grow quadratically.
    if delta and is_table and 2 * int(incoming.jobs["observed"].filter(delta.used_mask).sum()) < incoming.rows.height:
        files, incoming = replace_with_excerpt(delta.used_mask, "excerpt")
        delta = compare(incoming)
    return StagedVersion([*files, *metadata_files], options, delta)


def _add_build_context(request: ImportRequest, inputs: Sequence[DiscoveredInput]) -> ImportRequest:
    """Several builds, or a table, cannot all come from the commit that is checked out. Then `detect` is cleared."""
    is_live = request.detect and inputs[0].kind == "reports"
    if not (is_live and (request.build is not None or count_builds(inputs) == 1)):
        return replace(request, detect=False)
    detected = detect_build_context(os.environ, Path())
    return replace(
        request,
        variant=detected.variant if request.variant is None else request.variant,
        commit=detected.commit if request.commit is None else request.commit,
        branch=detected.branch if request.branch is None else request.branch,
        # The checkout's changes are those of the build only if it is the commit that was tested.
        detect=request.commit is None or bool(request.commit and (detected.commit or "").startswith(request.commit)),
    )


def _stage_declaration(
    workspace: Workspace, name: str, staging_directory: Path, previous: History | None
) -> StagedVersion:
    declaration = read_declaration(workspace, name)
    files, options = load_cached_sources(workspace, declaration.sources), declaration.options
    if previous:
        return StagedVersion(files, options, None)
    incoming = read_jobs_and_rows(files, options, None)
    options = options.model_copy(update={"conventions": options.conventions | incoming.conventions})
    return StagedVersion(files, options, compute_delta(incoming, read_metadata(files), options, None, NO_JOBS))


def _restore_sources(workspace: Workspace, history: History, stage_version: StageVersion) -> None:
    """If the cache has lost a source of `history`, staging its input as the first time gives that file again."""
    sources = history.manifest.sources
    if not are_cached(workspace, sources):
        parent = read_version(history.root, history.versions[-2]) if history.manifest.parent else None
        with create_staging_directory(workspace.cache) as staging_directory:
            files = stage_version(staging_directory, parent).files
            digests = {source.sha256 for source in sources}
            publish_sources(workspace, [file for file in files if file.source.sha256 in digests])


def declare_history(
    workspace: Workspace, name: str, request: ImportRequest, shared: SharedInputs | None = None
) -> HistoryDeclaration:
    """Cache the sources and store the options, after checking that they can be imported."""
    if get_latest_version(get_history_directory(workspace, name)):
        raise ColemanError(f"The history {name} is already imported. Append to it without --declare.")
    request = rtptorrent.resolve_request(name, request)
    path = get_declaration_path(workspace, name)
    with create_staging_directory(workspace.cache) as staging_directory:
        files = _stage_request(workspace, name, request, shared, staging_directory, None).files
        sources = tuple(file.source for file in files)
        declaration = HistoryDeclaration(name=name, sources=sources, options=request.options)
        if path.exists() and read_declaration(workspace, name) != declaration:
            raise PublishConflictError(
                f"The history {name} is declared with other sources or options. Choose another --name."
            )
        publish_sources(workspace, files)
    publish_bytes(path, encode_document(declaration))
    return declaration


def acquire_history_sources(workspace: Workspace, name: str) -> HistoryDeclaration:
    """Cache and verify the sources of a stored or declared history, a preset, or a project of RTPTorrent."""
    if not _is_stored_or_declared(workspace, name):
        return declare_history(workspace, name, ImportRequest())
    declaration = load_declaration(workspace, name)
    load_cached_sources(workspace, declaration.sources)
    return declaration


def export_history(workspace: Workspace, name: str) -> History:
    """Import any name that `acquire_history_sources` accepts, or verify the files of its latest version."""
    root = get_history_directory(workspace, name)
    if version := get_latest_version(root):
        return _verify_unchanged(workspace, read_version(root, version)).history
    if not _is_stored_or_declared(workspace, name):
        declare_history(workspace, name, ImportRequest())
    return add_history(workspace, name, ImportRequest()).history


def iter_project_imports(
    workspace: Workspace, request: ImportRequest
) -> Generator[tuple[str, ImportRequest, SharedInputs | None]]:
    """Yield the arguments of `add_history` for each RTPTorrent project in one input, which is opened once."""
    if not (request.paths or workspace.settings.fetch or rtptorrent.is_archive_cached(workspace)):
        yield from ((project, replace(request, project=project), None) for project in rtptorrent.PROJECTS)
        return
    with open_request_paths(workspace, request) as trees:
        if len(trees) > 1 or not (projects := rtptorrent.find_project_tables(trees[0])):
            raise ColemanError(
                "--all takes one directory or archive with OWNER@REPO/OWNER@REPO.csv files. Check the path."
            )
        with create_staging_directory(workspace.cache) as staging_directory:
            shared = SharedInputs(trees, staging_directory)
            yield from ((project, replace(request, project=project), shared) for project in projects)


def _is_stored_or_declared(workspace: Workspace, name: str) -> bool:
    has_version = get_latest_version(get_history_directory(workspace, name)) > 0
    return has_version or get_declaration_path(workspace, name).exists()


def _find_downloaded_sources(
    workspace: Workspace, request: ImportRequest, previous: History | None
) -> list[SourceFile]:
    """Offline, return the sources of `previous` that `request` would download again."""
    if previous and not workspace.settings.fetch and rtptorrent.was_downloaded(request, previous.manifest.sources):
        kinds = ("table", "export", "commits", "patches") if request.groups else ("table", "export")
        return load_cached_sources(workspace, [source for source in previous.manifest.sources if source.kind in kinds])
    return []


def _has_same_inputs(history: History, files: list[SourceFile], options: ImportOptions) -> bool:
    manifest, sources = history.manifest, [file.source for file in files]
    return compute_history_identity(manifest.parent, sources, options, manifest.reader_version) == history.identity


def _verify_unchanged(workspace: Workspace, history: History) -> ImportResult:
    history = open_history(workspace, history.name, history.manifest.version)
    history.verify_parts("observations")
    history.verify_parts("jobs")
    return ImportResult(history, 0, 0)
