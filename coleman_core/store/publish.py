"""Atomic publication: write under a hidden name, fsync, then link or rename. Stored files are never overwritten."""

import errno
import filecmp
import os
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from coleman_core.errors import ColemanError
from coleman_core.store.directory_locks import acquire_shared_lock
from coleman_core.store.locks import LockHeldError, acquire_lock

# A staging directory is created just before its lock is acquired, so a younger one is never removed as abandoned.
_MIN_ABANDONED_AGE_SECONDS = 60
_OWNER_LOCK = "owner.lock"
STAGING_DIRECTORY_NAME = ".staging"


class PublishConflictError(ColemanError):
    """The destination already holds different content."""


def publish_bytes(destination: Path, data: bytes) -> None:
    with create_temporary_sibling(destination) as staged_path:
        staged_path.write_bytes(data)
        publish_file(staged_path, destination)


def replace_bytes(destination: Path, data: bytes) -> None:
    """Write one of the few mutable files, such as the settings. A crash leaves either the old or the new bytes."""
    with create_temporary_sibling(destination) as staged_path:
        staged_path.write_bytes(data)
        fsync_path(staged_path)
        staged_path.replace(destination)
    fsync_path(destination.parent)


def publish_file(staged_path: Path, destination: Path) -> None:
    """Hard-link a complete file to `destination`. Writers of identical bytes all succeed."""
    _create_directory(destination.parent)
    fsync_path(staged_path)
    try:
        os.link(staged_path, destination)
    except FileExistsError:
        if not filecmp.cmp(staged_path, destination, shallow=False):
            raise PublishConflictError(
                f"{destination} already holds different bytes, and the store never overwrites. "
                "Run `coleman validate` to see whether it is corrupt."
            ) from None
    fsync_path(destination.parent)


def publish_directory(staging_directory: Path, destination: Path) -> bool:
    """Rename a complete, non-empty directory to `destination`, so that no reader sees a part of it.

    Return False if another writer was first. The caller then reads and verifies that writer's result.
    """
    _create_directory(destination.parent)
    for path in [*staging_directory.rglob("*"), staging_directory]:
        fsync_path(path)
    try:
        staging_directory.rename(destination)
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
            return False
        raise
    fsync_path(destination.parent)
    return True


@contextmanager
def create_temporary_sibling(destination: Path) -> Iterator[Path]:
    """Yield an unused hidden path beside `destination`, and remove its file afterwards."""
    _create_directory(destination.parent)
    staged_path = destination.with_name(f".{uuid.uuid4().hex}.staged")
    try:
        yield staged_path
    finally:
        staged_path.unlink(missing_ok=True)


@contextmanager
def create_staging_directory(root: Path) -> Iterator[Path]:
    """Yield an empty directory on `root`'s file system. If this process is killed, a later call removes it.

    Until it exits, `coleman gc` deletes no source. A writer of sources keeps one until its manifest is published.
    """
    staging_root = root / STAGING_DIRECTORY_NAME
    _create_directory(staging_root)
    _remove_abandoned_directories(staging_root)
    locked_directory = staging_root / uuid.uuid4().hex
    try:
        with acquire_shared_lock(root):
            (locked_directory / "staged").mkdir(parents=True)
            with acquire_lock(locked_directory / _OWNER_LOCK):
                yield locked_directory / "staged"
    except Exception as error:
        if not isinstance(error, ColemanError):
            _raise_if_disk_full(locked_directory, root)
        raise
    finally:
        shutil.rmtree(locked_directory, ignore_errors=True)


def _raise_if_disk_full(directory: Path, root: Path) -> None:
    """Polars reports a full disk as malformed Parquet, sometimes without the cause, so test with a write."""
    try:
        (directory / "probe").write_bytes(bytes(2**20))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise OSError(error.errno, error.strerror, str(root)) from error


def _remove_abandoned_directories(staging_root: Path) -> None:
    for directory in staging_root.iterdir():
        with suppress(LockHeldError, OSError):
            if time.time() - directory.stat().st_mtime > _MIN_ABANDONED_AGE_SECONDS:
                with acquire_lock(directory / _OWNER_LOCK, error_if_held="in use"):
                    shutil.rmtree(directory)


def _create_directory(directory: Path) -> None:
    """A new directory survives a power failure only after its parent has been synced."""
    if not directory.is_dir():
        _create_directory(directory.parent)
        directory.mkdir(exist_ok=True)
        fsync_path(directory.parent)


def fsync_path(path: Path) -> None:
    # Windows cannot open a directory, and syncs only a descriptor that is open for writing.
    if sys.platform == "win32" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
