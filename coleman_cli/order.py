"""`coleman order`."""

import sys
from typing import Annotated

import typer

from coleman_cli.options import JsonOption
from coleman_cli.output import escape_control_characters, print_json
from coleman_cli.replay_options import HistoryArgument, StringList, parse_parameters, redirect_stdout_to_stderr
from coleman_core import progress
from coleman_core.errors import ColemanError
from coleman_core.ordering.name_input import parse_test_names
from coleman_core.ordering.options import OrderOptions
from coleman_core.ordering.prioritizer import order_tests
from coleman_core.store.workspace import Workspace

_DEFAULTS = {name: field.default for name, field in OrderOptions.model_fields.items()}


def print_test_order(
    history: HistoryArgument,
    policy: Annotated[
        str, typer.Option("--policy", metavar="NAME", help="From `coleman policies`, or your .py file.")
    ] = _DEFAULTS["policy"],
    reward: Annotated[str, typer.Option("--reward", metavar="NAME", help="For the policies that use one.")] = _DEFAULTS[
        "reward"
    ],
    parameters: Annotated[
        StringList, typer.Option("--param", metavar="NAME=NUMBER", help="Set a parameter. Repeatable.")
    ] = None,
    seed: Annotated[int, typer.Option("--seed", metavar="N", help="Breaks ties.")] = _DEFAULTS["seed"],
    budget: Annotated[
        str | None,
        typer.Option(
            "--budget", metavar="SIZE", help="Print only what fits: a share of the time (0.5, 50%), 90s or 200tests."
        ),
    ] = None,
    remainder: Annotated[
        bool, typer.Option("--remainder", help="Print the tests that the budget leaves out, instead of the others.")
    ] = False,
    changes: Annotated[
        str | None, typer.Option("--changes", metavar="FILE", help="The paths that this build changed, one per line.")
    ] = None,
    since: Annotated[
        str | None, typer.Option("--since", metavar="REF", help="Take them from Git: since this revision, or `auto`.")
    ] = None,
    shard: Annotated[
        str | None, typer.Option("--shard", metavar="I/N", help="Print only this machine's share of the tests.")
    ] = None,
    shard_key: Annotated[
        str | None,
        typer.Option("--shard-key", metavar="KEY", help="Balance the shards by this version of the history."),
    ] = None,
    missing_ok: Annotated[
        bool, typer.Option("--missing-ok", help="For the first build: with no such history, keep the input order.")
    ] = False,
    json: JsonOption = False,
) -> None:
    parameter_values = parse_parameters(parameters)
    if sys.stdin.isatty():
        raise ColemanError(f"Pass the tests on stdin, one per line: coleman order {history} < tests.txt")
    if remainder and budget is None:
        raise ColemanError("--remainder prints what a budget leaves out. Pass the same --budget as for the first part.")
    with redirect_stdout_to_stderr():
        names = parse_test_names(sys.stdin.buffer.read())
        ordering = order_tests(
            Workspace.open(),
            history,
            names,
            policy=policy,
            reward=reward,
            parameters=parameter_values,
            seed=seed,
            budget=budget,
            missing_ok=missing_ok,
            changes=changes,
            since=since,
            shard=shard,
            shard_key=shard_key,
        )
    if not any(map(str.strip, names)):
        progress.report_message("There are no test names on stdin.")
    if json:
        print_json(
            {
                "tests": [test.describe() for test in ordering.tests],
                "left_out": [test.describe() for test in ordering.excluded_tests],
                "overdue": ordering.overdue_names,
                "builds": ordering.build_count,
                "shard_key": ordering.shard_key,
            }
        )
    else:
        # A runner needs the names byte for byte, in any locale.
        text = "".join(f"{test.name}\n" for test in (ordering.excluded_tests if remainder else ordering.tests))
        sys.stdout.buffer.write((escape_control_characters(text) if sys.stdout.isatty() else text).encode())
