"""Bytecode of pinned sources, which roles, trials and cells share. The cache can be deleted at any time.

It is compiled in a sandbox of its own, in which only the toolchain runs. So no role's output ever enters the cache.
"""

from pathlib import Path

from coleman_core.evidence.library_cache import LIBRARY_CACHE_NAME
from coleman_core.sandboxes import load_sandbox
from coleman_core.sandboxes.base import (
    DEFAULT_GUARDS,
    PACKET_STREAM,
    Guards,
    LaunchConfig,
    Runtime,
    create_scratch_directory,
    run_script,
)
from coleman_core.sources.cache import verify_cached_file
from coleman_core.sources.extraction import extract_source
from coleman_core.sources.spec import PinnedSource
from coleman_core.store.digests import digest_bytes, digest_file, digest_json
from coleman_core.store.locks import acquire_lock
from coleman_core.store.publish import replace_bytes
from coleman_core.store.workspace import Workspace

_GUARDS = Guards.model_validate(DEFAULT_GUARDS | {"seconds": 600.0})
_ENVIRONMENT = {"LC_ALL": "C.UTF-8"}
_EMPTY_ARCHIVE = b"PK\x05\x06" + bytes(18)


def add_precompiled_files(
    workspace: Workspace, runtime: Runtime, script: str, pinned: PinnedSource, destination: Path
) -> None:
    """`script` compiles `pinned`, which is in ../inputs/source, and writes a ZIP archive of new files to stdout."""
    key = digest_json([script, runtime.model_dump(), pinned.model_dump(exclude={"origin"})])
    entry = workspace.temporary / LIBRARY_CACHE_NAME / f"precompiled-{key}"
    with acquire_lock(entry / ".lock"):
        # An archive is named after its digest.
        archive = next((path for path in entry.glob("*.zip") if digest_file(path) == path.stem), None)
        if archive is None:
            data = _run_compiler(workspace, runtime, script, pinned)
            replace_bytes(archive := entry / f"{digest_bytes(data)}.zip", data)
    extract_source(archive, PinnedSource(origin=f"The bytecode of {pinned.origin}", sha256=archive.stem), destination)


def _run_compiler(workspace: Workspace, runtime: Runtime, script: str, pinned: PinnedSource) -> bytes:
    """After a failure the archive is empty, and each role compiles what it needs."""
    with create_scratch_directory(workspace) as scratch_directory:
        extract_source(verify_cached_file(workspace, pinned.sha256), pinned, scratch_directory / "inputs" / "source")
        launch = LaunchConfig(runtime, script, scratch_directory, _ENVIRONMENT, _GUARDS)
        with load_sandbox(runtime.sandbox).start_sandbox(workspace, launch) as sandbox_process:
            process, streams = run_script(sandbox_process, launch, "precompile")
    data = bytes(streams.retained[PACKET_STREAM])
    is_complete = not process.exit_status and not process.limit_reached and len(data) == streams.sizes[PACKET_STREAM]
    return data if is_complete and data.startswith(b"PK") else _EMPTY_ARCHIVE
