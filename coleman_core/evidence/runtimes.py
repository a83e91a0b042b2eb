"""Selects a cell's sandbox and image, and probes their toolchain."""

import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from coleman_core.concurrency import run_in_thread_pool
from coleman_core.errors import ColemanError
from coleman_core.evidence.cells import Cell
from coleman_core.evidence.recipe import Recipe
from coleman_core.harnesses import HARNESSES
from coleman_core.sandboxes import load_sandbox
from coleman_core.sandboxes.base import (
    OUTPUT_STREAM,
    PACKET_STREAM,
    Guards,
    LaunchConfig,
    Runtime,
    create_scratch_directory,
    run_script,
)
from coleman_core.store.digests import digest_json
from coleman_core.store.documents import Document, encode_document, read_document
from coleman_core.store.publish import publish_bytes
from coleman_core.store.workspace import Workspace

_PROBE_THREAD_COUNT = 4

# By `compute_probe_cache_key`. One command shares it between its plan and its roles, and so probes once.
type ToolchainVersions = dict[str, str]


class CachedToolchain(Document):
    version: str


def build_environment(recipe: Recipe) -> dict[str, str]:
    return {"TZ": recipe.timezone, "LC_ALL": recipe.locale, "LANG": recipe.locale, "LANGUAGE": ""}


def select_sandbox_and_image(workspace: Workspace, cell: Cell) -> tuple[str, str]:
    """The image is ignored by a sandbox that takes none."""
    settings, recipe = workspace.settings, cell.recipe
    recipe_image = (cell.context and cell.context.runtime.image) or recipe.image
    configured_image = (
        settings.images.get(recipe.id) or settings.images.get(recipe.harness) or settings.image or recipe_image
    )
    # A trusted preset needs no Docker engine, unless an image was configured for it.
    default_sandbox = "process" if cell.is_trusted_preset and not configured_image else "docker"
    sandbox = default_sandbox if settings.sandbox == "auto" else settings.sandbox
    return sandbox, configured_image or HARNESSES[recipe.harness].get_default_image(recipe)


def probe_toolchain(workspace: Workspace, recipe: Recipe, runtime: Runtime) -> str:
    """Return the toolchain's version. None of the cell's code runs."""
    with create_scratch_directory(workspace) as scratch_directory:
        launch = LaunchConfig(
            runtime,
            HARNESSES[recipe.harness].build_probe_script(recipe),
            scratch_directory,
            build_environment(recipe),
            Guards(),
        )
        with load_sandbox(runtime.sandbox).start_sandbox(workspace, launch) as sandbox_process:
            process, streams = run_script(sandbox_process, launch, "probe")
    stdout, stderr = (
        streams.retained[stream].decode(errors="replace").strip() for stream in (PACKET_STREAM, OUTPUT_STREAM)
    )
    if process.exit_status or not stdout:
        lines = (line for line in stderr.splitlines() if not line.startswith((" ", "Traceback")))
        reason = next(lines, "no output")
        if runtime.image:
            location, advice = f"The image {runtime.image}", "Name another with --image"
        else:
            location, advice = "This machine", "Install what is missing, or use --sandbox docker"
        raise ColemanError(f"{location} cannot run {recipe.id} ({reason:.200}). {advice}.")
    return stdout.splitlines()[0]


def compute_probe_cache_key(recipe: Recipe, runtime: Runtime) -> str:
    """Return a key that is equal for cells whose probes must print the same version."""
    return digest_json(
        [runtime.image_id, HARNESSES[recipe.harness].build_probe_script(recipe), build_environment(recipe)]
    )


def resolve_runtimes(workspace: Workspace, cells: Sequence[Cell], versions: ToolchainVersions) -> list[Runtime]:
    """`versions` receives what the probes printed."""
    choices = [select_sandbox_and_image(workspace, cell) for cell in cells]
    resolved = {
        choice: load_sandbox(choice[0]).resolve_runtime(workspace, choice[1]) for choice in dict.fromkeys(choices)
    }
    requests = [(cell.recipe, resolved[choice]) for cell, choice in zip(cells, choices, strict=True)]
    distinct = {compute_probe_cache_key(*request): request for request in requests}

    def record_version(cache_key: str) -> None:
        versions[cache_key] = _get_toolchain_version(workspace, *distinct[cache_key])

    run_in_thread_pool((partial(record_version, key) for key in distinct), _PROBE_THREAD_COUNT, threading.Event())
    return [
        runtime.model_copy(update={"toolchain": versions[compute_probe_cache_key(recipe, runtime)]})
        for recipe, runtime in requests
    ]


def cache_toolchain_version(workspace: Workspace, recipe: Recipe, runtime: Runtime) -> None:
    """An image is immutable under its ID, so later plans need not start a container to probe it again."""
    if runtime.image_id and not (cache_path := _get_cache_path(workspace, recipe, runtime)).exists():
        publish_bytes(cache_path, encode_document(CachedToolchain(version=runtime.toolchain)))


def _get_toolchain_version(workspace: Workspace, recipe: Recipe, runtime: Runtime) -> str:
    cache_path = _get_cache_path(workspace, recipe, runtime)
    return (
        read_document(cache_path, CachedToolchain).version
        if cache_path.exists()
        else probe_toolchain(workspace, recipe, runtime)
    )


def _get_cache_path(workspace: Workspace, recipe: Recipe, runtime: Runtime) -> Path:
    return workspace.cache / "toolchains" / f"{compute_probe_cache_key(recipe, runtime)}.json"
