"""Shared and exclusive locks on directories. They keep deletions away from readers and writers, and write nothing."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl


def acquire_shared_lock(directory: Path) -> AbstractContextManager[None]:
    """Wait for any deletion to end, and prevent the next one. A directory that does not exist needs no lock."""
    return _wait_for_lock(directory, is_exclusive=False)


def acquire_exclusive_lock(directory: Path) -> AbstractContextManager[None]:
    """Wait for every reader and writer, for a deletion that the user asked for."""
    return _wait_for_lock(directory, is_exclusive=True)


@contextmanager
def _wait_for_lock(directory: Path, *, is_exclusive: bool) -> Iterator[None]:
    with ExitStack() as stack:
        if sys.platform != "win32":
            # Where the file system has no such locks, `try_exclusive_lock` fails too.
            with suppress(OSError):
                fcntl.flock(_open_directory(directory, stack), fcntl.LOCK_EX if is_exclusive else fcntl.LOCK_SH)
        yield


@contextmanager
def try_exclusive_lock(directory: Path) -> Iterator[bool]:
    """Yield whether the lock was acquired, without waiting. It never is on Windows."""
    with ExitStack() as stack:
        is_acquired = False
        if sys.platform != "win32":
            with suppress(OSError):
                fcntl.flock(_open_directory(directory, stack), fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_acquired = True
        yield is_acquired


def _open_directory(directory: Path, stack: ExitStack) -> int:
    descriptor = os.open(directory, os.O_RDONLY)
    stack.callback(os.close, descriptor)
    return descriptor
