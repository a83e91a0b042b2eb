"""Stage 2 of an import: copies the inputs into a staging directory of the cache, and later publishes them there."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from coleman_core.history.formats.rtptorrent import find_commit_file, find_patch_file
from coleman_core.history.input_discovery import DiscoveredInput
from coleman_core.history.models import HistorySource, SourceFile, SourceKind, VerificationMethod
from coleman_core.history.removed_jobs import read_removed_keys
from coleman_core.history.report_staging import stage_reports
from coleman_core.history.repository import History
from coleman_core.history.request import ImportRequest, parse_pin
from coleman_core.history.table_copy import copy_table
from coleman_core.sources.archives import FileTree, ZipArchive
from coleman_core.sources.cache import Pin, get_cache_path, publish_to_cache, verify_cached_file
from coleman_core.sources.endpoints import format_origin, replace_surrogates
from coleman_core.store.file_records import FileRecord, compute_file_record
from coleman_core.store.workspace import Workspace


@dataclass(frozen=True)
class SharedInputs:
    """What the imports of `--all` share, so that the archive is opened once and the commit file is extracted once."""

    trees: Sequence[FileTree]
    staging_directory: Path
    # By the origin of the tree and the member's name.
    commit_files: dict[tuple[str, str], SourceFile] = field(default_factory=dict)


def stage_sources(
    workspace: Workspace,
    staging_directory: Path,
    inputs: Sequence[DiscoveredInput],
    request: ImportRequest,
    previous: History | None,
    stored_jobs: pl.DataFrame,
    shared: SharedInputs | None,
) -> list[SourceFile]:
    """Return the staged files, or an empty list if `stored_jobs`, the jobs of `previous`, contain every build."""
    stored_sources = previous.manifest.sources if previous else ()
    if inputs[0].kind == "reports":
        return stage_reports(staging_directory / "reports", inputs, request, stored_jobs, read_removed_keys(previous))
    pin = parse_pin(request.member_sha256)
    members = [(item.tree, name) for item in inputs for name in item.member_names]
    files = [
        _stage_member(workspace, staging_directory / str(index), inputs[0].kind, member, pin, stored_sources)
        for index, member in enumerate(members)
    ]
    files = list({file.source.sha256: file for file in files}.values())
    if inputs[0].kind == "table" and (member := find_commit_file(*members[0], request)):
        shared = shared or SharedInputs((), staging_directory)
        key = (member[0].origin, member[1])
        if key not in shared.commit_files:
            staged_path = shared.staging_directory / f"commits-{len(shared.commit_files)}"
            shared.commit_files[key] = _stage_member(workspace, staged_path, "commits", member, None, stored_sources)
        files.append(shared.commit_files[key])
        if request.changes is None and (member := find_patch_file(*members[0])):
            files.append(_stage_member(workspace, staging_directory / "patches", "patches", member, None, ()))
    return files


def describe_staged_file(path: Path, kind: SourceKind, origin: str) -> SourceFile:
    record = compute_file_record(path)
    return SourceFile(HistorySource(kind=kind, sha256=record.sha256, size=record.size, origin=origin), path, origin)


def publish_sources(workspace: Workspace, files: Sequence[SourceFile]) -> None:
    for source, path, _ in files:
        if path != get_cache_path(workspace, source.sha256):
            publish_to_cache(workspace, path, FileRecord(size=source.size, sha256=source.sha256))


def are_cached(workspace: Workspace, sources: Sequence[HistorySource]) -> bool:
    return all(get_cache_path(workspace, source.sha256).exists() for source in sources)


def _stage_member(
    workspace: Workspace,
    staged_path: Path,
    kind: SourceKind,
    location: tuple[FileTree, str],
    pin: Pin | None,
    stored_sources: Sequence[HistorySource],
) -> SourceFile:
    """A remote member with the origin, name and CRC of one of `stored_sources` is not downloaded again."""
    tree, name = location
    label = f"{tree.origin}/{name}" if name else tree.origin
    crc32 = tree.file.getinfo(name).CRC if isinstance(tree, ZipArchive) else None
    if isinstance(tree, ZipArchive) and tree.remote:
        for source in stored_sources:
            is_same = (source.origin, source.member, source.crc32) == (tree.origin, name, crc32)
            if is_same and (not pin or pin.sha256 == source.sha256) and are_cached(workspace, [source]):
                return SourceFile(source, verify_cached_file(workspace, source.sha256), label)
    member = tree.get_member(name)
    with member.open() as stream:
        record = copy_table(stream, member.size, staged_path, label)
    if pin:
        pin.verify_record(record, label)
    source = HistorySource(
        kind=kind,
        sha256=record.sha256,
        size=record.size,
        origin=format_origin(tree.origin),
        member=replace_surrogates(name) or None,
        crc32=crc32,
        checked="pin" if pin else _get_verification_method(tree),
    )
    return SourceFile(source, staged_path, label)


def _get_verification_method(tree: FileTree) -> VerificationMethod:
    if isinstance(tree, ZipArchive):
        return "archive-pin" if tree.pinned else "crc"
    return "pin" if tree.pinned else "unpinned"
