"""The workspace's `settings.toml`, which both the command line and Dagster's runs read."""

import tomllib
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from coleman_core.errors import ColemanError, format_validation_error
from coleman_core.store.documents import Model

SETTINGS_FILE = "settings.toml"
# Each is also an attribute of `Workspace`, and is overridden by the variable COLEMAN_<NAME>.
DIRECTORY_SETTINGS = ("output", "cache", "temporary")
# The sandbox registry: each name is a module of `coleman_core.sandboxes`, which is a higher layer than the settings.
SandboxName = Literal["docker", "process"]


class Settings(Model):
    cache: str = "cache"
    output: str = "output"
    temporary: str = "tmp"
    fetch: bool = False
    sandbox: Literal["auto", SandboxName] = "auto"
    # The image of every cell; `images` overrides it for a cell ID or a harness.
    image: str | None = None
    images: dict[str, str] = Field(default_factory=dict)


def parse_settings(values: dict[str, object], origin: object) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        setting_names = ", ".join(Settings.model_fields)
        raise ColemanError(f"{origin}: {format_validation_error(error)}. The settings are {setting_names}.") from error


def read_settings(home: Path) -> Settings:
    path = home / SETTINGS_FILE
    if not path.exists():
        return Settings()
    try:
        return parse_settings(tomllib.loads(path.read_text("utf-8-sig")), path)
    except ValueError as error:
        raise ColemanError(f"{path} is not valid UTF-8 TOML: {error}. Correct or delete it.") from error
