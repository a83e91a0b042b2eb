"""Sandboxes run third-party code. Each is a module here that implements `base.Sandbox`, listed in `SandboxName`."""

from importlib import import_module
from typing import cast

from coleman_core.sandboxes.base import Sandbox


def load_sandbox(name: str) -> Sandbox:
    """Import a sandbox on first use, so that reading evidence never loads the Docker SDK."""
    return cast(Sandbox, import_module(f"{__name__}.{name}"))
