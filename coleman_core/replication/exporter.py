"""`coleman export`: writes stored results, with everything that they reference, as one ZIP archive."""

import os
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import tomlkit

from coleman_core import __version__, progress
from coleman_core.artifact_kinds import StoreEntry, list_store_entries, load_artifact_kind
from coleman_core.comparison.export import read_exported_identity
from coleman_core.errors import ColemanError
from coleman_core.evidence.index import list_index_paths
from coleman_core.fault_comparison import repository as fault_reports
from coleman_core.fault_comparison.engine import rebuild_comparison
from coleman_core.fault_comparison.inputs import refresh_cell_input
from coleman_core.replay.repository import truncate_digest
from coleman_core.replication.manifest import MANIFEST_NAME, PACKAGE_DIRECTORY, README_NAME, PackageManifest
from coleman_core.replication.readme import format_readme
from coleman_core.replication.redaction import (
    PathRedactor,
    list_collected_contexts,
    needs_redaction,
    write_redacted_trial,
)
from coleman_core.replication.user_code import collect_user_code
from coleman_core.store.documents import encode_document
from coleman_core.store.file_records import compute_file_record
from coleman_core.store.publish import create_staging_directory, create_temporary_sibling
from coleman_core.store.workspace import Workspace
from coleman_core.validation import resolve_target, validate_store


def export_package(
    workspace: Workspace, names: Sequence[str], archive_path: Path, code_paths: Sequence[Path] = ()
) -> PackageManifest:
    """`names` are targets of `validate`, or exported reports. `code_paths` are users' policy files."""
    archive_path = archive_path.expanduser().absolute()
    if any(archive_path.resolve().is_relative_to(root) for root in (workspace.output, workspace.cache)):
        raise ColemanError(f"{archive_path} is inside the store. Choose a file outside it.")
    if archive_path.exists() and not _is_package(archive_path):
        raise ColemanError(f"{archive_path} exists, and is not a package. Move it, or choose another file.")
    stored_entries = list_store_entries(workspace)
    entries, cached_paths = _close_references(
        workspace, {entry for name in names for entry in _resolve_name(workspace, name, stored_entries)}
    )
    if not entries:
        raise ColemanError("Name at least one trial, history or report.")
    for finding in validate_store(workspace, [str(workspace.output.joinpath(*entry)) for entry in entries]).findings:
        raise ColemanError(f"{finding.path}: {finding.message} [{finding.id}]. {finding.advice}")
    with create_staging_directory(workspace.temporary) as directory:
        staged = replace(workspace, output=directory / "output")
        redacted_trials = _stage_entries(workspace, staged, entries)
        files = {f"output/{name}": path for name, path in _list_files(staged.output)}
        files |= {f"cache/{path.relative_to(workspace.cache).as_posix()}": path for path in cached_paths}
        cells = _write_recipes(staged, directory / PACKAGE_DIRECTORY / "recipes")
        for name, data in collect_user_code(staged, code_paths).items():
            (directory / PACKAGE_DIRECTORY / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / PACKAGE_DIRECTORY / name).write_bytes(data)
        files |= {f"{PACKAGE_DIRECTORY}/{name}": path for name, path in _list_files(directory / PACKAGE_DIRECTORY)}
        files[README_NAME] = directory / README_NAME
        files[README_NAME].write_text(format_readme(staged, redacted_trials), "utf-8")
        manifest = PackageManifest(
            files={name: compute_file_record(path) for name, path in files.items()},
            cells=cells,
            redacted_trials=redacted_trials,
            package_version=__version__,
        )
        files[MANIFEST_NAME] = directory / MANIFEST_NAME
        files[MANIFEST_NAME].write_bytes(encode_document(manifest))
        _write_archive(files, archive_path)
    return manifest


def _resolve_name(workspace: Workspace, name: str, entries: list[StoreEntry]) -> list[StoreEntry]:
    """The copy of a report that `--export` wrote resolves to the stored report."""
    try:
        return resolve_target(workspace, name, entries)
    except ColemanError:
        identity = read_exported_identity(Path(name).expanduser())
        if matches := [entry for entry in entries if identity and entry.name == truncate_digest(identity)]:
            return matches
        raise


def _is_package(path: Path) -> bool:
    if not path.is_file() or not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return MANIFEST_NAME in archive.namelist() and any(name.startswith("output/") for name in archive.namelist())


def _close_references(workspace: Workspace, selected: set[StoreEntry]) -> tuple[list[StoreEntry], set[Path]]:
    """Return the entries that `selected` needs, in the order of their kinds, and the cached files."""
    entries, cached_paths, pending = set(selected), set(), list(selected)
    while pending:
        entry = pending.pop()
        for path in load_artifact_kind(entry.directory).list_references(workspace, entry.name):
            if path.is_relative_to(workspace.cache):
                cached_paths.add(path)
            elif (other := StoreEntry(*path.relative_to(workspace.output).parts[:2])) not in entries:
                entries.add(other)
                pending.append(other)
    # A cell's pins are in its trials too, and there their paths are removed.
    return [
        entry for entry in list_store_entries(workspace) if entry in entries and entry.directory != "sources"
    ], cached_paths


def _stage_entries(workspace: Workspace, staged: Workspace, entries: list[StoreEntry]) -> dict[str, str | None]:
    """Return the original index of each trial that was redacted."""
    trials = [entry.name for entry in entries if entry.directory == "trials"]
    redactor = PathRedactor(
        workspace, (context for trial in trials for context in list_collected_contexts(workspace, trial))
    )
    redacted_trials: dict[str, str | None] = {}
    with progress.track_task("Removing local paths", len(trials)) as advance:
        for trial in trials:
            if needs_redaction(workspace, trial, redactor):
                write_redacted_trial(workspace, staged, trial, redactor, with_coverage=("coverage", trial) in entries)
                indexes = sorted(list_index_paths(workspace, trial), key=lambda path: path.stat().st_size)
                redacted_trials[trial] = indexes[-1].stem if indexes else None
            advance(1)
    for entry in entries:
        source, target = (each.output.joinpath(*entry) for each in (workspace, staged))
        if entry.directory == fault_reports.ROOT_DIRECTORY:
            report = fault_reports.open_fault_comparison(source)
            if redacted_trials.keys() & report.manifest.subject.trials:
                _rebuild_report(staged, report, redactor)
                continue
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            target.symlink_to(source)
    return redacted_trials


def _rebuild_report(staged: Workspace, report: fault_reports.FaultComparison, redactor: PathRedactor) -> None:
    stored = report.read_orders().orders
    orders = {
        name: {cell: list(map(redactor.redact_text, tests)) for cell, tests in cells.items()}
        for name, cells in stored.items()
    }
    inputs = tuple(refresh_cell_input(staged, each) for each in report.manifest.subject.inputs)
    rebuild_comparison(staged, report, fault_reports.StoredOrders(orders=orders), inputs)


def _write_recipes(staged: Workspace, directory: Path) -> dict[str, str]:
    """Write each cell's recipe for reading, and return the first trial that has the cell."""
    cells: dict[str, str] = {}
    for trial in (entry.name for entry in list_store_entries(staged) if entry.directory == "trials"):
        for context in list_collected_contexts(staged, trial):
            if cells.setdefault(context.recipe.id, trial) == trial:
                directory.mkdir(parents=True, exist_ok=True)
                values = context.recipe.model_dump(mode="json", exclude_defaults=True, exclude_none=True)
                (directory / f"{context.recipe.id}.toml").write_text(tomlkit.dumps(values), "utf-8")
    return cells


def _list_files(root: Path) -> Iterator[tuple[str, Path]]:
    """Links are followed. Hidden names are locks, staging files and views."""
    for parent, directory_names, file_names in os.walk(root, followlinks=True):
        directory_names[:] = [name for name in directory_names if not name.startswith(".")]
        paths = (Path(parent, name) for name in file_names if not name.startswith("."))
        yield from ((path.relative_to(root).as_posix(), path) for path in paths)


def _write_archive(files: dict[str, Path], archive_path: Path) -> None:
    """The archive records no time, owner or link."""
    with create_temporary_sibling(archive_path) as staged_path, progress.track_task("Writing", len(files)) as advance:
        with zipfile.ZipFile(staged_path, "w") as archive:
            for name, path in sorted(files.items()):
                info = zipfile.ZipInfo(name)
                info.file_size, info.external_attr = path.stat().st_size, 0o100644 << 16
                info.compress_type = zipfile.ZIP_STORED if name.endswith(".parquet") else zipfile.ZIP_DEFLATED
                with path.open("rb") as source, archive.open(info, "w") as target:
                    shutil.copyfileobj(source, target)
                advance(1)
        staged_path.replace(archive_path)
