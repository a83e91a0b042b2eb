"""`coleman config`: shows and changes the workspace's settings."""

from typing import Annotated

import typer

from coleman_cli.options import JsonOption
from coleman_cli.output import print_json, print_table
from coleman_core.store.settings import DIRECTORY_SETTINGS
from coleman_core.store.settings_editor import change_setting
from coleman_core.store.workspace import Workspace

KeyArgument = Annotated[
    str, typer.Argument(help="fetch, sandbox, image, images.CELL, images.HARNESS, cache, output or temporary.")
]


def show_settings(json: JsonOption = False) -> None:
    workspace = Workspace.open()
    directories = {name: getattr(workspace, name) for name in DIRECTORY_SETTINGS}
    values = {"home": workspace.home} | workspace.settings.model_dump() | directories
    if json:
        print_json(values)
    else:
        images = {f"images.{key}": image for key, image in workspace.settings.images.items()}
        del values["images"]
        print_table(["setting", "value"], (values | images).items())


def set_setting(key: KeyArgument, value: str) -> None:
    change_setting(key, value)


def unset_setting(key: KeyArgument) -> None:
    change_setting(key, None)
