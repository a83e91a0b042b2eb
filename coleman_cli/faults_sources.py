"""`coleman faults sources`."""

from coleman_cli.faults import CellsArgument, split_cell_names
from coleman_cli.options import FetchOption, JsonOption
from coleman_cli.output import print_json, print_table
from coleman_core.evidence.source_pinning import acquire_sources
from coleman_core.store.workspace import Workspace


def acquire_cell_sources(cells: CellsArgument, fetch: FetchOption = None, as_json: JsonOption = False) -> None:

    workspace = Workspace.open().override_settings(fetch=fetch)
    acquired = [acquire_sources(workspace, cell) for cell in split_cell_names(cells)]
    if as_json:
        print_json({"cells": [inputs.model_dump() for inputs in acquired]})
    else:
        rows = ([inputs.cell, use, pin.sha256, pin.origin] for inputs in acquired for use, pin in inputs.list_pins())
        print_table(["cell", "input", "sha256", "origin"], rows)
