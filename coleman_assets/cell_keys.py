"""The cells that Dagster has partitions for. Only directories are listed, so this is quick enough to poll."""

from typing import NamedTuple

from coleman_core.evidence.cells import list_cell_ids
from coleman_core.evidence.repository import get_trial_directory, list_trial_ids
from coleman_core.store.identifiers import list_identifiers
from coleman_core.store.workspace import Workspace


class CellKeys(NamedTuple):
    current: list[str]
    # Also the cells that only trials have: imported ones, and those since removed from the workspace.
    all: list[str]


def list_cell_keys(workspace: Workspace) -> CellKeys:
    current = list_cell_ids(workspace)
    planned = (
        cell
        for trial in list_trial_ids(workspace)
        for cell in list_identifiers(get_trial_directory(workspace, trial) / "cells")
    )
    return CellKeys(current, sorted({*current, *planned}))
