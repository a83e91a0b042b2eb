"""The cells with which a stored trial is run again."""

from collections.abc import Mapping

from coleman_core.evidence.cells import Cell, list_preset_ids, read_planned_cell, read_preset
from coleman_core.evidence.source_pinning import pin_inputs
from coleman_core.sources.resolver import SourceResolver, open_source_resolver
from coleman_core.store.workspace import Workspace


def find_repeated_cells(workspace: Workspace, trials_by_cell: Mapping[str, str]) -> list[Cell]:
    """A package's code is never trusted. A cell with the very recipe and tests of a trusted preset is that preset."""
    with open_source_resolver(workspace) as resolver:
        cells = [read_planned_cell(workspace, trial, cell) for cell, trial in sorted(trials_by_cell.items())]
        return [_find_equal_preset(resolver, cell) or cell for cell in cells]


def _find_equal_preset(resolver: SourceResolver, cell: Cell) -> Cell | None:
    if cell.recipe.id not in list_preset_ids() or not cell.context:
        return None
    preset, planned = read_preset(cell.recipe.id), cell.context.inputs
    if not preset.is_trusted_preset or preset.recipe != cell.recipe:
        return None
    inputs = pin_inputs(resolver, preset)
    return (
        preset
        if (inputs.buggy, inputs.fixed, inputs.fixture) == (planned.buggy, planned.fixed, planned.fixture)
        else None
    )
