"""One path with all native rows of a version, for other programs. It is created on demand, and can be deleted."""

import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from coleman_core.history.models import HistoryPart
from coleman_core.history.repository import History
from coleman_core.store.file_records import verify_file
from coleman_core.store.findings import Rule
from coleman_core.store.identifiers import list_visible_names
from coleman_core.store.publish import create_staging_directory, publish_directory

UNLISTED_NATIVE_FILE = Rule(
    "history.view",
    "A version's `native` directory has a file that its manifest does not list.",
    "Delete the directory: `coleman history show` creates it again.",
)
VIEWS_DIRECTORY = ".native"
# A copy of the store turns each view's hard links into files, so only a few are kept.
_MAX_VIEWS = 2


def create_native_view(history: History) -> Path:
    """Return the version's Parquet file or, if it has several parts, a directory with a file for each."""
    if len(history.manifest.parts) == 1:
        return history.directory / "native.parquet"
    view = _get_view_directory(history)
    if list_visible_names(view) == list(map(_get_file_name, history.manifest.parts)):
        return view
    if not os.access(history.root, os.W_OK):
        _write_view(history, temporary_directory := Path(tempfile.mkdtemp(prefix="coleman-native-")), shutil.copyfile)
        return temporary_directory
    other_names = [name for name in list_visible_names(view.parent) if name != view.name]
    with create_staging_directory(history.root.parent.parent) as staging_directory:
        _write_view(history, staging_directory, os.link)
        if list_visible_names(view) not in ([], list_visible_names(staging_directory)):
            shutil.rmtree(view, ignore_errors=True)
        publish_directory(staging_directory, view)
        for name in other_names[: 1 - _MAX_VIEWS]:
            with suppress(FileNotFoundError):  # Another process was first.
                (view.parent / name).rename(staging_directory.with_name(name))
    return view


def verify_native_view(history: History) -> None:
    """A missing file is no finding, because the view is then created again."""
    view = _get_view_directory(history)
    names = list_visible_names(view)
    parts_by_name = {_get_file_name(part): part for part in history.manifest.parts} if names else {}
    for name in names:
        path = view / name
        UNLISTED_NATIVE_FILE.require(name in parts_by_name, path, "the file is not a part of this version")
        if parts_by_name[name].head:
            from coleman_core.tables.parquet import read_parquet  # It loads Polars.

            is_equal = read_parquet(path, UNLISTED_NATIVE_FILE).equals(
                history.scan_parts([parts_by_name[name]], "native").collect()
            )
            UNLISTED_NATIVE_FILE.require(is_equal, path, "the file does not have the rows of its part")
        else:
            verify_file(path, parts_by_name[name].native)


def _get_view_directory(history: History) -> Path:
    return history.root / VIEWS_DIRECTORY / f"{history.directory.name}-{history.identity[:12]}"


def _get_file_name(part: HistoryPart) -> str:
    return f"{part.version:09}{f'-{part.head.native}' if part.head else ''}.parquet"


def _write_view(history: History, directory: Path, add_file: Callable[[Path, Path], object]) -> None:
    for part in history.manifest.parts:
        path = directory / _get_file_name(part)
        if not part.head:
            add_file(history.get_part_path(part, "native"), path)
            continue
        # The head of a large part is written once, and passed from view to view.
        for earlier_path in (history.root / VIEWS_DIRECTORY).glob(f"*/{path.name}"):
            with suppress(FileNotFoundError, FileExistsError):
                add_file(earlier_path, path)
        if not path.exists():
            with path.open("wb") as file:
                history.scan_parts([part], "native").sink_parquet(file)
