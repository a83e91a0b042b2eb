"""A trial's frozen plan. Each cell's context is a separate file, so that a capture reads only its own cell."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Annotated

from pydantic import Field

from coleman_core import __version__
from coleman_core.errors import ColemanError
from coleman_core.evidence.inputs import CellInputs
from coleman_core.evidence.recipe import FaultMetadata, Recipe
from coleman_core.evidence.repository import MISPLACED, compute_identity, format_cell_directory, get_trial_directory
from coleman_core.evidence.small_files import decode_intact_document, read_small_file
from coleman_core.harnesses.base import Overlay, Patch
from coleman_core.sandboxes.base import Runtime
from coleman_core.sources.spec import PinnedSource, SourceSpec
from coleman_core.store.artifacts import ManifestFile, publish_artifact
from coleman_core.store.documents import Document, Identifier, Sha256, encode_document, read_document
from coleman_core.store.findings import Rule
from coleman_core.store.workspace import Workspace

MAX_CELLS = 1000

UNPLANNED = Rule("evidence.unplanned", "A cell's context does not match its identity in the trial's plan.")
WRONG_PIN = Rule("evidence.wrong-pin", "A context pins a different source than its recipe specifies.")


class CellContext(Document):
    """Everything that can change a collected cell's results."""

    recipe: Recipe
    inputs: CellInputs
    runtime: Runtime

    @property
    def source_digests(self) -> set[str]:
        return self.inputs.source_digests

    @property
    def has_identical_sources(self) -> bool:
        buggy, fixed = (pinned.model_dump(exclude={"origin"}) for pinned in (self.inputs.buggy, self.inputs.fixed))
        changes: list[Overlay | Patch] = [*self.recipe.overlays, *self.recipe.patches]
        return buggy == fixed and not any(change.role for change in changes)

    def pair_sources_with_pins(self) -> list[tuple[SourceSpec, PinnedSource]]:
        """Raise `ValueError` unless each source of the recipe has exactly one pin."""
        recipe, inputs = self.recipe, self.inputs
        sources = [recipe.buggy, recipe.fixed, recipe.fixture, *recipe.dependencies, *recipe.overlays, *recipe.patches]
        sources += [*recipe.build_dependencies, *recipe.framework]
        pinned = [inputs.buggy, inputs.fixed, inputs.fixture, *inputs.dependencies, *inputs.overlays, *inputs.patches]
        pinned += inputs.build_dependencies
        return list(zip(sources, pinned + (inputs.framework if recipe.framework else []), strict=True))


class ImportedContext(Document):
    """A cell whose tests ran elsewhere. The digests name files in the source cache."""

    recipe: FaultMetadata
    report: Sha256
    rows: Sha256
    # An `ImportedOrder`, unless the report lists the tests in lexical order.
    test_order: Sha256 | None = None

    @property
    def source_digests(self) -> set[str]:
        return set(filter(None, (self.report, self.rows, self.test_order)))


class TrialPlan(Document):
    trial: Identifier
    cells: Annotated[dict[Identifier, Sha256], Field(min_length=1, max_length=MAX_CELLS)]
    imported: bool = False
    made_by: str


PLAN_MANIFEST = ManifestFile("plan.json", TrialPlan)


def has_plan(workspace: Workspace, trial: str) -> bool:
    return get_trial_directory(workspace, trial).exists()


def read_plan(workspace: Workspace, trial: str) -> TrialPlan:
    return read_plan_directory(get_trial_directory(workspace, trial))


def read_plan_directory(directory: Path) -> TrialPlan:
    trial = directory.name
    if not directory.exists():
        raise ColemanError(f"There is no trial {trial}. `coleman faults show` lists the trials.")
    plan = PLAN_MANIFEST.read(directory)
    MISPLACED.require(plan.trial == trial, directory / PLAN_MANIFEST.name, f"this is the plan of trial {plan.trial}")
    return plan


def read_context(workspace: Workspace, plan: TrialPlan, cell: str) -> CellContext | ImportedContext:
    name = f"{format_cell_directory(workspace, plan.trial, cell)}/context.json"
    if cell not in plan.cells:
        raise ColemanError(
            f"The plan of trial {plan.trial} has no cell {cell}, and a plan is immutable. "
            "Choose a new trial to run that cell."
        )
    path, model = Path(name), ImportedContext if plan.imported else CellContext
    context, identity, has_recipe_pins = _decode_context(read_small_file(name), model) or _inspect_context(
        read_document(path, model)
    )
    UNPLANNED.require(identity == plan.cells[cell], path, "the context's identity differs from the plan's")
    MISPLACED.require(context.recipe.id == cell, path, f"this is the context of {context.recipe.id}")
    WRONG_PIN.require(has_recipe_pins, path, "a pin differs from the recipe's")
    return context


@lru_cache(maxsize=MAX_CELLS)
def _decode_context(
    data: bytes | None, model: type[Document]
) -> tuple[CellContext | ImportedContext, str, bool] | None:
    """Every trial of a cell has the same bytes."""
    context = decode_intact_document(data, model)
    return _inspect_context(context) if context else None


def _inspect_context(context: Document) -> tuple[CellContext | ImportedContext, str, bool]:
    assert isinstance(context, CellContext | ImportedContext)
    return context, compute_identity(context), isinstance(context, ImportedContext) or _has_recipe_pins(context)


def _has_recipe_pins(context: CellContext) -> bool:
    try:
        pins = context.pair_sources_with_pins()
    except ValueError:
        return False
    return all(
        source.sha256 in (None, pin.sha256) and (source.installed or source.origin == pin.origin)
        for source, pin in pins
    )


def validate_cell_count(cell_count: int) -> None:
    if cell_count > MAX_CELLS:
        raise ColemanError(
            f"{cell_count:,} cells exceed the limit of {MAX_CELLS:,} per trial. Split them between trials."
        )


def publish_plan(workspace: Workspace, trial: str, contexts: Sequence[CellContext | ImportedContext]) -> TrialPlan:
    """Return the stored plan, which is another writer's if that one was first."""
    cells = {context.recipe.id: compute_identity(context) for context in contexts}
    plan = TrialPlan(trial=trial, cells=cells, imported=isinstance(contexts[0], ImportedContext), made_by=__version__)

    def write_contexts(staging_directory: Path) -> TrialPlan:
        for context in contexts:
            (cell_directory := staging_directory / "cells" / context.recipe.id).mkdir(parents=True)
            (cell_directory / "context.json").write_bytes(encode_document(context))
        return plan

    publish_artifact(workspace, get_trial_directory(workspace, trial), PLAN_MANIFEST, write_contexts)
    return read_plan(workspace, trial)
