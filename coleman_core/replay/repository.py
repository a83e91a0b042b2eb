"""The paths of stored replays, and functions that list and open them. Nothing here writes.

    replays/NAME/HISTORY/runs/CONFIG/42-71/   a batch: rows.parquet, checkpoint.parquet, batch.json
    replays/NAME/HISTORY/grids/REPLAY/        results/*.parquet (hard links to batches' rows), complete.json

Both kinds of directory are published atomically.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from coleman_core.history.repository import History
from coleman_core.replay.models import BatchManifest, ConfigSummary, ReplayManifest, RunSummary
from coleman_core.replay.result_schema import build_result_schema
from coleman_core.simulation.checkpoints import CHECKPOINT_FILE_NAME, Checkpoint, read_checkpoint
from coleman_core.simulation.parquet_files import UNREADABLE_TABLE
from coleman_core.simulation.run_config import RunConfig
from coleman_core.store.artifacts import ManifestFile
from coleman_core.store.file_records import verify_file, verify_files
from coleman_core.store.findings import Rule
from coleman_core.store.identifiers import list_identifiers, list_visible_names, validate_identifier
from coleman_core.store.workspace import Workspace
from coleman_core.tables.parquet import read_parquet

BATCH_MANIFEST_NAME = "batch.json"
REPLAY_MANIFEST_NAME = "complete.json"
ROWS_FILE_NAME = "rows.parquet"
RESULTS_DIRECTORY_NAME = "results"
BATCH_MANIFEST_FILE = ManifestFile(BATCH_MANIFEST_NAME, BatchManifest)
REPLAY_MANIFEST_FILE = ManifestFile(REPLAY_MANIFEST_NAME, ReplayManifest)

MISPLACED_BATCH = Rule(
    "replay.misplaced-batch", "A batch of runs is in the directory of another history, configuration or seed range."
)


@dataclass(frozen=True)
class Batch:
    """The unit of storage: consecutive seeds of one configuration."""

    directory: Path
    manifest: BatchManifest

    def verify_rows_file(self) -> Path:
        return verify_file(self.directory / ROWS_FILE_NAME, self.manifest.rows)

    def read_rows(self, seeds: range) -> pl.DataFrame:
        return read_result_rows(self.verify_rows_file(), self.manifest.setting).filter(
            pl.col("seed").is_between(seeds[0], seeds[-1])
        )

    def get_run_summaries(self, seeds: range) -> list[RunSummary]:
        return [summary for summary in self.manifest.tallies if summary.seed in seeds]

    @property
    def has_checkpoint(self) -> bool:
        return bool(self.manifest.checkpoint) and (self.directory / CHECKPOINT_FILE_NAME).exists()

    def read_checkpoint(self, seeds: range) -> Checkpoint:
        assert self.manifest.checkpoint
        return read_checkpoint(verify_file(self.directory / CHECKPOINT_FILE_NAME, self.manifest.checkpoint), seeds)


@dataclass(frozen=True)
class Replay:
    """The runs of one grid over one version of a history."""

    directory: Path
    manifest: ReplayManifest
    computed_count: int = 0  # runs that this call computed, because they were not stored
    continued_count: int = 0  # of those, the runs that started from an earlier version's checkpoint
    last_build: int | None = None  # set by `truncate_replay`

    @property
    def identity(self) -> str:
        return self.manifest.identity

    @property
    def results_directory(self) -> Path:
        return self.directory / RESULTS_DIRECTORY_NAME

    @property
    def row_count(self) -> int:
        return self.manifest.rows

    @property
    def run_count(self) -> int:
        return len(self.manifest.settings) * self.manifest.seeds.count

    @property
    def summary(self) -> tuple[ConfigSummary, ...]:
        return self.manifest.summary

    def scan(self) -> pl.LazyFrame:
        """The rows are sorted by configuration, seed and build."""
        rows = pl.scan_parquet([self.directory / name for name in sorted(self.manifest.files)], glob=False)
        return rows if self.last_build is None else rows.filter(pl.col("build") <= self.last_build)


def truncate_digest(digest: str) -> str:
    return digest[:20]


def get_replay_root(workspace: Workspace, history_name: str) -> Path:
    return workspace.output / "replays" / validate_identifier("history name", history_name)


def get_replay_version_directory(workspace: Workspace, history_name: str, history_identity: str) -> Path:
    return get_replay_root(workspace, history_name) / truncate_digest(history_identity)


def get_grid_directory(version_directory: Path, replay_identity: str) -> Path:
    return version_directory / "grids" / truncate_digest(replay_identity)


def get_config_directory(version_directory: Path, config_identity: str) -> Path:
    return version_directory / "runs" / truncate_digest(config_identity)


def get_batch_directory(version_directory: Path, config_identity: str, seeds: range) -> Path:
    return get_config_directory(version_directory, config_identity) / f"{seeds[0]}-{seeds[-1]}"


def list_batch_seeds(version_directory: Path, config_identity: str) -> list[range]:
    names = list_visible_names(get_config_directory(version_directory, config_identity))
    return list(filter(None, map(parse_batch_seeds, names)))


def parse_batch_seeds(directory_name: str) -> range:
    """The range is empty unless `directory_name` is that of a batch."""
    match = re.fullmatch(r"(\d+)-(\d+)", directory_name)
    return range(int(match[1]), int(match[2]) + 1) if match else range(0)


def list_version_batches(version_directory: Path) -> list[Path]:
    return [path for path in _glob_directories(version_directory, "runs/*/*") if parse_batch_seeds(path.name)]


def has_ancestor(history: History, identity: str) -> bool:
    """Whether the rows of the version `identity` are a prefix of those of `history`."""
    return any(ancestor.identity == identity for ancestor in history.ancestors)


def list_replayed_histories(workspace: Workspace) -> list[str]:
    return list_identifiers(workspace.output / "replays")


def list_replay_directories(workspace: Workspace, history_name: str) -> list[Path]:
    """List the replays of every version of a history. No file is read, and each directory's name is unique."""
    return _glob_directories(get_replay_root(workspace, history_name), "*/grids/*")


def list_grid_directories(workspace: Workspace, history: History) -> list[Path]:
    """List the replays of one version of a history."""
    return _glob_directories(get_replay_version_directory(workspace, history.name, history.identity), "grids/*")


def list_batch_directories(workspace: Workspace, history_name: str) -> list[Path]:
    return _glob_directories(get_replay_root(workspace, history_name), "*/runs/*/*")


def _glob_directories(root: Path, pattern: str) -> list[Path]:
    paths = (path for path in root.glob(pattern) if path.is_dir())
    return sorted(path for path in paths if not any(part.startswith(".") for part in path.relative_to(root).parts))


def read_result_rows(path: Path, config: RunConfig) -> pl.DataFrame:
    return read_parquet(path, UNREADABLE_TABLE, build_result_schema(config.top_k))


def open_batch(directory: Path) -> Batch:
    manifest, version_directory = BATCH_MANIFEST_FILE.read(directory), directory.parents[2]
    expected_directory = get_batch_directory(version_directory, manifest.setting.identity, manifest.seeds.range)
    MISPLACED_BATCH.require(
        directory == expected_directory and manifest.history.startswith(version_directory.name),
        directory / BATCH_MANIFEST_NAME,
        "the manifest describes other runs",
    )
    return Batch(directory, manifest)


def read_replay(directory: Path) -> Replay:
    """Read the manifest, without verifying the result files."""
    return Replay(directory, REPLAY_MANIFEST_FILE.read(directory))


def open_replay(directory: Path) -> Replay:
    replay = read_replay(directory)
    verify_files(directory, replay.manifest.files)
    return replay
