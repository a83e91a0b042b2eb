"""Pinned downloads into the cache. An interrupted download resumes, also in a later process."""

import shutil
from contextlib import closing
from itertools import chain
from pathlib import Path

from coleman_core import progress
from coleman_core.errors import ColemanError
from coleman_core.sources.cache import (
    Pin,
    get_cache_path,
    publish_to_cache,
    require_fetch_permission,
    verify_cached_file,
)
from coleman_core.sources.endpoints import Endpoint
from coleman_core.sources.http import FetchError, HttpClient
from coleman_core.store.file_records import compute_file_record
from coleman_core.store.locks import acquire_lock
from coleman_core.store.workspace import Workspace

MAX_DOWNLOAD_BYTES = 8 * 2**30


def download_pinned_file(workspace: Workspace, endpoint: Endpoint, pin: Pin) -> Path:
    """Return the verified cache file for `pin`, and fetch it from `endpoint` only if it is not cached."""
    if not get_cache_path(workspace, pin.sha256).exists():
        require_fetch_permission(workspace, endpoint.label)
        lock_path = workspace.cache / ".downloads" / f"{pin.sha256}.lock"
        with acquire_lock(lock_path):
            try:
                if not get_cache_path(workspace, pin.sha256).exists():
                    _download_to_cache(workspace, endpoint, pin, lock_path.with_suffix("") / "partial")
            finally:
                # A waiting process creates the lock file again, but not its directory, which must therefore remain.
                lock_path.unlink(missing_ok=True)
    path = verify_cached_file(workspace, pin.sha256)
    if pin.size not in (None, path.stat().st_size):
        pin.verify_record(compute_file_record(path), endpoint.label)
    return path


def _download_to_cache(workspace: Workspace, endpoint: Endpoint, pin: Pin, partial_path: Path) -> None:
    partial_path.parent.mkdir(exist_ok=True)
    try:
        _append_remaining_bytes(endpoint, partial_path, MAX_DOWNLOAD_BYTES if pin.size is None else pin.size)
        record = compute_file_record(partial_path)
        pin.verify_record(record, endpoint.label)
        publish_to_cache(workspace, partial_path, record)
    except ColemanError as error:
        if not (isinstance(error, FetchError) and partial_path.stat().st_size):
            shutil.rmtree(partial_path.parent)
        raise
    shutil.rmtree(partial_path.parent)


def _append_remaining_bytes(endpoint: Endpoint, partial_path: Path, max_bytes: int) -> None:
    with (
        partial_path.open("ab") as file,
        closing(HttpClient(endpoint)) as client,
        closing(client.iter_chunks(file.tell())) as chunks,
    ):
        first_chunk = next(chunks, b"")  # Its response sets `client.size`.
        with progress.track_task(f"Fetching {endpoint.label.rpartition('/')[2]}", client.size) as advance:
            advance(file.tell())
            for chunk in chain([first_chunk], chunks):
                if file.tell() + len(chunk) > max_bytes:
                    raise ColemanError(
                        f"{endpoint.label} is larger than the {max_bytes} bytes expected. Check the URL and the pin."
                    )
                advance(file.write(chunk))
