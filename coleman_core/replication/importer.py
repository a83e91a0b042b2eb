"""`coleman import`: verifies a package, and takes it into an empty workspace. None of its code runs."""

import shutil
from dataclasses import replace
from pathlib import Path

from coleman_core import progress
from coleman_core.artifact_kinds import list_store_entries
from coleman_core.errors import ColemanError
from coleman_core.evidence.cells import Cell, list_cell_ids, write_entry
from coleman_core.replication.manifest import (
    MANIFEST_NAME,
    PACKAGE_DIRECTORY,
    README_NAME,
    PackageManifest,
    get_package_directory,
)
from coleman_core.replication.repeated_cells import find_repeated_cells
from coleman_core.sources.archives import ZIP_MAGIC, ArchiveMember, open_archive
from coleman_core.sources.cache import publish_to_cache
from coleman_core.sources.spec import FileSelection
from coleman_core.store.documents import MAX_DOCUMENT_BYTES, read_document
from coleman_core.store.file_records import compute_file_record, verify_file
from coleman_core.store.findings import RuleViolationError
from coleman_core.store.publish import create_staging_directory, publish_bytes, publish_directory
from coleman_core.store.workspace import Workspace
from coleman_core.validation import validate_store


def import_package(workspace: Workspace, archive_path: Path) -> PackageManifest:
    """Nothing is stored unless the whole package validates. Called again, it completes or verifies the import."""
    with (
        create_staging_directory(workspace.output) as directory,
        create_staging_directory(workspace.cache) as cache_directory,
    ):
        staged = replace(workspace, output=directory / "output", cache=cache_directory / "cache")
        try:
            manifest = _extract_package(workspace, archive_path.expanduser(), directory, cache_directory)
            cells = find_repeated_cells(staged, manifest.cells)
            for finding in validate_store(staged).findings:
                raise RuleViolationError(finding)
        except RuleViolationError as violation:
            finding = violation.finding
            name = finding.path.removeprefix(f"{directory}/").removeprefix(f"{cache_directory}/")
            raise ColemanError(
                f"{archive_path} is not a valid package. {name}: {finding.message} [{finding.id}]. Get another copy."
            ) from None
        for name, record in manifest.files.items():
            if name.startswith("cache/"):
                publish_to_cache(workspace, cache_directory / name, record)
        for entry in manifest.entries:
            publish_directory(staged.output.joinpath(*entry), workspace.output.joinpath(*entry))
        _write_cell_pointers(workspace, manifest, cells)
        # The manifest comes last, and marks the import as complete.
        package_names = [name for name in manifest.files if name.startswith(f"{PACKAGE_DIRECTORY}/")]
        for name in (*package_names, README_NAME, MANIFEST_NAME):
            destination = get_package_directory(workspace) / name.removeprefix(f"{PACKAGE_DIRECTORY}/")
            publish_bytes(destination, (directory / name).read_bytes())
    return manifest


def _extract_package(
    workspace: Workspace, archive_path: Path, directory: Path, cache_directory: Path
) -> PackageManifest:
    with archive_path.open("rb") as file:
        if file.read(len(ZIP_MAGIC)) != ZIP_MAGIC:
            raise ColemanError(f"{archive_path} is not a ZIP archive. Name a file that `coleman export` wrote.")
    with open_archive(archive_path, str(archive_path)) as archive:
        members = {member.name: member for member in archive.iter_members(FileSelection())}
        if MANIFEST_NAME not in members or members[MANIFEST_NAME].size > MAX_DOCUMENT_BYTES:
            raise ColemanError(f"{archive_path} has no {MANIFEST_NAME}. Name a file that `coleman export` wrote.")
        _extract_member(members[MANIFEST_NAME], directory / MANIFEST_NAME)
        manifest = read_document(directory / MANIFEST_NAME, PackageManifest)
        _require_empty_workspace(workspace, manifest, directory / MANIFEST_NAME)
        if README_NAME not in manifest.files or not manifest.entries:
            raise ColemanError(f"{archive_path} has no results or no {README_NAME}. Export it again.")
        if (size := sum(record.size for record in manifest.files.values())) > shutil.disk_usage(directory).free:
            raise ColemanError(f"{archive_path} unpacks to {size:,} bytes, which {workspace.output} has no space for.")
        with progress.track_task("Unpacking", len(manifest.files)) as advance:
            for name, record in manifest.files.items():
                path = (cache_directory if name.startswith("cache/") else directory) / name
                if name in members and members[name].size == record.size:
                    _extract_member(members[name], path)
                verify_file(path, record)
                advance(1)
    return manifest


def _extract_member(member: ArchiveMember, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with member.open() as source, path.open("xb") as target:
        shutil.copyfileobj(source, target)


def _require_empty_workspace(workspace: Workspace, manifest: PackageManifest, manifest_path: Path) -> None:
    """A workspace may hold an earlier import of this package, complete or not."""
    imported_path = get_package_directory(workspace) / MANIFEST_NAME
    if imported_path.exists():
        is_accepted = compute_file_record(imported_path) == compute_file_record(manifest_path)
    else:
        entries = list_store_entries(workspace)
        is_accepted = set(entries) <= set(manifest.entries) and set(list_cell_ids(workspace)) <= manifest.cells.keys()
        is_accepted &= all(_has_entry_files(workspace, manifest, f"output/{entry}/") for entry in entries)
    if not is_accepted:
        raise ColemanError(f"The workspace {workspace.home} is not empty. Set COLEMAN_HOME to a new directory.")


def _has_entry_files(workspace: Workspace, manifest: PackageManifest, prefix: str) -> bool:
    records = {
        workspace.output / name.removeprefix("output/"): record
        for name, record in manifest.files.items()
        if name.startswith(prefix)
    }
    return all(path.is_file() and compute_file_record(path) == record for path, record in records.items())


def _write_cell_pointers(workspace: Workspace, manifest: PackageManifest, cells: list[Cell]) -> None:
    """A cell that the workspace already has stays as it is."""
    known_cells = set(list_cell_ids(workspace))
    for cell in (cell for cell in cells if cell.recipe.id not in known_cells):
        key, value = ("trial", manifest.cells[cell.recipe.id]) if cell.context else ("preset", cell.recipe.id)
        write_entry(workspace.home / "recipes" / f"{cell.recipe.id}.toml", f'{key} = "{value}"\n')
