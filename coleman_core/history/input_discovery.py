"""Stage 1 of an import: opens the paths and URLs of a request, verifies their pins, and detects their format."""

import os
import stat
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import polars as pl

from coleman_core import progress
from coleman_core.errors import ColemanError
from coleman_core.history.export_file import HEADER_NAME
from coleman_core.history.formats import rtptorrent
from coleman_core.history.formats.dispatch import detect_members
from coleman_core.history.formats.table import TABLE_SUFFIXES
from coleman_core.history.models import SourceKind
from coleman_core.history.request import ImportRequest, parse_pin
from coleman_core.sources.archives import (
    ZIP_MAGIC,
    Directory,
    FileTree,
    SingleFile,
    ZipArchive,
    translate_archive_errors,
)
from coleman_core.sources.cache import Pin, require_fetch_permission
from coleman_core.sources.endpoints import Endpoint, is_http_url, redact_url
from coleman_core.store.file_records import compute_file_record
from coleman_core.store.publish import create_staging_directory
from coleman_core.store.workspace import Workspace
from coleman_core.tables.parquet import translate_polars_errors, write_parquet


class DiscoveredInput(NamedTuple):
    """The members to import from one path or URL."""

    tree: FileTree
    kind: SourceKind
    member_names: list[str]


@contextmanager
def discover_inputs(
    workspace: Workspace, history_name: str, request: ImportRequest, open_trees: Sequence[FileTree] = ()
) -> Iterator[list[DiscoveredInput]]:
    """Yield the inputs of `request`, which all have one kind. `open_trees` are its paths, if they are already open."""
    with ExitStack() as stack:
        inputs = []
        for tree in open_trees or stack.enter_context(open_request_paths(workspace, request)):
            if isinstance(tree, ZipArchive) and HEADER_NAME in tree.visible_names:
                raise ColemanError(f"{tree.origin} is an exported history. Add it with `coleman history merge`.")
            kind, member_names = detect_members(tree, history_name, request)
            _report_hidden_files(tree, member_names)
            inputs.append(DiscoveredInput(tree, kind, rtptorrent.exclude_commit_files(member_names)))
        _validate_options({item.kind for item in inputs}, request)
        yield inputs


@contextmanager
def open_request_paths(workspace: Workspace, request: ImportRequest) -> Iterator[list[FileTree]]:
    pin = parse_pin(request.sha256)
    if pin and len(request.paths) > 1:
        raise ColemanError("--sha256 pins one file or archive. Pass one PATH with it.")
    with ExitStack() as stack:
        trees = []
        for path in request.paths or (rtptorrent.ARCHIVE_URL,):
            if not isinstance(path, str):
                trees.append(_open_frame(workspace, path, pin, stack))
            elif is_http_url(path):
                trees.append(_open_url(workspace, path, pin or rtptorrent.get_download_pin(workspace, request), stack))
            else:
                trees.append(_open_local_path(path, pin, request, stack))
        yield trees


def _report_hidden_files(tree: FileTree, member_names: list[str]) -> None:
    """A hidden table is often an editor's copy of a visible one, so it is named and not read."""
    if not isinstance(tree, SingleFile) and member_names[0].lower().endswith(TABLE_SUFFIXES):
        for name in tree.hidden_names:
            if name.lower().endswith(TABLE_SUFFIXES):
                progress.report_message(f"{tree.origin}/{name} is hidden: skipped. Pass its path to add it.")


def _validate_options(kinds: set[SourceKind], request: ImportRequest) -> None:
    options = request.options
    if len(kinds) > 1:
        raise ColemanError("These paths mix formats, such as tables and JUnit reports. Add each format separately.")
    if "reports" in kinds:
        if options.columns or options.outcomes or options.unit or request.commits or request.member_sha256:
            raise ColemanError("The paths are JUnit reports, but an option applies only to tables. Omit it.")
    elif request.build is not None or options.by == "class":
        raise ColemanError("--build and --by are for JUnit reports. For a table, see --build-column.")


def _open_frame(
    workspace: Workspace, frame: pl.DataFrame | pl.LazyFrame, pin: Pin | None, stack: ExitStack
) -> FileTree:
    """A frame is imported as a Parquet file, so that validation can recompute the history from the cache."""
    if pin:
        raise ColemanError("sha256 pins a file or an archive, and cannot be used with a frame. Omit it.")
    path = stack.enter_context(create_staging_directory(workspace.cache)) / "frame.parquet"
    return SingleFile(str(write_frame(path, frame)), type(frame).__name__)


def write_frame(path: Path, frame: pl.DataFrame | pl.LazyFrame) -> Path:
    with translate_polars_errors(lambda reason: ColemanError(f"The frame cannot be imported: {reason}. Correct it.")):
        write_parquet(path, frame.lazy().collect())
    return path


def _open_local_path(path: str, pin: Pin | None, request: ImportRequest, stack: ExitStack) -> FileTree:
    try:
        status = os.stat(path)  # noqa: PTH116 (`Path("")` is the working directory)
    except FileNotFoundError:
        raise ColemanError(f"{path} does not exist. Check the path.") from None
    if stat.S_ISDIR(status.st_mode):
        if pin:
            raise ColemanError(f"{path} is a directory, and --sha256 pins a file. Use --member-sha256.")
        return Directory(path, path)
    if not stat.S_ISREG(status.st_mode):
        raise ColemanError(f"{path} is not a regular file. Save its content to a file first.")
    if pin := pin or rtptorrent.get_local_pin(path, status.st_size, request):
        with progress.track_task(f"Verifying {path}"):
            pin.verify_record(compute_file_record(Path(path)), path)
    return _open_file(path, path, stack, pinned=bool(pin))


def _open_file(path: str, origin: str, stack: ExitStack, *, pinned: bool) -> FileTree:
    suffix = origin.rpartition(".")[2].lower()
    if suffix in ("xls", "xlsx", "ods"):
        raise ColemanError(f"{origin} is a workbook. Save the sheet as CSV, and add that file.")
    with Path(path).open("rb") as file:
        is_zip = suffix == "zip" or (suffix != "xml" and file.read(len(ZIP_MAGIC)) == ZIP_MAGIC)
    if not is_zip:
        return SingleFile(path, origin, pinned)
    with translate_archive_errors(origin):
        return ZipArchive(stack.enter_context(zipfile.ZipFile(path)), origin, pinned)


def _open_url(workspace: Workspace, url: str, pin: Pin | None, stack: ExitStack) -> FileTree:
    """Download a pinned file completely. Read an unpinned ZIP archive by range requests."""
    # These load requests, which a local import does not need.
    from coleman_core.sources.download import download_pinned_file
    from coleman_core.sources.http import RangesUnsupportedError
    from coleman_core.sources.remote_zip import open_remote_zip

    origin = redact_url(url)
    endpoint = rtptorrent.locate_archive() if url == rtptorrent.ARCHIVE_URL else Endpoint(url, origin)
    if pin:
        return _open_file(str(download_pinned_file(workspace, endpoint, pin)), origin, stack, pinned=True)
    require_fetch_permission(workspace, origin)
    if origin.lower().endswith((".csv", ".tsv", ".parquet", ".xml")):
        raise ColemanError(f"--sha256 is required for {origin}: it is not a ZIP archive, so it has no CRC to verify.")
    stack.enter_context(translate_archive_errors(origin))
    try:
        return ZipArchive(stack.enter_context(open_remote_zip(endpoint)), origin, remote=True)
    except RangesUnsupportedError as error:
        raise ColemanError(
            f"{error} To download the complete file, pass --whole for RTPTorrent's archive (5 GB), "
            "or --sha256 for another."
        ) from error
