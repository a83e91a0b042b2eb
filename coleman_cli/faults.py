"""`coleman faults list`, `add` and `remove`: the workspace's cells."""

from pathlib import Path
from typing import Annotated

import typer

from coleman_cli.options import JsonOption, split_comma_separated
from coleman_cli.output import print_json, print_table, print_text
from coleman_core.errors import ColemanError
from coleman_core.evidence.cells import add_cells, find_cell, list_cell_ids, list_preset_ids, remove_cell
from coleman_core.sources.archives import is_file
from coleman_core.store.workspace import Workspace

CellsArgument = Annotated[list[str], typer.Argument(help="Cell IDs, preset IDs or recipe files.", metavar="CELL...")]


def split_cell_names(cells: list[str] | None) -> list[str]:
    """Split the arguments at commas, except for a recipe file whose path contains one."""

    return [name for cell in cells or () for name in ([cell] if is_file(Path(cell)) else split_comma_separated([cell]))]


def list_cells(as_json: JsonOption = False) -> None:

    workspace = Workspace.open()
    added_cells = list_cell_ids(workspace)
    header, rows = ["cell", "added", "harness", "project", "fault"], []
    for name in dict.fromkeys([*added_cells, *list_preset_ids()]):
        try:
            recipe = find_cell(workspace, name).recipe
            rows.append([name, name in added_cells, recipe.harness, recipe.project, recipe.fault])
        except ColemanError as error:
            rows.append([name, True, None, None, str(error)])
    if as_json:
        print_json({"cells": [dict(zip(header, row, strict=True)) for row in rows]})
    else:
        print_table(header, ([name, "yes" if added else None, *rest] for name, added, *rest in rows))


def add_workspace_cells(
    cells: Annotated[
        list[str] | None,
        typer.Argument(help="Preset IDs or recipe files. With --defects4j: projects or bugs.", metavar="CELL..."),
    ] = None,
    defects4j: Annotated[
        Path | None, typer.Option("--defects4j", metavar="DIRECTORY", help="Add bugs from this Defects4J checkout.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    workspace, names = Workspace.open(), split_cell_names(cells)
    skipped: dict[str, str] = {}
    if defects4j:
        from coleman_core.evidence.importers.defects4j import add_defects4j_cells

        result = add_defects4j_cells(workspace, defects4j, names)
        added, skipped = result.added, result.skipped
    elif names:
        added = add_cells(workspace, names)
    else:
        raise ColemanError("No cell was given. Name a preset or a recipe file, or pass --defects4j DIRECTORY.")
    if as_json:
        print_json({"added": added, "skipped": [{"cell": cell, "reason": reason} for cell, reason in skipped.items()]})
    elif defects4j:
        if skipped:
            print_table(["skipped", "reason"], skipped.items())
        print_text(f"Added {len(added):,} of {len(added) + len(skipped):,} bugs. Next: coleman faults run --trial T")
    else:
        print_text(f"Added {', '.join(added)}.")
    if skipped and not added:
        raise typer.Exit(1)


def remove_workspace_cells(cells: CellsArgument) -> None:

    for cell in split_cell_names(cells):
        remove_cell(Workspace.open(), cell)
