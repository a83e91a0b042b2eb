"""The recipe keys of a fix commit in a Python project."""

import posixpath
import re
from pathlib import PurePosixPath
from typing import Any

from coleman_core.errors import ColemanError
from coleman_core.evidence.importers.fix_commit import FixCommit, is_test_path
from coleman_core.harnesses.pytest import PROJECT_CONFIGURATION_FILES, TEST_CONFIGURATION_FILES
from coleman_core.sources.git import escape_pattern
from coleman_core.store.workspace import Workspace

_TEST_MODULE = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test)\.py")
_TEST_DIRECTORY = re.compile(r"(.*?/)??(tests?|testing)(?=/)")
_AUXILIARY_DIRECTORY = re.compile(r"(\.|bench|docs?/|examples?/|scripts/|tools/)")


def build_recipe_keys(workspace: Workspace, commit: FixCommit) -> dict[str, Any]:
    # It loads packaging and uv.
    from coleman_core.evidence.importers.python_environment import build_environment_keys, create_text_reader

    directory = _find_project_directory(commit)
    test_root, test_paths = _find_tests(commit, directory)
    support_paths = [
        path
        for path in {*commit.fixed_tree, *(path for path in commit.buggy_tree if path.endswith(".py"))}
        if posixpath.basename(path) in TEST_CONFIGURATION_FILES
        and not any(path.startswith(f"{test_path}/") for test_path in test_paths)
    ]
    include = sorted(map(escape_pattern, {*test_paths, *support_paths}))
    read_text = create_text_reader(commit, directory, commit.fixed)
    configuration = "".join(map(read_text, (*PROJECT_CONFIGURATION_FILES, *TEST_CONFIGURATION_FILES[1:])))
    collects_project = not commit.request.tests and re.search(r"(?m)^\s*testpaths\b|--doctest", configuration)
    environment_keys = build_environment_keys(workspace, commit, directory)
    return {
        "harness": "pytest",
        # Only an installed project runs in its own directory.
        **({"collect": "project"} if collects_project and (not directory or "install" in environment_keys) else {}),
        **commit.build_checkouts(_find_import_root(commit, directory)),
        "fixture": commit.build_source(commit.fixed, root=test_root, include=include),
        **environment_keys,
    }


def _find_project_directory(commit: FixCommit) -> str:
    """Return the nearest directory above the changed source that has a build file and is not a package."""
    for parent in PurePosixPath(commit.source_path).parents[:-1]:
        has_build_file = any(f"{parent}/{name}" in commit.fixed_tree for name in ("pyproject.toml", "setup.py"))
        if has_build_file and f"{parent}/__init__.py" not in commit.fixed_tree:
            return str(parent)
    return ""


def _find_import_root(commit: FixCommit, directory: str) -> str:
    """A directory named `src` or `lib` is not an import root if it is a package, or lies in one."""
    root = commit.find_source_root()
    if commit.request.source is not None:
        return root
    in_package = any(f"{path}/__init__.py" in commit.fixed_tree for path in (root, posixpath.dirname(root)))
    return directory if in_package or not root.startswith(directory) or not root else root


def _find_tests(commit: FixCommit, directory: str) -> tuple[str, set[str]]:
    """Return the fixture's root, and the test directories and the test modules outside them."""
    if commit.request.tests:
        root = posixpath.normpath(commit.request.tests)
        return root, {root}
    prefix = f"{directory}/" if directory else ""
    paths = [path.removeprefix(prefix) for path in commit.fixed_tree if path.startswith(prefix)]
    paths = [path for path in paths if not _AUXILIARY_DIRECTORY.match(path)]
    modules = [path for path in paths if _TEST_MODULE.fullmatch(path)]
    # The project's `python_files` may name its test modules otherwise.
    modules = modules or [path for path in paths if path.endswith(".py") and is_test_path(path)]
    modules = modules or [path for path in paths if posixpath.basename(path) in ("test.py", "tests.py")]
    if any(re.match(r"(tests?|testing)/", path) for path in modules):
        # A package's `test_utils.py` is then source, and the fix's copy in both roles could hide the fault.
        modules = [path for path in modules if "/" not in path or _TEST_DIRECTORY.match(path)]
    if not modules:
        raise ColemanError(f"No test directory was detected in {commit.request.fix}. Name it with --tests.")
    test_paths = {prefix + (match[0] if (match := _TEST_DIRECTORY.match(path)) else path) for path in modules}
    is_single_directory = len(test_paths) == 1 and not test_paths & commit.fixed_tree.keys()
    return (min(test_paths) if is_single_directory else directory), test_paths
