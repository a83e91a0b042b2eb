"""Resolves a recipe's sources to pinned bytes. Nothing is cached until all of them have been validated."""

import hashlib
import shutil
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from coleman_core import progress
from coleman_core.errors import ColemanError
from coleman_core.sources.archives import ArchiveMember, Directory, expand_user_path, write_reproducible_zip
from coleman_core.sources.cache import (
    Pin,
    get_cache_path,
    publish_to_cache,
    require_fetch_permission,
    verify_cached_file,
)
from coleman_core.sources.endpoints import Endpoint, redact_url
from coleman_core.sources.extraction import validate_members, validate_source_files
from coleman_core.sources.git import GitRepository, is_remote_url
from coleman_core.sources.maven import build_maven_url, locate_maven_file
from coleman_core.sources.spec import PinnedSource, SourceSpec
from coleman_core.store.digests import digest_json
from coleman_core.store.documents import Document, Sha256, encode_document, read_document
from coleman_core.store.file_records import FileRecord, compute_file_record
from coleman_core.store.publish import create_staging_directory, publish_bytes
from coleman_core.store.workspace import Workspace

_ARCHIVE_SUFFIXES = (".zip", ".whl", "-sources.jar", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")


class CommitSnapshot(Document):
    """The cached archive of a selection from a commit, so that the repository is needed only once."""

    sha256: Sha256


class SourceResolver:
    def __init__(self, workspace: Workspace, staging_directory: Path) -> None:
        self._workspace = workspace
        self._staging_directory = staging_directory
        self._staged_paths: dict[FileRecord, Path] = {}
        self._snapshots: dict[Path, CommitSnapshot] = {}
        self._pinned_sources: dict[tuple[str, Path | None, bool], PinnedSource] = {}
        self._repositories: dict[tuple[str, str], GitRepository] = {}
        self._verified_digests: set[str] = set()
        self._locks: dict[str, threading.Lock] = {}

    def pin_source(self, source: SourceSpec, base_directory: Path, *, keep_name: bool = False) -> PinnedSource:
        """Resolve local paths from `base_directory`. With `keep_name`, a directory is extracted under its own name."""
        # Threads that need one download or one commit take turns, so that it is fetched once.
        with self._locks.setdefault(source.origin, threading.Lock()):
            return self._pin_source(source, base_directory, keep_name)

    def _pin_source(self, source: SourceSpec, base_directory: Path, keep_name: bool) -> PinnedSource:
        key = (source.model_dump_json(), base_directory if source.path or source.git else None, keep_name)
        if key not in self._pinned_sources:
            source_path, layout_fields = self._obtain_source(source, base_directory, keep_name)
            record = compute_file_record(source_path)
            Pin(sha256=source.sha256 or record.sha256, size=source.size).verify_record(record, source.origin)
            pin_fields = {"origin": source.origin, "sha256": record.sha256, "machine": source.machine}
            self._pinned_sources[key] = PinnedSource.model_validate(pin_fields | layout_fields)
            validate_source_files(source_path, self._pinned_sources[key])
            if source_path.is_relative_to(self._staging_directory):
                self._staged_paths[record] = source_path
        return self._pinned_sources[key]

    def verify_cached_source(self, sha256: str) -> None:
        if sha256 not in self._verified_digests:
            verify_cached_file(self._workspace, sha256)
            self._verified_digests.add(sha256)

    def publish_sources(self) -> None:
        for record, staged_path in self._staged_paths.items():
            publish_to_cache(self._workspace, staged_path, record)
        for path, snapshot in self._snapshots.items():
            publish_bytes(path, encode_document(snapshot))

    def _obtain_source(
        self, source: SourceSpec, base_directory: Path, keep_name: bool
    ) -> tuple[Path, dict[str, object]]:
        if source.path:
            return self._stage_local_source(source, base_directory / expand_user_path(source.path), keep_name)
        if source.git and source.commit:
            return self._obtain_commit(source, source.git, source.commit, base_directory), {"root": source.root}
        if source.installed:
            # It loads packaging and importlib.metadata.
            from coleman_core.sources.installed import iter_installed_members, list_installed_dependencies

            distributions = list_installed_dependencies(source.installed)
            origin = "installed " + ", ".join(
                f"{distribution.name}=={distribution.version}" for distribution in distributions
            )
            return self._stage_archive(iter_installed_members(distributions)), {
                "origin": origin
            } | _build_layout_fields(source, ".zip")
        return self._obtain_download(source), _build_layout_fields(source, _get_download_name(source))

    def _stage_local_source(self, source: SourceSpec, path: Path, keep_name: bool) -> tuple[Path, dict[str, object]]:
        if path.is_file():
            return shutil.copyfile(path, self._create_staged_path()), _build_layout_fields(source, path.name)
        if not path.is_dir():
            raise ColemanError(f"The source {path} does not exist. Paths in a recipe are relative to its directory.")
        name = PurePosixPath(str(source.path)).name.strip(".").replace(":", "_") if keep_name else ""
        members = list(Directory(str(path), source.origin).iter_members(source))
        validate_members(members, path)
        return self._stage_archive(members, name), {"root": str(PurePosixPath(name, source.root))}

    def _obtain_commit(self, source: SourceSpec, url: str, commit: str, base_directory: Path) -> Path:
        key = digest_json([commit, source.root, source.include, source.exclude])
        snapshot_path = self._workspace.cache / "git" / f"{key}.json"
        if snapshot_path.exists():
            sha256 = read_document(snapshot_path, CommitSnapshot).sha256
            if get_cache_path(self._workspace, sha256).exists():
                return verify_cached_file(self._workspace, sha256)
        with progress.track_task(f"Reading {source.origin}"):
            staged_path = self._stage_archive(
                self._open_repository(url, commit, base_directory).iter_members(commit, source)
            )
        self._snapshots[snapshot_path] = CommitSnapshot(sha256=compute_file_record(staged_path).sha256)
        return staged_path

    def _open_repository(self, url: str, commit: str, base_directory: Path) -> GitRepository:
        if not is_remote_url(url):
            return GitRepository(base_directory / expand_user_path(url), url)
        if (url, commit) not in self._repositories:
            require_fetch_permission(self._workspace, f"{url} at {commit}")
            self._repositories[url, commit] = GitRepository.create_partial_clone(
                url, self._create_staged_path(), commit
            )
        return self._repositories[url, commit]

    def _obtain_download(self, source: SourceSpec) -> Path:
        pin = Pin(sha256=str(source.sha256), size=source.size)
        if get_cache_path(self._workspace, pin.sha256).exists():
            return verify_cached_file(self._workspace, pin.sha256)
        from coleman_core.sources.download import download_pinned_file  # It loads requests.

        require_fetch_permission(self._workspace, source.origin)
        return download_pinned_file(
            replace(self._workspace, cache=self._staging_directory), _locate_source(source), pin
        )

    def _stage_archive(self, members: Iterable[ArchiveMember], prefix: str = "") -> Path:
        staged_path = self._create_staged_path()
        write_reproducible_zip(members, staged_path, prefix)
        return staged_path

    def _create_staged_path(self) -> Path:
        return self._staging_directory / uuid.uuid4().hex


def _build_layout_fields(source: SourceSpec, name: str) -> dict[str, object]:
    if name.lower().endswith(_ARCHIVE_SUFFIXES) or source.root or source.include or source.exclude:
        return {"root": source.root, "include": source.include, "exclude": source.exclude}
    return {"file": name.replace(":", "_") or "source"}


@contextmanager
def open_source_resolver(workspace: Workspace) -> Iterator[SourceResolver]:
    with create_staging_directory(workspace.cache) as staging_directory:
        yield SourceResolver(workspace, staging_directory)


def pin_release(release: str) -> dict[str, str]:
    """Return a recipe source that is pinned to the bytes that the registry serves now."""
    if "==" in release:
        from coleman_core.sources.pypi import fetch_wheel_digest  # It loads requests and pypi_simple.

        return {"pypi": release, "sha256": fetch_wheel_digest(release)}
    if release.count(":") not in (2, 3):
        raise ColemanError(f"{release!r} names no release. Write NAME==VERSION, or GROUP:ARTIFACT:VERSION.")
    from coleman_core.sources.http import HttpClient  # It loads requests.

    digest = hashlib.sha256()
    with closing(HttpClient(locate_maven_file(release))) as client:
        for chunk in client.iter_chunks():
            digest.update(chunk)
    return {"maven": release, "sha256": digest.hexdigest()}


def _locate_source(source: SourceSpec) -> Endpoint:
    if source.url:
        return Endpoint(source.url, redact_url(source.url))
    if source.maven:
        return locate_maven_file(source.maven)
    from coleman_core.sources.pypi import locate_pypi_file  # It loads requests and pypi_simple.

    return locate_pypi_file(source.origin, str(source.sha256))


def _get_download_name(source: SourceSpec) -> str:
    """A PyPI source has no URL until the index is queried, and is always an archive."""
    url = build_maven_url(source.maven) if source.maven else source.url
    return PurePosixPath(urlsplit(url).path).name if url else ".zip"
