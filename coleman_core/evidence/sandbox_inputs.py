"""Writes the files that a role sees: its checkout, its libraries, and the job files that configure the runner."""

import posixpath
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from coleman_core.evidence.checkout import write_checkout
from coleman_core.evidence.library_cache import can_share_libraries, link_library
from coleman_core.evidence.plans import CellContext
from coleman_core.evidence.precompilation import add_precompiled_files
from coleman_core.evidence.repository import CaptureKey
from coleman_core.harnesses import HARNESSES
from coleman_core.sources.cache import verify_cached_file
from coleman_core.sources.extraction import extract_source
from coleman_core.sources.spec import PinnedSource
from coleman_core.store.workspace import Workspace


def write_sandbox_inputs(
    workspace: Workspace,
    key: CaptureKey,
    context: CellContext,
    directory: Path,
    coverage_tools: Sequence[PinnedSource] = (),
) -> str:
    """Return the script that starts the runner. Nothing in `directory` reveals the role to a test."""
    recipe, inputs = context.recipe, context.inputs
    harness, machine = HARNESSES[recipe.harness], context.runtime.platform.partition("/")[2]
    compilations: list[tuple[str, PinnedSource, Path]] = []

    def unpack_source(name: str, pinned: PinnedSource) -> str:
        if can_share_libraries(context.runtime) and not pinned.file:
            link_library(workspace, pinned, directory / name)
        else:
            extract_source(verify_cached_file(workspace, pinned.sha256), pinned, directory / name)
        script = harness.build_precompile_script(recipe, is_runner=name == "harness")
        if script and not pinned.file and inputs.runner_protocol > 1:
            compilations.append((script, pinned, directory / name))
        return posixpath.normpath(f"../../inputs/{name}/{pinned.search_path_entry}")

    def unpack_libraries(name: str, pins: Sequence[PinnedSource]) -> list[str]:
        usable_pins = (pinned for pinned in pins if pinned.machine in (None, machine))
        return [unpack_source(f"{name}/{index}", pinned) for index, pinned in enumerate(usable_pins)]

    unpack_source("harness", inputs.harness)
    dependencies = unpack_libraries("dependencies", inputs.dependencies)
    framework = unpack_libraries("framework", inputs.framework)
    variables = {
        "dependencies": ":".join(dependencies),
        "build_dependencies": ":".join(unpack_libraries("build-dependencies", inputs.build_dependencies)),
        "framework": ":".join(framework),
        "libraries": ":".join([*dependencies, *framework]),
        "coverage_tools": ":".join(unpack_libraries("coverage", coverage_tools)),
        "order": recipe.order,
        "test_timeout": f"{max(recipe.guards.test_timeout_seconds or recipe.guards.seconds, 0.001):.3f}",
    }
    # In opposite orders, so that two concurrent roles share the work of filling the cache.
    for compilation in compilations if key.role == "buggy" else reversed(compilations):
        add_precompiled_files(workspace, context.runtime, *compilation)
    files = {"select": _join_lines(recipe.select_tests), "exclude": _join_lines(recipe.exclude_tests)}
    if inputs.runner_protocol == 1:
        variables["subject"] = unpack_source("subject", inputs.buggy if key.role == "buggy" else inputs.fixed)
        variables["fixture"] = unpack_source("fixture", inputs.fixture)
    else:
        checkout = write_checkout(workspace, recipe, inputs, key.role, directory / "checkout")
        variables["subject"] = _format_path(checkout.subject_root)
        variables["fixture"] = _format_path(checkout.fixture_root)
        files["subject-files"] = _join_lines(map(_format_path, checkout.subject_files))
        files["fixture-files"] = _join_lines(map(_format_path, checkout.fixture_files))
    lines = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
    files["job.sh"] = _join_lines([*lines, shlex.join(["set", "--", *recipe.flags])])
    files |= harness.build_job_files(recipe) | ({"only": key.only} if key.only else {})
    (directory / "job").mkdir()
    for name, text in files.items():
        (directory / "job" / name).write_bytes(text.encode())
        (directory / "job" / name).chmod(0o444)
    return f"exec sh ../inputs/harness/{recipe.harness}/run.sh"


def _format_path(path: str) -> str:
    """The prefix keeps a path that starts with `-` or `@` from being read as an option."""
    return f"./{path}" if path else "."


def _join_lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
