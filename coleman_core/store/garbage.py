"""Files and directories that nothing needs any more, and their atomic deletion."""

import shutil
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from coleman_core.store.publish import STAGING_DIRECTORY_NAME, fsync_path

type GarbageKind = Literal["source", "replay", "runs", "checkpoint", "staging", "report", "history"]


class Garbage(NamedTuple):
    kind: GarbageKind
    path: Path


def measure_garbage(items: Iterable[Garbage]) -> list[int]:
    """Return the bytes that deleting each item frees, in order. A file is freed with its last hard link."""
    link_counts: dict[tuple[int, int], int] = {}

    def unlink_file(path: Path) -> int:
        with suppress(FileNotFoundError):
            status = path.lstat()
            inode = status.st_dev, status.st_ino
            link_counts[inode] = link_counts.get(inode, status.st_nlink) - 1
            return 0 if link_counts[inode] or path.is_dir(follow_symlinks=False) else status.st_size
        return 0

    return [sum(map(unlink_file, [item.path, *item.path.rglob("*")])) for item in items]


def delete_garbage(root: Path, items: Sequence[Garbage]) -> None:
    """Delete `items`, which are under `root`, in order. After a kill, each is either complete or absent."""
    for item in items:
        if not item.path.is_dir(follow_symlinks=False):
            item.path.unlink(missing_ok=True)
        elif item.kind == "staging":
            shutil.rmtree(item.path, ignore_errors=True)
        else:
            (root / STAGING_DIRECTORY_NAME).mkdir(exist_ok=True)
            hidden_path = item.path.rename(root / STAGING_DIRECTORY_NAME / uuid.uuid4().hex)
            # It must be gone, also after a power failure, before what it refers to.
            if item.kind in ("report", "replay", "history"):
                fsync_path(item.path.parent)
            shutil.rmtree(hidden_path, ignore_errors=True)
