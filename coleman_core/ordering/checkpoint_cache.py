"""The checkpoints of `coleman order`.

Ordering needs no result rows, so it caches one checkpoint per run, and replaces it as the history grows. After an
append, the cost in time and in disk space is that of the new builds only.
"""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from coleman_core import progress
from coleman_core.history.repository import History
from coleman_core.replay.planner import find_version_directories, map_seeds_to_batches
from coleman_core.replay.repository import get_replay_root, open_batch, truncate_digest
from coleman_core.simulation.checkpoints import CHECKPOINT_FILE_NAME, Checkpoint, read_checkpoint, write_checkpoint
from coleman_core.simulation.run_config import RunConfig
from coleman_core.store.digests import digest_file
from coleman_core.store.directory_locks import acquire_shared_lock
from coleman_core.store.identifiers import list_visible_names
from coleman_core.store.locks import acquire_lock
from coleman_core.store.publish import create_staging_directory, publish_file
from coleman_core.store.workspace import Workspace


class CheckpointCache:
    """The caller must be inside `lock`. A checkpoint's file name is its digest. A read-only cache is only read."""

    def __init__(self, workspace: Workspace, history: History, config: RunConfig, seed: int) -> None:
        self._workspace, self._history, self._config, self._seeds = workspace, history, config, range(seed, seed + 1)
        self._root = workspace.cache / "orders" / history.name / f"{truncate_digest(config.identity)}-{seed}"

    @contextmanager
    def lock(self) -> Iterator[None]:
        with ExitStack() as stack:
            with suppress(OSError):
                stack.enter_context(acquire_lock(self._root / ".lock"))
            yield

    def find_latest(self) -> tuple[int, Checkpoint] | None:
        """Return a build count and the checkpoint after those builds: the cached one, or else a stored replay's."""
        for version in find_version_directories(self._history, self._root):
            for name in list_visible_names(version.path):
                if name == digest_file(path := version.path / name):
                    return version.build_count, read_checkpoint(path, self._seeds)
                progress.report_message(f"The cached checkpoint {path} is corrupt, and is recomputed.")
                with suppress(OSError):
                    path.unlink()
        replay_root = get_replay_root(self._workspace, self._history.name)
        with acquire_shared_lock(self._history.root):
            for version in find_version_directories(self._history, replay_root):
                ((_, directory),) = map_seeds_to_batches(version.path, self._config.identity, self._seeds)
                if directory and (batch := open_batch(directory)).has_checkpoint:
                    return version.build_count, batch.read_checkpoint(self._seeds)
        return None

    def replace_checkpoint(self, checkpoint: Checkpoint) -> None:
        version_name = truncate_digest(self._history.identity)
        with suppress(OSError), create_staging_directory(self._workspace.cache) as staging_directory:
            write_checkpoint(staged_path := staging_directory / CHECKPOINT_FILE_NAME, checkpoint)
            publish_file(staged_path, self._root / version_name / digest_file(staged_path))
            for name in set(list_visible_names(self._root)) - {version_name}:
                shutil.rmtree(self._root / name)
