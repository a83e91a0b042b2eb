"""Reads a superseded replay, which has been deleted, from the first rows of its successor."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from coleman_core.errors import ColemanError
from coleman_core.history.repository import History
from coleman_core.replay.models import compute_replay_identity
from coleman_core.replay.repository import (
    Replay,
    get_grid_directory,
    get_replay_version_directory,
    list_replay_directories,
    read_replay,
)
from coleman_core.replay.result_schema import SCORE_COLUMNS
from coleman_core.replay.summary import summarize_config, summarize_runs
from coleman_core.store.workspace import Workspace


def locate_replay(workspace: Workspace, history: History, replay_identity: str) -> Path:
    """Return the replay's directory or, if it is absent, that of the same grid over the next version that has one."""
    version_directory = get_replay_version_directory(workspace, history.name, history.identity)
    own_directory = get_grid_directory(version_directory, replay_identity)

    def iter_successors() -> Iterator[tuple[int, Path]]:
        for directory in list_replay_directories(workspace, history.name):
            with suppress(ColemanError):
                manifest = read_replay(directory).manifest
                is_same_grid = (
                    compute_replay_identity(history.identity, manifest.settings, manifest.seeds) == replay_identity
                )
                if is_same_grid and manifest.history.version > history.manifest.version:
                    yield manifest.history.version, directory

    return own_directory if own_directory.exists() else min(iter_successors(), default=(0, own_directory))[1]


def truncate_replay(replay: Replay, history: History) -> Replay:
    """Return the replay of `history`, whose rows must be a prefix of those that `replay` ran over."""
    configs, seeds = replay.manifest.settings, replay.manifest.seeds
    truncated = replace(replay, last_build=history.manifest.counts.builds)
    rows = truncated.scan().select("failures", "tests_ran", *SCORE_COLUMNS).collect()
    config_rows = rows.iter_slices(seeds.count * history.manifest.counts.builds)
    fields = {
        "identity": compute_replay_identity(history.identity, configs, seeds),
        "history": history.manifest,
        "rows": len(rows),
        "summary": tuple(
            summarize_config(config, summarize_runs(part, seeds.range))
            for config, part in zip(configs, config_rows, strict=False)
        ),
    }
    return replace(truncated, manifest=replay.manifest.model_copy(update=fields))
