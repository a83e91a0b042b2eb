"""Edits one key of `settings.toml`, and preserves the user's comments and formatting."""

from pathlib import Path

import tomlkit

from coleman_core.errors import ColemanError
from coleman_core.store.publish import replace_bytes
from coleman_core.store.settings import DIRECTORY_SETTINGS, SETTINGS_FILE, Settings, parse_settings, read_settings
from coleman_core.store.workspace import Workspace, get_default_home


def change_setting(key: str, value: str | None) -> None:
    """A `value` of None restores the default. Nothing is written unless the workspace still opens."""
    home = get_default_home()
    read_settings(home)
    path = home / SETTINGS_FILE
    document = tomlkit.parse(path.read_text("utf-8-sig") if path.exists() else "")
    if key.startswith("images."):
        table, name = document.setdefault("images", {}), key.removeprefix("images.")
    elif key in Settings.model_fields:
        table, name = document, key
    else:
        raise ColemanError(f"There is no setting {key!r}. The settings are {', '.join(Settings.model_fields)}.")
    if value is None:
        table.pop(name, None)
    else:
        table[name] = _parse_value(key, value)
    Workspace.open(home, parse_settings(document.unwrap(), f"Cannot set {key}"))
    replace_bytes(path, tomlkit.dumps(document).encode())


def _parse_value(key: str, value: str) -> str | bool:
    if key == "fetch":
        return {"true": True, "false": False}.get(value.lower(), value)
    if key in DIRECTORY_SETTINGS:
        return str(Path(value).expanduser().absolute())
    return value
