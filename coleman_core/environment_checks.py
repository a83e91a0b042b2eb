"""`coleman doctor`: checks this machine for what each feature requires. It changes nothing."""

import os
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from coleman_core.errors import ColemanError
from coleman_core.evidence.cells import find_cell, list_cell_ids, list_preset_ids
from coleman_core.evidence.runtimes import select_sandbox_and_image
from coleman_core.sandboxes import docker
from coleman_core.sandboxes.docker_engine import get_engine_version
from coleman_core.simulation.jit.code_cache import get_code_cache_directory
from coleman_core.store.workspace import Workspace

_PROGRAM_USES = {
    "git": "Git sources and `coleman faults new`",
    "javac": "Java cells with --sandbox process",
    "cc": "C cells with --sandbox process",
}


class EnvironmentCheck(NamedTuple):
    name: str
    present: bool
    # What was found or, if the check failed, what to do.
    detail: str


def check_environment() -> list[EnvironmentCheck]:
    checks = [_run_check("workspace", _check_workspace)]
    if checks[0].present:
        checks.append(engine := _run_check("engine", get_engine_version))
        if engine.present:
            checks += _check_images(Workspace.open().override_settings(fetch=False))
    for program, use in _PROGRAM_USES.items():
        path = shutil.which(program)
        checks.append(EnvironmentCheck(program, bool(path), path or f"Install it for {use}."))
    has_cluster_extra = bool(find_spec("dagster_celery") and find_spec("dagster_postgres"))
    checks.append(
        EnvironmentCheck(
            "cluster extra", has_cluster_extra, "installed" if has_cluster_extra else "Install it to use many machines."
        )
    )
    return [
        *checks,
        _run_check("compiled code", lambda: _check_writable(get_code_cache_directory(), "COLEMAN_COMPILED")),
    ]


def _run_check(name: str, check: Callable[[], str]) -> EnvironmentCheck:
    try:
        return EnvironmentCheck(name, True, check())
    except (ColemanError, OSError) as error:
        return EnvironmentCheck(name, False, str(error))


def _check_workspace() -> str:
    workspace = Workspace.open()
    for directory in (workspace.cache, workspace.temporary):
        _check_writable(directory, "COLEMAN_HOME")
    return _check_writable(workspace.output, "COLEMAN_HOME")


def _check_writable(directory: Path, variable: str) -> str:
    nearest = next(path for path in (directory, *directory.parents) if path.exists())
    if not os.access(nearest, os.W_OK):
        raise ColemanError(f"{nearest} is not writable. Change its permissions, or set {variable}.")
    return f"{directory} ({shutil.disk_usage(nearest).free / 2**30:,.0f} GiB free)"


def _check_images(workspace: Workspace) -> Iterator[EnvironmentCheck]:
    """Check the images of the workspace's cells or, if it has none, of the presets."""
    images = set()
    for cell in list_cell_ids(workspace) or list_preset_ids():
        try:
            sandbox, image = select_sandbox_and_image(workspace, find_cell(workspace, cell))
        except ColemanError as error:
            yield EnvironmentCheck(f"cell {cell}", False, str(error))
        else:
            images |= {image} if sandbox == "docker" else set()
    for image in sorted(images):
        yield _run_check(f"image {image}", partial(_get_image_platform, workspace, image))


def _get_image_platform(workspace: Workspace, image: str) -> str:
    return docker.resolve_runtime(workspace, image).platform
