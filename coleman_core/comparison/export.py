"""`--export`: copies a stored report to a directory outside the store."""

import shutil
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Protocol

from coleman_core.comparison.repository import REPORT_FILENAME
from coleman_core.errors import ColemanError
from coleman_core.replay.repository import REPLAY_MANIFEST_NAME
from coleman_core.store.documents import Document, Sha256, read_document
from coleman_core.store.file_records import FileRecord, RelativePath, compute_file_record
from coleman_core.store.findings import RuleViolationError
from coleman_core.store.publish import create_temporary_sibling
from coleman_core.store.workspace import Workspace


class ReportManifest(Protocol):
    @property
    def files(self) -> Mapping[str, FileRecord]: ...


class StoredReport(Protocol):
    @property
    def directory(self) -> Path: ...

    @property
    def manifest(self) -> ReportManifest: ...


class _ExportedManifest(Document, extra="ignore"):
    """What the manifests of all kinds of report share."""

    identity: Sha256
    files: dict[RelativePath, FileRecord]


def resolve_export_directory(workspace: Workspace, destination: str | PathLike[str]) -> Path:
    directory = Path(destination).expanduser().resolve()
    if any(directory.is_relative_to(root) for root in (workspace.output, workspace.cache)):
        raise ColemanError(f"The export directory {directory} is inside the store. Choose a directory outside it.")
    if file := next((path for path in (directory, *directory.parents) if path.is_file()), None):
        raise ColemanError(f"Cannot export to {directory}: {file} is a file. Choose another directory.")
    return directory


def export_comparison(workspace: Workspace, comparison: StoredReport, destination: str | PathLike[str]) -> Path:
    """Return the path of the exported page. Replaces a previous export, but no file that the user created or edited."""
    directory = resolve_export_directory(workspace, destination)
    records = {
        **comparison.manifest.files,
        REPLAY_MANIFEST_NAME: compute_file_record(comparison.directory / REPLAY_MANIFEST_NAME),
    }
    replaceable = _list_unmodified_export_files(directory)
    for filename, record in records.items():
        path = directory / filename
        if path.exists() and filename not in replaceable and not _matches_record(path, record):
            raise ColemanError(
                f"--export would overwrite {path}, which does not match a previous export. "
                "Move the file or choose another directory."
            )
    # A stale figure from the previous export would appear to belong to this report.
    for filename in replaceable - records.keys():
        (directory / filename).unlink()
    for filename in records:
        with create_temporary_sibling(directory / filename) as temporary_path:
            shutil.copyfile(comparison.directory / filename, temporary_path)
            temporary_path.replace(directory / filename)
    return directory / REPORT_FILENAME


def read_exported_identity(path: Path) -> str | None:
    """Return the identity of the report if `path` is an export directory or a file directly in one."""
    try:
        return read_document(
            (path.parent if path.is_file() else path) / REPLAY_MANIFEST_NAME, _ExportedManifest
        ).identity
    except RuleViolationError:
        return None


def _list_unmodified_export_files(directory: Path) -> set[str]:
    """Return the files of a previous export in `directory` that still match its manifest."""
    try:
        records = read_document(directory / REPLAY_MANIFEST_NAME, _ExportedManifest).files
    except RuleViolationError:
        return set()
    return {
        REPLAY_MANIFEST_NAME,
        *(name for name, record in records.items() if _matches_record(directory / name, record)),
    }


def _matches_record(path: Path, record: FileRecord) -> bool:
    return path.is_file() and compute_file_record(path) == record
