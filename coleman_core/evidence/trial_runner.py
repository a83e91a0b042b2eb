"""Runs a whole trial: the plan, every role, the datasets and the index."""

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial

import psutil

from coleman_core import progress
from coleman_core.concurrency import run_in_thread_pool
from coleman_core.evidence.collector import Collector, SlotFactory, build_dataset
from coleman_core.evidence.index import TrialIndex, publish_index
from coleman_core.evidence.planner import freeze_plan
from coleman_core.evidence.plans import CellContext, TrialPlan, read_context
from coleman_core.evidence.recipe import ROLES
from coleman_core.evidence.repository import CaptureKey, get_trial_directory, is_trial_complete
from coleman_core.evidence.runtimes import ToolchainVersions
from coleman_core.sandboxes.base import DEFAULT_GUARDS
from coleman_core.store.locks import acquire_lock
from coleman_core.store.workspace import Workspace


def run_trial(
    workspace: Workspace,
    trial: str,
    cells: Sequence[str] = (),
    parallel: int | None = None,
    *,
    acquire_slot: SlotFactory = nullcontext,
) -> TrialIndex:
    """`cells` are IDs or recipe files; see `freeze_plan`. `acquire_slot` is entered around each role's sandbox.

    `parallel` is the maximum number of concurrent roles. Only a value above 1 lets `process` roles overlap.
    """
    toolchains: ToolchainVersions = {}
    plan = freeze_plan(workspace, trial, cells, toolchains)
    if not is_trial_complete(workspace, trial):
        lock_message = f"Another collector is running trial {trial}. Wait for it, then run the command again."
        with acquire_lock(get_trial_directory(workspace, trial) / ".collector.lock", error_if_held=lock_message):
            _collect_plan(workspace, plan, parallel, acquire_slot, toolchains)
    return publish_index(workspace, trial)


def compute_safe_thread_count(contexts: Sequence[CellContext]) -> int:
    """Return one thread per core, as far as memory allows, or 1 if every role is a `process` role."""
    if all(map(_is_process_context, contexts)):
        return 1
    memory_bytes = max(map(_estimate_memory_mib, contexts)) * 2**20
    return max(1, min(os.process_cpu_count() or 1, int(psutil.virtual_memory().available) // memory_bytes))


def _estimate_memory_mib(context: CellContext) -> int:
    """The default guard is a ceiling that few roles approach. Any other value is what the recipe's author expects."""
    limit_mib = context.recipe.guards.memory_mib
    return limit_mib // 2 if limit_mib == DEFAULT_GUARDS["memory_mib"] else limit_mib


def _is_process_context(context: CellContext) -> bool:
    return context.runtime.sandbox == "process"


def _collect_plan(
    workspace: Workspace,
    plan: TrialPlan,
    parallel: int | None,
    acquire_slot: SlotFactory,
    toolchains: ToolchainVersions,
) -> None:
    stored_contexts = (read_context(workspace, plan, cell) for cell in plan.cells)
    # `process` roles come last, so that threads waiting for the host lock delay no container.
    contexts = sorted(
        (context for context in stored_contexts if isinstance(context, CellContext)), key=_is_process_context
    )
    collector = Collector(
        workspace,
        parallel_roles=min(parallel or compute_safe_thread_count(contexts), len(ROLES) * len(plan.cells)),
        allow_parallel_processes=parallel is not None and parallel > 1,
        acquire_slot=acquire_slot,
        toolchains=toolchains,
    )
    capture_steps = [
        partial(collector.capture_role, CaptureKey(plan.trial, context.recipe.id, role), context)
        for context in contexts
        for role in ROLES
    ]
    run_steps(collector, "Running roles", capture_steps)
    dataset_steps = [partial(build_dataset, workspace, plan.trial, cell, collector) for cell in plan.cells]
    run_steps(collector, "Pairing", dataset_steps)


def run_steps(collector: Collector, description: str, steps: Sequence[Callable[[], object]]) -> None:
    """After an error, running roles finish, since an interrupted role cannot be run again. Ctrl-C stops them."""
    with progress.track_task(description, len(steps)) as advance:

        def run_step(step: Callable[[], object]) -> None:
            step()
            advance(1)

        run_in_thread_pool((partial(run_step, step) for step in steps), collector.parallel_roles, collector.cancelled)
