"""Runs a replay: computes the runs that are not stored, then publishes the grid."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Integral

from coleman_core.errors import ColemanError
from coleman_core.history.repository import History, open_history
from coleman_core.policies.interface import Policy
from coleman_core.replay.batches import compute_batch, load_batch
from coleman_core.replay.grid import expand_grid
from coleman_core.replay.history_arrays import list_contexts, read_history_arrays
from coleman_core.replay.models import Requester, SeedRange, compute_replay_identity
from coleman_core.replay.options import ReplayOptions
from coleman_core.replay.parallel import process_in_parallel
from coleman_core.replay.planner import PendingRuns, find_pending_runs
from coleman_core.replay.publishing import cache_policy_files, publish_batch, publish_replay
from coleman_core.replay.reclaiming import reclaim_earlier_versions
from coleman_core.replay.repository import Replay, get_grid_directory, get_replay_version_directory, open_replay
from coleman_core.simulation.backend import ProgressCallback
from coleman_core.simulation.build_arrays import BuildArrays
from coleman_core.simulation.runner import SharedRanks, compute_state_bytes, get_context_columns, precompile_policy
from coleman_core.store.directory_locks import acquire_shared_lock
from coleman_core.store.workspace import Workspace

# Limits of one batch. Each batch costs several fsyncs, but it is held in memory and is lost if the process is killed.
_MAX_BATCH_HISTORY_ROWS = 12_000_000
_MAX_BATCH_RESULT_ROWS = 300_000
_MAX_BATCH_STATE_BYTES = 32 * 2**20


def replay_history(
    workspace: Workspace,
    history_name: str,
    options: ReplayOptions | None = None,
    threads: int | None = None,
    *,
    requested_by: Requester | None = None,
) -> Replay:
    """`history_name` is `NAME` or `NAME:VERSION`. A replay that is already stored keeps its first `requested_by`."""
    if threads is not None and not (isinstance(threads, Integral) and threads >= 1):
        raise ColemanError(f"The number of threads must be an integer of 1 or more, not {threads!r}.")
    options = options or ReplayOptions()
    history = open_replayable_history(workspace, history_name)
    with acquire_shared_lock(history.root):
        replay = _open_or_compute_replay(workspace, history, options, threads, requested_by)
    reclaim_earlier_versions(workspace, history)
    return replay


def _open_or_compute_replay(
    workspace: Workspace, history: History, options: ReplayOptions, threads: int | None, requested_by: Requester | None
) -> Replay:
    specs, seeds = expand_grid(options), SeedRange.from_range(options.seed_range)
    configs = tuple(spec.config for spec in specs)
    version_directory = get_replay_version_directory(workspace, history.name, history.identity)
    directory = get_grid_directory(version_directory, compute_replay_identity(history.identity, configs, seeds))
    if directory.exists():
        replay = open_replay(directory)
        if replay.manifest.policy_files:
            cache_policy_files(workspace, specs)  # Restores a file that the cache has lost.
        return replay
    pending = find_pending_runs(workspace, history, specs, seeds.range)
    _compute_pending_runs(workspace, history, pending, threads)
    return replace(
        publish_replay(workspace, history, specs, seeds, requested_by),
        computed_count=sum(len(runs.seeds) for runs in pending),
        continued_count=sum(len(runs.seeds) for runs in pending if runs.base_batch),
    )


def open_replayable_history(workspace: Workspace, name: str) -> History:
    history = open_history(workspace, name)
    if not history.manifest.counts.builds:
        raise ColemanError(f"The history {name} has nothing to replay. `coleman history show {name}` explains why.")
    return history


def _compute_pending_runs(
    workspace: Workspace, history: History, pending: Sequence[PendingRuns], thread_count: int | None
) -> None:
    def get_columns(runs: PendingRuns) -> tuple[str, ...]:
        return get_context_columns(runs.spec, history.manifest.context)

    def process_batches(batches: list[PendingRuns], report_progress: ProgressCallback) -> None:
        shared_ranks: SharedRanks | None = {} if len(batches) > 1 else None
        for runs in batches:
            arrays = arrays_by_offset[runs.build_offset]
            base = load_batch(runs.base_batch, runs.seeds) if runs.base_batch else None
            batch = compute_batch(runs.spec, arrays, get_columns(runs), runs.seeds, base, report_progress, shared_ranks)
            publish_batch(workspace, history, batch)
            report_progress(0)  # After a cancellation, the last seed's ranks are incomplete.

    contexts = sorted({key for runs in pending for key in list_contexts(runs.spec.config, get_columns(runs))})
    arrays_by_offset: dict[int, BuildArrays] = {}
    for offset, base_batch in {runs.build_offset: runs.base_batch for runs in pending}.items():
        case_index = base_batch.read_checkpoint(range(0)).case_index if base_batch else None
        arrays_by_offset[offset] = read_history_arrays(history, contexts, offset, case_index)
    batches = [
        batch
        for runs in pending
        for batch in _split_into_batches(runs, arrays_by_offset[runs.build_offset], get_columns(runs))
    ]
    for runs in pending:
        precompile_policy(runs.spec)  # In the main thread, which receives Ctrl-C and has the progress reporter.
    row_count = sum(len(runs.seeds) * len(arrays_by_offset[runs.build_offset].tests) for runs in pending)
    description = f"Replaying {sum(len(runs.seeds) for runs in pending):,} runs"
    process_in_parallel(description, row_count, process_batches, _group_by_order(batches), thread_count)


def _group_by_order(batches: Sequence[PendingRuns]) -> list[list[PendingRuns]]:
    """Group the batches that have the same orders, because their policy does not learn. The largest come first."""
    groups: dict[object, list[PendingRuns]] = {}
    for index, runs in enumerate(batches):
        policy, config = runs.spec.policy, runs.spec.config
        is_static = isinstance(policy, Policy) and not policy.learn
        key = (config.policy, str(config.policy_parameters), runs.seeds, runs.build_offset) if is_static else index
        groups.setdefault(key, []).append(runs)
    return sorted(groups.values(), key=lambda group: -len(group))


def _split_into_batches(
    runs: PendingRuns, arrays: BuildArrays, context_columns: tuple[str, ...]
) -> Iterator[PendingRuns]:
    max_seed_count = min(
        _MAX_BATCH_HISTORY_ROWS // len(arrays.tests),
        _MAX_BATCH_RESULT_ROWS // (arrays.build_offset + arrays.build_count),
        _MAX_BATCH_STATE_BYTES // max(compute_state_bytes(runs.spec, context_columns, arrays), 1),
    )
    batch_size = max(max_seed_count, 1)
    for start in range(0, len(runs.seeds), batch_size):
        yield runs._replace(seeds=runs.seeds[start : start + batch_size])
