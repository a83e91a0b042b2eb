"""`coleman doctor`."""

import typer

from coleman_cli.options import JsonOption
from coleman_cli.output import print_json, print_table, print_text
from coleman_core.environment_checks import check_environment


def show_environment(json: JsonOption = False) -> None:
    checks = check_environment()
    is_workspace_usable = checks[0].present
    if json:
        print_json({"ok": is_workspace_usable, "items": [check._asdict() for check in checks]})
    else:
        rows = ([name, "ok" if present else "missing", detail] for name, present, detail in checks)
        print_table(["component", "state", ""], rows)
        if is_workspace_usable:
            print_text("\nHistories, replays, reports and the demo need only the workspace.")
    raise typer.Exit(0 if is_workspace_usable else 1)
