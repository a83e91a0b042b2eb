"""`coleman faults run`."""

from typing import Annotated

import typer

from coleman_cli.faults import split_cell_names
from coleman_cli.faults_output import print_trial_result
from coleman_cli.options import FetchOption, JsonOption
from coleman_core import progress
from coleman_core.evidence.captures import OUTPUT_FILE
from coleman_core.evidence.coverage.recorder import record_coverage
from coleman_core.evidence.coverage.repository import get_coverage_directory
from coleman_core.evidence.trial_runner import run_trial
from coleman_core.store.workspace import Workspace


def run_cells(
    trial: Annotated[str, typer.Option(help="A new ID for a new execution, or an old one to resume or revalidate it.")],
    cells: Annotated[
        list[str] | None,
        typer.Argument(help="Cell IDs, preset IDs or recipe files. Default: the trial's, or all the workspace's."),
    ] = None,
    fetch: FetchOption = None,
    sandbox: Annotated[
        str | None, typer.Option(help="docker, or process, which isolates neither network nor files.")
    ] = None,
    image: Annotated[str | None, typer.Option(help="The image for every cell.")] = None,
    parallel: Annotated[
        int | None, typer.Option(min=1, help="Concurrent roles. Default: one per core in Docker, otherwise one.")
    ] = None,
    coverage: Annotated[
        bool,
        typer.Option("--coverage", help="Also record each test's coverage on the buggy role, in a run of its own."),
    ] = False,
    as_json: JsonOption = False,
) -> None:

    workspace = Workspace.open().override_settings(fetch=fetch, sandbox=sandbox, image=image)
    index = run_trial(workspace, trial, split_cell_names(cells), parallel)
    statuses = record_coverage(workspace, trial, parallel) if coverage else {}
    failures = {cell: status for cell, status in statuses.items() if status not in ("complete", "unsupported")}
    if unsupported_cells := [cell for cell, status in statuses.items() if status == "unsupported"]:
        progress.report_message(f"Only pytest and JUnit cells have coverage, not {', '.join(unsupported_cells):.200}.")
    for cell, status in failures.items():
        output_path = get_coverage_directory(workspace, trial) / cell / OUTPUT_FILE
        progress.report_message(f"The coverage run of {cell} ended as {status}. See {output_path}.")
    rows = [{"cell": cell, "status": status} for cell, status in statuses.items()]
    print_trial_result(workspace, index, as_json, {"coverage": rows} if coverage else {})
    if failures:
        raise typer.Exit(2)
