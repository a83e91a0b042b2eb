"""`coleman faults new`."""

from pathlib import Path
from typing import Annotated

import typer

from coleman_cli.options import FetchOption, JsonOption, split_comma_separated
from coleman_cli.output import print_json, print_text
from coleman_core.evidence.importers.fix_commit import RecipeRequest
from coleman_core.evidence.importers.git_commit import write_recipe
from coleman_core.store.workspace import Workspace


def create_recipe(
    repository: Annotated[str, typer.Argument(help="A local repository, or a remote one's URL.")],
    fix: Annotated[str, typer.Argument(help="The commit with the fix. Remote: a full hash, a branch or a tag.")],
    buggy: Annotated[str | None, typer.Option(help="The buggy commit. Default: the fix's first parent.")] = None,
    cell_id: Annotated[
        str | None, typer.Option("--id", help="The cell's ID. Default: the project and the commit.")
    ] = None,
    source: Annotated[str | None, typer.Option(help="The source root in the repository. Default: detected.")] = None,
    tests: Annotated[str | None, typer.Option(help="The test directory in the repository. Default: detected.")] = None,
    python: Annotated[str | None, typer.Option(help="The interpreter, such as python3.8.")] = None,
    java: Annotated[int | None, typer.Option(min=8, help="The JDK, such as 21. Default: from the POM.")] = None,
    dependency: Annotated[
        list[str] | None, typer.Option(help="NAME==VERSION from PyPI, or GROUP:ARTIFACT:VERSION from Maven Central.")
    ] = None,
    recipe_path: Annotated[
        Path | None, typer.Option("--out", help="Where to write the recipe. Default: in the workspace.")
    ] = None,
    fetch: FetchOption = None,
    as_json: JsonOption = False,
) -> None:

    request = RecipeRequest(
        repository,
        fix,
        buggy,
        cell_id,
        source,
        tests,
        python,
        split_comma_separated(dependency),
        recipe_path,
        java=java,
    )
    cell, file = write_recipe(Workspace.open().override_settings(fetch=fetch), request)
    if as_json:
        print_json({"cell": cell, "recipe": file})
    else:
        print_text(f"{file.read_text('utf-8')}\nWrote {file}. Next: coleman faults run {cell} --trial {cell}-1 --fetch")
