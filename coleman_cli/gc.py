"""`coleman gc`."""

from collections import Counter
from typing import Annotated

import typer

from coleman_cli.options import JsonOption
from coleman_cli.output import print_json, print_text
from coleman_core.garbage_collection import collect_garbage
from coleman_core.store.workspace import Workspace

_MAX_LISTED_PATHS = 5
_DESCRIPTIONS = {
    "source": "cached sources that nothing refers to",
    "replay": "replays that a later one supersedes",
    "runs": "batches of runs that later ones supersede",
    "checkpoint": "superseded checkpoints",
    "staging": "staging files of killed commands",
}


def run_garbage_collection(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List every path, and delete nothing.")] = False,
    shared_cache: Annotated[
        bool, typer.Option("--shared-cache", help="Also delete from a cache that other workspaces may use.")
    ] = False,
    json: JsonOption = False,
) -> None:
    collection = collect_garbage(Workspace.open(), dry_run=dry_run, shared_cache=shared_cache)
    total_bytes = collection.total_bytes
    if json:
        items = [item._asdict() for item in collection.items]
        print_json({"dry_run": dry_run, "bytes": total_bytes, "items": items, "skipped": collection.skipped})
        return
    for kind, count in Counter(item.kind for item in collection.items).items():
        print_text(f"{_DESCRIPTIONS[kind].capitalize()}: {count:,}")
        listed_paths = [item.path for item in collection.items if item.kind == kind]
        for path in listed_paths if dry_run else listed_paths[:_MAX_LISTED_PATHS]:
            print_text(f"  {path}")
        if not dry_run and count > _MAX_LISTED_PATHS:
            print_text(f"  and {count - _MAX_LISTED_PATHS:,} more")
    for reason in collection.skipped:
        print_text(reason)
    verb = "Deleting these would free" if dry_run else "Deleted these, which freed"
    print_text(f"{verb} {total_bytes / 1e6:,.1f} MB." if collection.items else "There is nothing to delete.")
