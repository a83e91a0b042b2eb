"""Unpacked libraries, which roles and cells share through hard links. The cache can be deleted at any time."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

from coleman_core.evidence.repository import compute_identity
from coleman_core.sandboxes.base import Runtime
from coleman_core.sources.cache import verify_cached_file
from coleman_core.sources.extraction import extract_source
from coleman_core.sources.spec import PinnedSource
from coleman_core.store.digests import digest_file
from coleman_core.store.publish import create_staging_directory
from coleman_core.store.workspace import Workspace

LIBRARY_CACHE_NAME = "libraries"
_FILES_DIRECTORY, _DIGESTS_FILE = "files", "digests.json"


def can_share_libraries(runtime: Runtime) -> bool:
    """Only a read-only mount keeps a role from altering a linked file. SELinux labels a file for one container."""
    return runtime.sandbox == "docker" and not Path("/sys/fs/selinux/enforce").exists()


def link_library(workspace: Workspace, pinned: PinnedSource, destination: Path) -> None:
    """Give `destination` the files of `extract_source`, each verified against the digest that it was unpacked with."""
    entry = workspace.temporary / LIBRARY_CACHE_NAME / compute_identity(pinned.model_copy(update={"origin": ""}))
    if not _link_verified_files(entry, destination):
        shutil.rmtree(destination, ignore_errors=True)
        extract_source(verify_cached_file(workspace, pinned.sha256), pinned, destination)
        # Another role may store the entry first, and a file system may have no hard links.
        with suppress(OSError):
            _store_entry(workspace, destination, entry)


def _link_verified_files(entry: Path, destination: Path) -> bool:
    try:
        digests = json.loads((entry / _DIGESTS_FILE).read_bytes())
        shutil.copytree(entry / _FILES_DIRECTORY, destination, copy_function=_link_file)
        if _digest_files(destination) == digests:
            return True
    except OSError, ValueError:
        pass
    shutil.rmtree(entry, ignore_errors=True)
    return False


def _store_entry(workspace: Workspace, directory: Path, entry: Path) -> None:
    with create_staging_directory(workspace.temporary) as staging_directory:
        shutil.copytree(directory, staging_directory / _FILES_DIRECTORY, copy_function=_link_file)
        (staging_directory / _DIGESTS_FILE).write_text(json.dumps(_digest_files(directory)))
        entry.parent.mkdir(exist_ok=True)
        staging_directory.rename(entry)


def _link_file(source: str, target: str) -> None:
    Path(target).hardlink_to(source)


def _digest_files(directory: Path) -> dict[str, str]:
    paths = (parent / name for parent, _, names in directory.walk() for name in names)
    return {str(path).removeprefix(str(directory)): digest_file(path) for path in paths}
