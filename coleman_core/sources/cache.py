"""The source cache: each file is stored under its SHA-256 digest, and is verified against it before use."""

import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path

from pydantic import NonNegativeInt

from coleman_core.errors import ColemanError
from coleman_core.store.digests import digest_bytes, digest_file
from coleman_core.store.directory_locks import acquire_shared_lock
from coleman_core.store.documents import Model, Sha256
from coleman_core.store.file_records import FileRecord, compute_file_record
from coleman_core.store.findings import Finding, Rule, collect_findings
from coleman_core.store.publish import create_staging_directory, publish_bytes, publish_file
from coleman_core.store.workspace import Workspace

_SHARED_MARKER_NAME = ".shared"

NOT_CACHED = Rule(
    "source.missing",
    "A source that stored data references is not in the cache.",
    "Restore the cache from a backup, or add or fetch the same source again.",
)
CACHE_CHANGED = Rule(
    "source.changed",
    "A cached source no longer has the digest that it is stored under.",
    "Delete that file, then add or fetch the same source again.",
)


class Pin(Model):
    sha256: Sha256
    size: NonNegativeInt | None = None

    def verify_record(self, record: FileRecord, origin: object) -> None:
        if record.sha256 != self.sha256:
            problem = f"its SHA-256 digest is {record.sha256}, not {self.sha256}"
        elif self.size not in (None, record.size):
            problem = f"it has {record.size} bytes, not {self.size}"
        else:
            return
        raise ColemanError(f"{origin} does not match its pin: {problem}. Check the source, or correct the pin.")


def get_cache_path(workspace: Workspace, sha256: str) -> Path:
    return workspace.cache / "sha256" / sha256[:2] / sha256


def verify_cached_file(workspace: Workspace, sha256: str) -> Path:
    path = get_cache_path(workspace, sha256)
    NOT_CACHED.require(path.is_file(), path, "the source is not in the cache")
    CACHE_CHANGED.require(digest_file(path) == sha256, path, "the cached source was changed")
    return path


def validate_cache(workspace: Workspace) -> list[Finding]:
    """Verify every cached file, including those that no artifact references."""
    with acquire_shared_lock(workspace.cache):
        paths = list_cached_files(workspace)
        return collect_findings(*(partial(verify_cached_file, workspace, path.name) for path in paths))


def list_cached_files(workspace: Workspace) -> list[Path]:
    return sorted((workspace.cache / "sha256").glob("??/" + "[0-9a-f]" * 64))


def is_cache_shared(workspace: Workspace) -> bool:
    """Whether another output directory may refer to the cached files."""
    return not _has_default_layout(workspace) or (workspace.cache / _SHARED_MARKER_NAME).exists()


def _has_default_layout(workspace: Workspace) -> bool:
    return (workspace.cache, workspace.output) == (workspace.home / "cache", workspace.home / "output")


def _mark_if_shared(workspace: Workspace) -> None:
    """Tell the workspace that this is the default cache of, if any, that `coleman gc` must keep its files."""
    if not _has_default_layout(workspace):
        with suppress(OSError):
            (workspace.cache / _SHARED_MARKER_NAME).touch()


def publish_to_cache(workspace: Workspace, staged_path: Path, record: FileRecord) -> FileRecord:
    """Publish a file from a staging directory of the cache. The caller computed `record` from its bytes."""
    if get_cache_path(workspace, record.sha256).exists():
        verify_cached_file(workspace, record.sha256)
    else:
        publish_file(staged_path, get_cache_path(workspace, record.sha256))
    _mark_if_shared(workspace)
    return record


def cache_bytes(workspace: Workspace, data: bytes) -> FileRecord:
    record = FileRecord(size=len(data), sha256=digest_bytes(data))
    if get_cache_path(workspace, record.sha256).exists():
        verify_cached_file(workspace, record.sha256)
    else:
        publish_bytes(get_cache_path(workspace, record.sha256), data)
    _mark_if_shared(workspace)
    return record


def cache_file(workspace: Workspace, path: Path, pin: Pin | None = None) -> FileRecord:
    with create_staging_directory(workspace.cache) as staging_directory:
        # The copy is hashed, because the original may change while it is read.
        staged_path = shutil.copyfile(path, staging_directory / "source")
        record = compute_file_record(staged_path)
        if pin:
            pin.verify_record(record, path)
        return publish_to_cache(workspace, staged_path, record)


def require_fetch_permission(workspace: Workspace, origin: object) -> None:
    if not workspace.settings.fetch:
        raise ColemanError(
            f"{origin} is not in the cache, and coleman is offline by default. "
            "Pass --fetch, or allow it for the workspace with `coleman config set fetch true`."
        )
