"""`coleman history export` and `coleman history merge`."""

from pathlib import Path
from typing import Annotated

import typer

from coleman_cli.history_import import report_import
from coleman_cli.history_output import format_count
from coleman_cli.options import JsonOption
from coleman_cli.output import print_json, print_text
from coleman_core.history.merging import export_builds, merge_sources, open_merge_sources
from coleman_core.history.repository import get_history_directory, get_latest_version
from coleman_core.store.workspace import Workspace


def run_history_export(
    name: Annotated[str, typer.Argument(help="NAME, or NAME:VERSION for an earlier version.")],
    path: Annotated[Path, typer.Argument(metavar="FILE", help="The ZIP archive to write, such as shop.zip.")],
    last: Annotated[int | None, typer.Option("--last", metavar="N", min=1, help="Only the last N builds.")] = None,
    builds: Annotated[
        list[str] | None, typer.Option("--build", metavar="LABEL", help="Only this build. Can be repeated.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    jobs = export_builds(Workspace.open(), name, path, last=last, builds=builds or ())
    row_count = int(jobs["observed"].sum())
    if as_json:
        print_json({"path": path.absolute(), "jobs": jobs.height, "rows": row_count})
    else:
        print_text(f"Wrote {format_count(jobs.height, 'job')} with {format_count(row_count, 'row')} to {path}.")


def run_history_merge(
    paths: Annotated[
        list[str], typer.Argument(metavar="SOURCE", help="A workspace, an exported file, or a directory of those.")
    ],
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="The one history to take from a workspace, or a file's target."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    workspace = Workspace.open()
    sources = open_merge_sources(paths, name)
    earlier_versions = {each.name: get_latest_version(get_history_directory(workspace, each.name)) for each in sources}
    results = merge_sources(workspace, sources)
    histories = [report_import(result, earlier_versions[result.history.name], quiet=as_json) for result in results]
    if as_json:
        print_json({"histories": histories})
