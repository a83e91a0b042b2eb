"""What the commands that run policies share: their options, and the protection of stdout from a user's policy."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Annotated

import typer

from coleman_cli.options import split_comma_separated

StringList = list[str] | None
HistoryArgument = Annotated[str, typer.Argument(help="A history's name, or NAME:VERSION.")]
RewardsOption = Annotated[
    StringList, typer.Option("--reward", metavar="LIST", help="Names from `coleman policies`. Default: rnfail.")
]
BudgetsOption = Annotated[
    StringList,
    typer.Option(
        "--budget",
        metavar="LIST",
        help="A share of each build's duration (0.5, 50%), seconds (90s) or tests (200tests).",
    ),
]
SeedsOption = Annotated[int, typer.Option("--seeds", metavar="K", help="Run seeds 42 to 41 + K.")]
ParametersOption = Annotated[
    StringList,
    typer.Option(
        "--param", metavar="NAME=LIST", help="c=0.1,0.5 sweeps c; ucb.c=0.1 sets it for ucb only. Repeatable."
    ),
]
FeedbackOption = Annotated[
    str,
    typer.Option(
        "--feedback", metavar="budget|full", help="A policy observes only the tests that ran, or every outcome."
    ),
]
TopKOption = Annotated[
    int | None,
    typer.Option("--top-k", metavar="K", help="Also score the first K ranks, and NAPFD weighted by error count."),
]
TOP_K_HEADERS = {
    "precision_at_k": "P@k",
    "recall_at_k": "recall@k",
    "average_precision_at_k": "AP@k",
    "reciprocal_rank_at_k": "RR@k",
    "ndcg_at_k": "NDCG@k",
    "weighted_napfd": "NAPFD by errors",
}


def split_list_options(**options: StringList) -> dict[str, list[str]]:
    """Split the options that were passed. The others are omitted, so that the model's defaults apply."""
    return {name: split_comma_separated(values) for name, values in options.items() if values}


def parse_parameters(arguments: StringList) -> dict[str, list[float]]:
    values: dict[str, list[float]] = {}
    name = ""
    for item in split_comma_separated(arguments):
        if "=" in item:
            name, _, item = item.partition("=")
        try:
            if not name:
                raise ValueError
            values.setdefault(name.strip(), []).append(float(item))
        except ValueError:
            raise typer.BadParameter(
                f"--param takes NAME=NUMBER,NUMBER..., not {' '.join(arguments or ())!r}."
            ) from None
    return values


@contextmanager
def redirect_stdout_to_stderr() -> Iterator[None]:
    """Redirect the file descriptor too, which a policy's subprocesses and `sys.__stdout__` write to."""
    sys.stdout.flush()
    saved_descriptor = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved_descriptor, 1)
        os.close(saved_descriptor)
