"""`coleman validate`."""

from dataclasses import asdict
from typing import Annotated

import typer

from coleman_cli.options import JsonOption
from coleman_cli.output import print_json, print_text
from coleman_core.store.workspace import Workspace
from coleman_core.validation import validate_store

_MAX_LISTED_ENTRIES = 8


def run_validation(
    targets: Annotated[
        list[str] | None, typer.Argument(metavar="[TRIAL|HISTORY|PATH]...", help="Default: everything stored.")
    ] = None,
    json: JsonOption = False,
) -> None:
    workspace = Workspace.open()
    result = validate_store(workspace, targets or ())
    if json:
        print_json({"ok": result.ok, **asdict(result)})
    elif result.findings:
        for finding in result.findings:
            print_text(f"{finding.id}: {finding.path}\n  {finding.message}. {finding.advice}")
    elif result.checked:
        omitted_count = len(result.checked) - _MAX_LISTED_ENTRIES
        suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
        print_text(f"No findings in {', '.join(result.checked[:_MAX_LISTED_ENTRIES])}{suffix}.")
    else:
        print_text(f"Nothing is stored in {workspace.output}.")
    raise typer.Exit(0 if result.ok else 1)
