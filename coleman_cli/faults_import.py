"""`coleman faults import`."""

from pathlib import Path
from typing import Annotated

import typer

from coleman_cli.faults_output import print_trial_result
from coleman_cli.options import JsonOption
from coleman_cli.output import print_text
from coleman_core.evidence.importers.observations import import_report
from coleman_core.store.workspace import Workspace


def import_observations(
    file: Annotated[Path, typer.Argument(help="CSV, Parquet, JSON or JSON Lines, with test, role and outcome.")],
    trial: Annotated[str | None, typer.Option(help="A new trial ID, unless the report has a trial column.")] = None,
    cell: Annotated[str | None, typer.Option(help="The cell's ID, unless the report has a cell column.")] = None,
    project: Annotated[str | None, typer.Option(help="The project's name.")] = None,
    fault: Annotated[str | None, typer.Option(help="The fault's name.")] = None,
    encoding: Annotated[str | None, typer.Option(help="A CSV file's encoding, if it is not UTF-8.")] = None,
    as_json: JsonOption = False,
) -> None:

    workspace = Workspace.open()
    index = import_report(workspace, file, encoding, trial=trial, cell=cell, project=project, fault=fault)
    summaries = [entry.summary for entry in index.document.cells if entry.summary]
    names = ("input_rows", "observations", "duplicates_excluded")
    totals = {name: sum(getattr(summary, name) for summary in summaries) for name in names}
    if not as_json:
        print_text("{:,} rows: {:,} observations and {:,} identical duplicates.\n".format(*totals.values()))
    print_trial_result(workspace, index, as_json, totals)
