"""Detects changes to a store entry from file metadata alone, so that unchanged entries are not validated again."""

import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from coleman_core.artifact_kinds import StoreEntry, load_artifact_kind
from coleman_core.errors import ColemanError
from coleman_core.store.workspace import Workspace

_MAX_CACHED_DOCUMENTS = 4096

_references_by_entry: dict[Path, tuple[str, list[Path]]] = {}


def compute_fingerprint(workspace: Workspace, entry: StoreEntry) -> str:
    """Digest the names, sizes and status-change times of the entry's files and of those that it references."""
    directory = workspace.output.joinpath(*entry)
    own_digest = _digest_metadata([directory])
    cached_digest, references = _references_by_entry.get(directory, ("", []))
    if cached_digest != own_digest:
        found: set[Path] = set()
        with suppress(ColemanError):  # Repairing a document that cannot be read changes `own_digest`.
            found.update(load_artifact_kind(entry.directory).list_references(workspace, entry.name))
        _references_by_entry[directory] = own_digest, (references := sorted(found))
    return own_digest + _digest_metadata(references)


def _digest_metadata(paths: Iterable[Path]) -> str:
    digest = hashlib.blake2b(digest_size=8)
    pending = list(map(str, paths))
    while pending:
        path = pending.pop()
        try:
            if os.path.isdir(path):  # noqa: PTH112 (`Path` would double the cost of this loop)
                pending += sorted(child.path for child in os.scandir(path) if not child.name.startswith("."))
            else:
                status = os.stat(path)  # noqa: PTH116
                digest.update(os.fsencode(f"{path} {status.st_size} {status.st_ctime_ns}\0"))
        except OSError as error:
            digest.update(os.fsencode(f"{path} {error.errno}\0"))
    return digest.hexdigest()


def cache_by_file[T](load: Callable[[Path], T], file_name: str) -> Callable[[Path], T]:
    """Cache what `load` returns for a directory, for as long as its file `file_name` is unchanged."""
    load_version = lru_cache(_MAX_CACHED_DOCUMENTS)(lambda directory, digest: load(directory))
    return lambda directory: load_version(directory, _digest_metadata([directory / file_name]))
