"""`coleman history remove`, `prune` and `drop`."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import typer

from coleman_cli.history_output import format_count, print_fields
from coleman_cli.options import JsonOption
from coleman_cli.output import print_json, print_text
from coleman_core.history_removal import Removal, drop_builds, prune_history, remove_history
from coleman_core.store.workspace import Workspace

_MAX_LISTED_LABELS = 6

NameArgument = Annotated[str, typer.Argument(help="The history.")]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Say what would be deleted, and delete nothing.")]


def run_history_remove(name: NameArgument, dry_run: DryRunOption = False, as_json: JsonOption = False) -> None:
    _run_removal(partial(remove_history, Workspace.open(), name), dry_run, as_json)


def run_history_prune(
    name: NameArgument,
    keep: Annotated[
        str, typer.Option("--keep", metavar="COUNT|AGE", help="A number of builds, or an age: 90d, 12w, 48h.")
    ],
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    _run_removal(partial(prune_history, Workspace.open(), name, keep), dry_run, as_json)


def run_history_drop(
    name: NameArgument,
    labels: Annotated[list[str], typer.Argument(metavar="BUILD", help="A job's label, or a build's for all variants.")],
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    _run_removal(partial(drop_builds, Workspace.open(), name, labels), dry_run, as_json)


def _run_removal(remove: Callable[..., Removal], dry_run: bool, as_json: bool) -> None:
    announce = None if as_json else partial(_print_plan, verb="Would delete" if dry_run else "Deleting")
    removal = remove(dry_run=dry_run, announce=announce)
    if as_json:
        paths = {"versions": removal.versions, "replays": removal.replays, "reports": removal.reports}
        print_json({"name": removal.name, "dry_run": dry_run, "jobs": removal.jobs, "rows": removal.row_count} | paths)
    elif removal == Removal(removal.name):
        print_text(f"No build of {removal.name} to delete.")


def _print_plan(removal: Removal, verb: str) -> None:
    labels = removal.jobs
    print_text(
        f"{verb} {format_count(len(labels), 'job')} with {format_count(removal.row_count, 'row')} of {removal.name}."
    )
    print_fields(
        {
            "jobs": f"{labels[0]} to {labels[-1]}" if len(labels) > _MAX_LISTED_LABELS else ", ".join(labels),
            "versions": f"{format_count(len(removal.versions), 'stored version')}, and the sources that only they need",
            "replays": ", ".join(map(str, removal.replays)),
        }
    )
    for path in removal.reports:
        print_fields({"report": str(path)})
