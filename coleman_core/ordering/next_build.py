"""Computes the order that a replay would give the tests of the next build."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from coleman_core import progress
from coleman_core.errors import ColemanError
from coleman_core.history.repository import History
from coleman_core.ordering.checkpoint_cache import CheckpointCache
from coleman_core.policies.interface import OWN_FILE_CHANGED, PATH_SIMILARITY
from coleman_core.simulation.build_arrays import CHANGE_COLUMNS, read_build_arrays
from coleman_core.simulation.case_index import CaseIndex
from coleman_core.simulation.checkpoints import Checkpoint
from coleman_core.simulation.renames import add_original_names, list_renames
from coleman_core.simulation.run_config import RunSpec
from coleman_core.simulation.runner import Runner, get_context_columns, is_interpreter_faster
from coleman_core.store.workspace import Workspace


class NextBuildOrder(NamedTuple):
    order: list[int]  # indices into the names, first to last
    seconds: list[float | None]  # each name's last recorded duration
    has_changed_file: list[bool]
    similarities: list[float]  # of each name to the changed paths


def order_next_build(
    workspace: Workspace, history: History, names: Sequence[str], spec: RunSpec, seed: int, changes: pl.DataFrame
) -> NextBuildOrder:
    """A repeated name is another occurrence of that test. `changes` are the history's, and the next build's."""
    columns = get_context_columns(spec, history.manifest.context) if spec.is_builtin else ()
    if columns not in ((), ("Position",), CHANGE_COLUMNS):
        raise ColemanError(
            f"{spec.config.policy} requires the columns {', '.join(columns)}, which are unavailable before the next "
            "build runs. Choose another policy."
        )
    if not names:
        return NextBuildOrder([], [], [], [])
    if not spec.is_builtin:
        return _replay_to_next_build(spec, columns, seed, history, names, changes, 0, None)[0]
    cache = CheckpointCache(workspace, history, spec.config, seed)
    with cache.lock():
        build_offset, checkpoint = cache.find_latest() or (0, None)
        order, checkpoint = _replay_to_next_build(
            spec, columns, seed, history, names, changes, build_offset, checkpoint
        )
        if build_offset < history.manifest.counts.builds:
            cache.replace_checkpoint(checkpoint)
    return order


def _replay_to_next_build(
    spec: RunSpec,
    context_columns: tuple[str, ...],
    seed: int,
    history: History,
    names: Sequence[str],
    changes: pl.DataFrame,
    build_offset: int,
    checkpoint: Checkpoint | None,
) -> tuple[NextBuildOrder, Checkpoint]:
    """Replay the builds after `build_offset`, and then `names` as a build without durations."""
    build_count = history.manifest.counts.builds
    next_build = pl.DataFrame({"Name": list(names)}).with_columns(
        Occurrence=pl.col("Name").cum_count().over("Name").cast(pl.Int32),
        Position=pl.int_range(pl.len()),
        BuildId=pl.lit(build_count + 1, pl.Int64),
        Group=pl.lit(-1, pl.Int64),
        Duration=pl.lit(None, pl.Float64),
        Verdict=pl.lit(0, pl.Int8),
    )
    stored_builds = [history.scan_native().select(next_build.columns)] if build_offset < build_count else []
    native = pl.concat([*stored_builds, next_build.lazy()])
    arrays = read_build_arrays(
        native, [context_columns], build_offset, checkpoint and checkpoint.case_index, changes, for_ordering=True
    )
    runner = Runner(spec, arrays, context_columns, interpret=is_interpreter_faster(spec, arrays))
    with progress.track_task("Learning from the history", len(arrays.tests)) as advance:
        state = runner.run_seed(seed, checkpoint.states[seed] if checkpoint else None, advance)
    keys = (
        add_original_names(next_build.lazy(), list_renames(changes)).select("Occurrence", Name="OriginalName").collect()
    )
    tests = keys.join(arrays.test_names, on=["Name", "Occurrence"], maintain_order="left")["test"].to_numpy()
    rows = np.searchsorted(arrays.tests[-len(names) :], tests)
    ranks, context = runner.get_last_ranks()[rows], arrays.contexts[context_columns][-len(names) :][rows]
    if context_columns != CHANGE_COLUMNS or not context.size:
        context = np.zeros((len(names), 2))
    seconds = pl.Series(arrays.case_index.seconds[tests], nan_to_null=True)
    # Tests that occur only in `names` have the highest indices. They are not in the history, so drop them.
    stored_count = int((~np.isnan(arrays.case_index.seconds)).sum())
    case_index = CaseIndex._make(array[:stored_count] for array in arrays.case_index)
    new_checkpoint = Checkpoint(case_index, {seed: state._replace(per_test=state.per_test[:stored_count])})
    change_evidence = (context[:, OWN_FILE_CHANGED] > 0).tolist(), context[:, PATH_SIMILARITY].tolist()
    return NextBuildOrder(np.argsort(ranks).tolist(), seconds.to_list(), *change_evidence), new_checkpoint
