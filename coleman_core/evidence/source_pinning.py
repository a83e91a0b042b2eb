"""Resolves a cell's sources into the cache, and pins them."""

from pathlib import Path
from typing import get_args

from coleman_core.errors import ColemanError
from coleman_core.evidence.cells import Cell, find_cell
from coleman_core.evidence.inputs import CellInputs, CheckoutPart, publish_inputs
from coleman_core.evidence.pytest_selection import has_pinned_selection, include_pytest_configuration
from coleman_core.harnesses import HARNESSES
from coleman_core.harnesses.base import RUNNERS_DIRECTORY
from coleman_core.sources.resolver import SourceResolver, open_source_resolver
from coleman_core.sources.spec import PinnedSource, SourceSpec
from coleman_core.store.workspace import Workspace


def acquire_sources(workspace: Workspace, cell: str) -> CellInputs:
    """Copy a cell's current sources into the cache, and record their pins."""
    resolved_cell = find_cell(workspace, cell)
    with open_source_resolver(workspace) as resolver:
        inputs = pin_inputs(resolver, resolved_cell)
        resolver.publish_sources()
        publish_inputs(workspace, inputs)
    return inputs


def pin_inputs(resolver: SourceResolver, cell: Cell) -> CellInputs:
    if cell.context:
        for sha256 in cell.context.source_digests:
            resolver.verify_cached_source(sha256)
        return cell.context.inputs
    recipe, base_directory = cell.recipe, cell.file.parent
    framework = recipe.framework or HARNESSES[recipe.harness].get_default_framework(recipe)
    return CellInputs(
        cell=recipe.id,
        fixture=pin_checkout_source(resolver, cell, recipe.fixture, is_fixture=True),
        buggy=pin_checkout_source(resolver, cell, recipe.buggy, is_fixture=False),
        fixed=pin_checkout_source(resolver, cell, recipe.fixed, is_fixture=False),
        dependencies=[resolver.pin_source(source, base_directory) for source in recipe.dependencies],
        build_dependencies=[resolver.pin_source(source, base_directory) for source in recipe.build_dependencies],
        framework=[resolver.pin_source(source, base_directory) for source in framework],
        harness=pin_runner(resolver, recipe.harness),
        overlays=[resolver.pin_source(source, base_directory) for source in recipe.overlays],
        patches=[_pin_patch(resolver, source, base_directory) for source in recipe.patches],
        configurations=pin_configurations(resolver, cell),
        runner_protocol=2,
    )


def pin_runner(resolver: SourceResolver, harness: str) -> PinnedSource:
    runner = resolver.pin_source(SourceSpec(path=".", include=["common.sh", harness]), RUNNERS_DIRECTORY)
    return runner.model_copy(update={"origin": f"coleman's {harness} harness"})


def pin_checkout_source(resolver: SourceResolver, cell: Cell, source: SourceSpec, *, is_fixture: bool) -> PinnedSource:
    """Pin the buggy source, the fixed source or the fixture. A pin whose selection was extended has an `include`."""
    if has_pinned_selection(source):
        return resolver.pin_source(source, cell.file.parent, keep_name=is_fixture)
    extended_source = include_pytest_configuration(cell.recipe, source, is_fixture=is_fixture)
    pinned = resolver.pin_source(extended_source, cell.file.parent, keep_name=is_fixture)
    if extended_source is source or pinned.include:
        return pinned
    return pinned.model_copy(update={"include": ["*"]})


def pin_configurations(resolver: SourceResolver, cell: Cell) -> dict[CheckoutPart, PinnedSource]:
    pins = {}
    for part in get_args(CheckoutPart):
        source, is_fixture = getattr(cell.recipe, part), part == "fixture"
        is_extended = include_pytest_configuration(cell.recipe, source, is_fixture=is_fixture) is not source
        if is_extended and has_pinned_selection(source):
            unpinned_source = source.model_copy(update={"sha256": None, "size": None})
            pins[part] = pin_checkout_source(resolver, cell, unpinned_source, is_fixture=is_fixture)
    return pins


def _pin_patch(resolver: SourceResolver, source: SourceSpec, base_directory: Path) -> PinnedSource:
    pinned = resolver.pin_source(source, base_directory)
    if not pinned.file:
        raise ColemanError(f"The patch {source.origin} is not a single file. Give the `path` or `url` of one diff.")
    return pinned
