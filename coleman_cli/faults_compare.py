"""`coleman faults compare`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from coleman_cli.faults import split_cell_names
from coleman_cli.options import JsonOption, split_comma_separated
from coleman_cli.output import print_json, print_table, print_text
from coleman_core.comparison.export import export_comparison, resolve_export_directory
from coleman_core.fault_comparison.engine import compare_techniques
from coleman_core.fault_comparison.options import FaultComparisonOptions
from coleman_core.fault_comparison.techniques import TECHNIQUES
from coleman_core.store.workspace import Workspace

_FIELDS = FaultComparisonOptions.model_fields
_SEES_FIX_LABELS = {True: "yes", False: "no", None: "unknown"}


def compare_on_faults(
    trials: Annotated[list[str], typer.Argument(help="Trials. Durations are medians over them.", metavar="TRIAL...")],
    techniques: Annotated[
        list[str] | None,
        typer.Option(
            "--technique",
            metavar="LIST",
            help=f"{_FIELDS['techniques'].description} Built in: {', '.join(TECHNIQUES)}.",
        ),
    ] = None,
    metric: Annotated[str | None, typer.Option(metavar="apfd|apfdc", help=_FIELDS["metric"].description)] = None,
    level: Annotated[float, typer.Option(metavar="P", help=_FIELDS["level"].description)] = _FIELDS["level"].default,
    export: Annotated[
        Path | None, typer.Option(metavar="DIRECTORY", help="Copy the page, the tables and the figures there.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Each cell is one fault, which any of its triggers detects."""
    options = FaultComparisonOptions.parse(techniques=split_cell_names(techniques), metric=metric, level=level)
    workspace = Workspace.open()
    export_directory = export and resolve_export_directory(workspace, export)
    with redirect_stdout(sys.stderr):  # A user's technique may print.
        comparison = compare_techniques(workspace, split_comma_separated(trials), options)
    report_path = export_comparison(workspace, comparison, export_directory) if export_directory else comparison.report
    tables = comparison.tables
    if as_json:
        summary = comparison.manifest.model_dump(include={"identity", "lead", "cautions"})
        rows = {name: tables[name].to_dicts() for name in ("scores", "techniques", "groups", "pairs", "cells")}
        print_json({"report": report_path, **summary, **rows})
        return
    print_text(f"{comparison.lead}\n")
    techniques_rows = tables["techniques"].select("technique", "apfd", "apfdc", "sees_fix").rows()
    print_table(
        ["technique", "APFD", "APFDc", "sees the fix"],
        ([*values, _SEES_FIX_LABELS[sees_fix]] for *values, sees_fix in techniques_rows),
    )
    print_text()
    for caution in comparison.manifest.cautions:
        print_text(f"Note: {caution}")
    print_text(f"Report: {report_path}")
