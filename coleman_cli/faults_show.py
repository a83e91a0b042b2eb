"""`coleman faults show`."""

from typing import Annotated

import typer

from coleman_cli.options import JsonOption
from coleman_cli.output import print_json, print_table, print_text
from coleman_core.evidence.repository import list_trial_ids, list_trial_inventory
from coleman_core.store.workspace import Workspace


def show_evidence(
    trial: Annotated[str | None, typer.Argument(help="Show this trial's matrix.")] = None,
    cell: Annotated[str | None, typer.Argument(help="Show this cell's pairs.")] = None,
    test: Annotated[str | None, typer.Argument(help="Show this test's diagnostics. A unique substring works.")] = None,
    output: Annotated[bool, typer.Option("--output", help="Show the complete output of the cell's roles.")] = False,
    show_all: Annotated[bool, typer.Option("--all", help="Also list the tests that pass in both roles.")] = False,
    as_json: JsonOption = False,
) -> None:

    workspace = Workspace.open()
    if trial is None:
        _print_trials(workspace, as_json)
        return
    # Listing the trials needs neither the dataset models nor Polars.
    from coleman_cli.faults_output import print_matrix, print_pairs, print_test_diagnostics

    if cell is None:
        print_matrix(workspace, trial, as_json, {})
    elif test is None:
        print_pairs(workspace, trial, cell, output=output, show_all=show_all, as_json=as_json)
    else:
        print_test_diagnostics(workspace, trial, cell, test, as_json)


def _print_trials(workspace: Workspace, as_json: bool) -> None:

    inventories = [list_trial_inventory(workspace, trial) for trial in list_trial_ids(workspace)]
    header = ["trial", "cells", "datasets", "complete"]
    rows = [
        [inventory.trial, len(inventory.cells), len(inventory.datasets), inventory.complete]
        for inventory in inventories
    ]
    if as_json:
        print_json({"trials": [dict(zip(header, row, strict=True)) for row in rows]})
    elif rows:
        print_table(header, rows)
    else:
        print_text("There are no trials yet. Try `coleman faults run sample --trial t1`.")
