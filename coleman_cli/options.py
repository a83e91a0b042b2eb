"""Options that several commands share."""

from typing import Annotated

import typer

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]
FetchOption = Annotated[
    bool | None,
    typer.Option("--fetch/--offline", help="Allow downloads. Default: the workspace's setting, which starts offline."),
]


def split_comma_separated(values: list[str] | None) -> list[str]:
    """The items of a comma-separated option, which may also be repeated."""
    return [item.strip() for value in values or () for item in value.split(",") if item.strip()]
