"""The replays of a history, as a kind of stored artifact."""

from collections.abc import Iterator
from pathlib import Path

from coleman_core.history.repository import get_history_directory
from coleman_core.replay.repository import MISPLACED_BATCH, list_replay_directories, read_replay
from coleman_core.replay.validation import validate_replays
from coleman_core.replay.validation.batches import (
    IMPOSSIBLE_ROW,
    WRONG_CHECKPOINT,
    WRONG_ROWS,
    WRONG_RUN_SUMMARY,
    WRONG_SCORES,
)
from coleman_core.replay.validation.grids import STRAY_FILE, WRONG_IDENTITY, WRONG_RESULTS, WRONG_SUMMARY
from coleman_core.replay.validation.history_loader import HISTORY_MISMATCH
from coleman_core.simulation.parquet_files import UNREADABLE_TABLE
from coleman_core.sources.cache import get_cache_path
from coleman_core.store.artifacts import ArtifactKind
from coleman_core.store.workspace import Workspace


def _list_references(workspace: Workspace, name: str) -> Iterator[Path]:
    yield get_history_directory(workspace, name)
    for directory in list_replay_directories(workspace, name):
        yield from (get_cache_path(workspace, digest) for digest in read_replay(directory).manifest.cached_digests)


REPLAYS = ArtifactKind(
    validate=validate_replays,
    rules=(
        HISTORY_MISMATCH,
        WRONG_IDENTITY,
        IMPOSSIBLE_ROW,
        MISPLACED_BATCH,
        WRONG_ROWS,
        WRONG_RESULTS,
        WRONG_SCORES,
        WRONG_CHECKPOINT,
        STRAY_FILE,
        WRONG_SUMMARY,
        WRONG_RUN_SUMMARY,
        UNREADABLE_TABLE,
    ),
    list_references=_list_references,
)
