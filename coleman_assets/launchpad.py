"""The launchpad's fields for replays and reports. They are generated from the options models, which validate them."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic_core import to_jsonable_python

from coleman_assets.stored_asset import Step
from coleman_core.replay.options import OptionsModel, ReplayOptions

_START_DIRECTORY_KEY = "coleman/start_directory"


def save_start_directory(instance: dg.DagsterInstance, directory: Path) -> None:
    """Runs have another working directory, and on a cluster another machine, so it is kept in Dagster's database."""
    instance.daemon_cursor_storage.set_cursor_values({_START_DIRECTORY_KEY: str(directory)})


def build_config_schema(
    model: type[OptionsModel], defaults: Mapping[str, Any] = {}, exclude: Collection[str] = ()
) -> dict[str, dg.Field]:
    return {
        name: dg.Field(
            dg.Any,
            default_value=defaults.get(name, to_jsonable_python(field.get_default(call_default_factory=True))),
            description=field.description,
        )
        for name, field in model.model_fields.items()
        if name not in exclude
    }


def resolve_launchpad_path(step: Step, path: str) -> Path:
    """A relative path starts at the directory in which `coleman ui` was started."""
    stored = step.instance.daemon_cursor_storage.get_cursor_values({_START_DIRECTORY_KEY})
    return Path(stored.get(_START_DIRECTORY_KEY, "")) / Path(path).expanduser()


def parse_step_options[M: ReplayOptions](step: Step, model: type[M], **overrides: Any) -> M:
    values = {name: value for name, value in step.config.items() if name in model.model_fields} | overrides
    policies = values["policies"] if isinstance(values["policies"], list) else [values["policies"]]
    values["policies"] = [
        resolve_launchpad_path(step, policy) if str(policy).endswith(".py") else policy for policy in policies
    ]
    return model.parse(**values)
