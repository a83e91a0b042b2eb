"""`coleman export`, `import` and `rerun`."""

import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from coleman_cli.options import FetchOption, JsonOption
from coleman_cli.output import print_json, print_table, print_text
from coleman_core.replication.exporter import export_package
from coleman_core.replication.importer import import_package
from coleman_core.replication.manifest import README_NAME, get_package_directory
from coleman_core.replication.rerun import rerun_package
from coleman_core.store.workspace import Workspace


def run_export(
    names: Annotated[
        list[str], typer.Argument(metavar="NAME...", help="Trials, histories, or reports by their ID or path.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The ZIP archive to write.")],
    code: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A policy that 0.2.0 replayed, in another directory."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Whatever they refer to is included: a report's trials or histories, and all their sources."""
    with redirect_stdout(sys.stderr):  # Loading a user's policy may print.
        manifest = export_package(Workspace.open(), names, out, code or ())
    entries, size = list(map(str, manifest.entries)), out.expanduser().stat().st_size
    if as_json:
        print_json({"file": out, "bytes": size, "entries": entries, "redacted_trials": list(manifest.redacted_trials)})
    else:
        print_text(f"Wrote {out} ({size:,} bytes), with {', '.join(entries)}.")


def run_import(
    file: Annotated[Path, typer.Argument(help="An archive that `coleman export` wrote.")], as_json: JsonOption = False
) -> None:
    workspace = Workspace.open()
    manifest = import_package(workspace, file)
    entries, readme_path = list(map(str, manifest.entries)), get_package_directory(workspace) / README_NAME
    if as_json:
        print_json({"entries": entries, "cells": list(manifest.cells), "readme": readme_path})
    else:
        print_text(f"Imported and validated {', '.join(entries)}.\nNext: read {readme_path}, then run `coleman rerun`.")


def run_rerun(
    suffix: Annotated[str, typer.Option(help="Each trial runs again as TRIAL-SUFFIX, once for each suffix.")] = "rerun",
    fetch: FetchOption = None,
    sandbox: Annotated[
        str | None, typer.Option(help="docker, or process, which isolates neither network nor files.")
    ] = None,
    image: Annotated[str | None, typer.Option(help="The image for every cell. Default: the author's.")] = None,
    parallel: Annotated[int | None, typer.Option(min=1, help="Concurrent roles.")] = None,
    run_code: Annotated[
        bool, typer.Option("--run-code", help="Also run the package's own policies, on this machine.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    workspace = Workspace.open().override_settings(fetch=fetch, sandbox=sandbox, image=image)
    with redirect_stdout(sys.stderr):
        result = rerun_package(workspace, suffix, parallel, run_code=run_code)
    if as_json:
        repeated = [{"entry": entry, "rerun": rerun} for entry, rerun in result.repeated.items()]
        differences = [row._asdict() for row in result.differences]
        print_json(asdict(result) | {"repeated": repeated, "differences": differences})
        return
    for entry, rerun in result.repeated.items():
        print_text(f"Ran {entry} again, in {rerun}.")
    print_text(f"Validated {', '.join(result.validated)}.")
    for sentence in result.skipped:
        print_text(f"Not run: {sentence}")
    if result.differences:
        print_text()
        print_table(["entry", "what", "original", "now"], result.differences)
    print_text(f"\nDifferences: {len(result.differences):,}.")
