"""Freezes a trial's plan. Every cell is validated before the plan is stored or anything runs."""

import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from coleman_core import progress
from coleman_core.concurrency import run_in_thread_pool
from coleman_core.errors import ColemanError
from coleman_core.evidence.cells import Cell, compute_pending_entries, find_cells, list_cell_ids, write_entry
from coleman_core.evidence.checkout import verify_patches
from coleman_core.evidence.inputs import CellInputs, publish_inputs
from coleman_core.evidence.plans import (
    CellContext,
    TrialPlan,
    has_plan,
    publish_plan,
    read_context,
    read_plan,
    validate_cell_count,
)
from coleman_core.evidence.recipe import parse_recipe, read_toml
from coleman_core.evidence.repository import compute_identity
from coleman_core.evidence.runtimes import (
    ToolchainVersions,
    cache_toolchain_version,
    resolve_runtimes,
    select_sandbox_and_image,
)
from coleman_core.evidence.source_pinning import pin_checkout_source, pin_configurations, pin_inputs
from coleman_core.sources.resolver import SourceResolver, open_source_resolver
from coleman_core.sources.spec import PinnedSource, SourceSpec
from coleman_core.store.workspace import Workspace

_THREAD_COUNT = 4


def freeze_plan(
    workspace: Workspace, trial: str, names: Sequence[str] = (), toolchains: ToolchainVersions | None = None
) -> TrialPlan:
    """Without `names`, return the stored plan, or else publish one for all the workspace's cells.

    With `names`, a stored plan must have exactly these cells and sources. The cells are added to the workspace.
    """
    plan_exists = has_plan(workspace, trial)
    if plan_exists and not names:
        return read_plan(workspace, trial)
    validate_cell_count(len(set(names) or list_cell_ids(workspace)))
    cells = find_cells(workspace, names or list_cell_ids(workspace))
    if not cells:
        raise ColemanError("The workspace has no cells. Name a preset or a recipe, or run `coleman faults add sample`.")
    entries = compute_pending_entries(workspace, cells)
    with open_source_resolver(workspace) as resolver:
        if plan_exists:
            plan = read_plan(workspace, trial)
        else:
            plan = _create_plan(workspace, trial, cells, resolver, {} if toolchains is None else toolchains)
        if names:
            _require_matching_plan(workspace, plan, cells, resolver)
    for entry, text in entries.items():
        write_entry(entry, text)
    return plan


def freeze_repeated_plan(workspace: Workspace, trial: str, cells: list[Cell]) -> TrialPlan:
    """Like `freeze_plan`, for cells that need not be the workspace's. They are not added to it."""
    with open_source_resolver(workspace) as resolver:
        if not has_plan(workspace, trial):
            return _create_plan(workspace, trial, cells, resolver, {})
        _require_matching_plan(workspace, plan := read_plan(workspace, trial), cells, resolver)
    return plan


def _create_plan(
    workspace: Workspace, trial: str, cells: list[Cell], resolver: SourceResolver, toolchains: ToolchainVersions
) -> TrialPlan:
    with progress.track_task("Checking sources and runtimes", len(cells)) as advance:
        pinned: dict[str, CellInputs] = {}

        def pin_cell(cell: Cell) -> None:
            pinned[cell.recipe.id] = pin_inputs(resolver, cell)
            advance(1)

        _run_concurrently(partial(pin_cell, cell) for cell in cells)
        contexts = [
            CellContext(recipe=cell.recipe, inputs=pinned[cell.recipe.id], runtime=runtime)
            for cell, runtime in zip(cells, resolve_runtimes(workspace, cells, toolchains), strict=True)
        ]
    _require_distinct_cells(contexts)
    resolver.publish_sources()
    _run_concurrently(partial(verify_patches, workspace, context.recipe, context.inputs) for context in contexts)
    for context in contexts:
        publish_inputs(workspace, context.inputs)
        cache_toolchain_version(workspace, context.recipe, context.runtime)
    return publish_plan(workspace, trial, contexts)


def _run_concurrently(tasks: Iterable[Callable[[], object]]) -> None:
    """The tasks mostly wait for Git and for downloads."""
    run_in_thread_pool(tasks, _THREAD_COUNT, threading.Event())


def _require_distinct_cells(contexts: list[CellContext]) -> None:
    """One fault under two IDs would be counted twice."""
    cells_by_key: dict[tuple[str, ...], str] = {}
    for context in contexts:
        cell = context.recipe.id
        key = (
            compute_identity(context.recipe.model_copy(update={"id": ""})),
            *(pin.sha256 for _, pin in context.inputs.list_pins()),
        )
        if (other := cells_by_key.setdefault(key, cell)) != cell:
            raise ColemanError(f"{other} and {cell} share one recipe. To repeat a cell, add a trial.")


def _is_planned_recipe(cell: Cell, context: CellContext) -> bool:
    # `limitations` is prose: rewording it, in a preset too, must not keep a trial from resuming.
    recipe, ignored_keys = cell.recipe, {"limitations"}
    if context.inputs.runner_protocol == 1 and not cell.context:
        recipe = parse_recipe(read_toml(cell.file), cell.file, apply_default_guards=False)
        # Protocol 1 implied the order and the image that the published presets now state.
        ignored_keys |= {"order"} if context.recipe.image else {"order", "image"}
    return recipe.model_dump(exclude=ignored_keys) == context.recipe.model_dump(exclude=ignored_keys)


def _pin_as_planned(
    resolver: SourceResolver, cell: Cell, inputs: CellInputs, source: SourceSpec, planned: PinnedSource
) -> PinnedSource:
    is_fixture = planned is inputs.fixture
    # Release 0.1.0 extended no selection, so its pins have only the recipe's `include`.
    if planned.include and (is_fixture or planned is inputs.buggy or planned is inputs.fixed):
        return pin_checkout_source(resolver, cell, source, is_fixture=is_fixture)
    return resolver.pin_source(source, cell.file.parent, keep_name=is_fixture)


def _require_matching_plan(workspace: Workspace, plan: TrialPlan, cells: list[Cell], resolver: SourceResolver) -> None:
    def create_error(reason: str) -> ColemanError:
        return ColemanError(f"Trial {plan.trial} {reason}, and its plan is immutable. Choose a new trial ID.")

    if [cell.recipe.id for cell in cells] != sorted(plan.cells):
        raise create_error(f"was planned with other cells ({', '.join(plan.cells):.200})")
    for cell in cells:
        recipe, context = cell.recipe, read_context(workspace, plan, cell.recipe.id)
        if not isinstance(context, CellContext) or not _is_planned_recipe(cell, context):
            raise create_error(f"was planned with another recipe for {recipe.id}")
        sandbox, image = select_sandbox_and_image(workspace, cell)
        if context.runtime.sandbox != sandbox or context.runtime.image not in (None, image):
            planned = context.runtime.image or "the process sandbox"
            progress.report_message(f"{recipe.id} stays on {planned}, as trial {plan.trial} was planned.")
        if cell.context:
            if cell.context.inputs != context.inputs:
                raise create_error(f"was planned with other sources for {recipe.id}")
            continue
        # Only a local path can change under an unchanged recipe.
        for source, pinned in context.pair_sources_with_pins():
            if source.path and _pin_as_planned(resolver, cell, context.inputs, source, pinned) != pinned:
                raise create_error(f"was planned before the source {source.path} of {recipe.id} changed")
        planned_pins = context.inputs.configurations
        has_local_configuration = any(getattr(recipe, part).path for part in planned_pins)
        if has_local_configuration and pin_configurations(resolver, cell) != planned_pins:
            raise create_error(f"was planned before the pytest configuration of {recipe.id} changed")
