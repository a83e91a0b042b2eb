"""`coleman history flaky`."""

from typing import Annotated

import typer

from coleman_cli.options import JsonOption
from coleman_cli.output import print_json, print_table, print_text
from coleman_core.history.flaky_tests import find_flaky_tests
from coleman_core.history.repository import read_latest_version
from coleman_core.store.workspace import Workspace


def run_history_flaky(
    name: Annotated[str, typer.Argument(help="NAME, or NAME:VERSION for an earlier version.")],
    window: Annotated[int, typer.Option("--window", metavar="N", min=0, help="The last N builds. 0 is all.")] = 0,
    as_json: JsonOption = False,
) -> None:
    history = read_latest_version(Workspace.open(), name)
    tests = find_flaky_tests(history, window or None)
    if as_json:
        print_json({"name": history.name, "version": history.manifest.version, "tests": tests.to_dicts()})
    elif tests.height:
        print_table([column.replace("_", " ") for column in tests.columns], tests.rows())
    else:
        print_text("No test passed on a rerun, or had both verdicts on one commit and variant.")
