"""File locks. The kernel releases one when its owner dies, so a held lock always means a live owner."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from coleman_core.errors import ColemanError


class LockHeldError(ColemanError):
    """Another live process or thread holds the lock."""


@contextmanager
def acquire_lock(path: Path, *, error_if_held: str | None = None) -> Iterator[None]:
    """Wait for the lock or, if `error_if_held` is set, raise `LockHeldError` with that message at once."""
    try:
        lock = FileLock(path, blocking=error_if_held is None, poll_interval=0.02).acquire()
    except Timeout:
        raise LockHeldError(error_if_held) from None
    with lock:
        yield
