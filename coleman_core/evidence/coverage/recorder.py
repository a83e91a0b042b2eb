"""`faults run --coverage`: runs each cell's buggy role again, under its harness's coverage tool.

No verdict comes from this run. It therefore has no start marker, and is repeated if it was interrupted.
"""

import secrets
import threading
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from coleman_core.evidence.captures import RESULT_DIRECTORY, parse_capture_packet, read_capture
from coleman_core.evidence.collector import Collector, SlotFactory, write_execution_files
from coleman_core.evidence.coverage.repository import (
    COVERAGE_MANIFEST,
    CoverageManifest,
    get_coverage_directory,
    parse_coverage_run,
    read_coverage_manifest,
)
from coleman_core.evidence.plans import CellContext, read_context, read_plan
from coleman_core.evidence.repository import CaptureKey, compute_identity
from coleman_core.evidence.source_pinning import pin_runner
from coleman_core.evidence.trial_runner import compute_safe_thread_count, run_steps
from coleman_core.harnesses import HARNESSES
from coleman_core.harnesses.base import matches_any_selector
from coleman_core.sandboxes.base import PACKET_STREAM, run_script
from coleman_core.sources.resolver import open_source_resolver
from coleman_core.sources.spec import PinnedSource
from coleman_core.store.artifacts import publish_artifact
from coleman_core.store.workspace import Workspace

# Instrumented code is slower.
_TIMEOUT_FACTOR = 3


def record_coverage(
    workspace: Workspace,
    trial: str,
    parallel: int | None = None,
    *,
    acquire_slot: SlotFactory = nullcontext,
    cancelled: threading.Event | None = None,
) -> dict[str, str]:
    """Return the status of each cell's coverage run: `unsupported` if it was imported, or has no coverage tool."""
    plan = read_plan(workspace, trial)
    directory, statuses = get_coverage_directory(workspace, trial), dict.fromkeys(sorted(plan.cells), "unsupported")
    pending: list[tuple[CellContext, PinnedSource, list[PinnedSource]]] = []
    with open_source_resolver(workspace) as resolver:
        for cell in (cell for cell in statuses if not (directory / cell).exists()):
            if isinstance(context := read_context(workspace, plan, cell), CellContext):
                tools = HARNESSES[context.recipe.harness].list_coverage_tools(context.runtime.toolchain)
                if pins := [resolver.pin_source(tool, workspace.home) for tool in tools]:
                    pending.append((context, pin_runner(resolver, context.recipe.harness), pins))
        resolver.publish_sources()
        # While the resolver is open, `coleman gc` keeps the tools that no manifest refers to yet.
        collector = Collector(
            workspace,
            parallel_roles=parallel or compute_safe_thread_count([context for context, _, _ in pending]),
            allow_parallel_processes=parallel is not None and parallel > 1,
            acquire_slot=acquire_slot,
            cancelled=cancelled or threading.Event(),
        )
        run_steps(collector, "Recording coverage", [partial(_record_cell, collector, trial, *each) for each in pending])
    stored_cells = (cell for cell in statuses if (directory / cell).exists())
    return statuses | {cell: read_coverage_manifest(workspace, trial, cell).status for cell in stored_cells}


def _record_cell(
    collector: Collector, trial: str, context: CellContext, runner: PinnedSource, tools: list[PinnedSource]
) -> None:
    key, token = CaptureKey(trial, context.recipe.id, "buggy"), secrets.token_hex(16)
    adapted_context = _adapt_context(context, runner, _list_hanging_tests(collector.workspace, key, context))
    with (
        collector.acquire_slot(),
        collector.acquire_host_lock(context),
        collector.start_role(key, adapted_context, tools) as (sandbox_process, launch),
    ):
        process, streams = run_script(sandbox_process, launch, token)
    data = bytes(streams.retained[PACKET_STREAM])

    def write_files(staging_directory: Path) -> CoverageManifest:
        return CoverageManifest(
            trial=trial,
            cell=key.cell,
            context=compute_identity(context),
            harness=runner,
            tools=tools,
            token=token,
            status=parse_coverage_run(data, token, parse_capture_packet(data, token, process))[0],
            execution=write_execution_files(staging_directory, process, streams),
        )

    directory = get_coverage_directory(collector.workspace, trial) / key.cell
    publish_artifact(collector.workspace, directory, COVERAGE_MANIFEST, write_files)


def _list_hanging_tests(workspace: Workspace, key: CaptureKey, context: CellContext) -> list[str]:
    """They would only wait for their timeout again. An ID that another one starts with cannot be excluded alone."""
    if not (key.get_directory(workspace) / RESULT_DIRECTORY).exists():
        return []
    verdicts = read_capture(workspace, key, context).packet.verdicts
    tests = (test for test, verdict in verdicts.items() if verdict.outcome == "timeout" and "\n" not in test)
    return [test for test in tests if sum(matches_any_selector(other, [test]) for other in verdicts) == 1]


def _adapt_context(context: CellContext, runner: PinnedSource, hanging_tests: list[str]) -> CellContext:
    guards = context.recipe.guards
    timeouts = {
        "seconds": guards.seconds * _TIMEOUT_FACTOR,
        "test_timeout_seconds": guards.test_timeout_seconds and guards.test_timeout_seconds * _TIMEOUT_FACTOR,
    }
    changes = {
        "guards": guards.model_copy(update=timeouts),
        "exclude_tests": [*context.recipe.exclude_tests, *hanging_tests],
    }
    return CellContext.model_construct(
        recipe=context.recipe.model_copy(update=changes),
        inputs=context.inputs.model_copy(update={"harness": runner, "runner_protocol": 2}),
        runtime=context.runtime,
    )
