"""The recipe keys that describe a Python project's environment: its interpreter, its wheels and its installation."""

import posixpath
import re
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

from packaging.requirements import Requirement
from packaging.version import Version

from coleman_core import progress
from coleman_core.errors import ColemanError
from coleman_core.evidence.importers.fix_commit import FixCommit
from coleman_core.evidence.importers.python_lock_files import LockFile, read_lock_file
from coleman_core.evidence.importers.python_metadata import TextReader, read_project_metadata
from coleman_core.evidence.importers.python_requirements import COMPILED_SUFFIXES, RequirementSets, select_requirements
from coleman_core.evidence.importers.python_resolver import MACHINE, UnsatisfiableError, Wheel, WheelResolver
from coleman_core.evidence.importers.python_sdists import SdistIndex
from coleman_core.evidence.importers.python_versions import get_adoption_time, list_minor_versions
from coleman_core.sources.cache import require_fetch_permission
from coleman_core.store.workspace import Workspace

_MAX_PYTHON_ATTEMPTS = 3
_VERSION_PLUGINS = re.compile(r".*(scm|vcs|versioning|versioningit).*|pbr")


def create_text_reader(commit: FixCommit, directory: str, revision: str) -> TextReader:
    tree = commit.fixed_tree if revision == commit.fixed else commit.buggy_tree

    @cache
    def read_text(name: str) -> str:
        path = posixpath.normpath(posixpath.join(directory, name))
        return (commit.read_file(path, revision) or b"").decode("utf-8-sig", "replace") if path in tree else ""

    return read_text


def build_environment_keys(workspace: Workspace, commit: FixCommit, directory: str) -> dict[str, Any]:
    """`directory` holds the project's build files."""
    read_text = create_text_reader(commit, directory, commit.fixed)
    metadata = read_project_metadata(read_text)
    paths = [posixpath.relpath(path, directory or ".") for path in commit.fixed_tree]
    requirements = select_requirements(metadata, read_text, paths)
    _add_buggy_requirements(requirements, create_text_reader(commit, directory, commit.buggy))
    python, commit_time = commit.request.python, commit.get_commit_time()
    if requested_version := re.search(r"3\.(\d+)", python or ""):
        minor_versions = [int(requested_version[1])]
    else:
        minor_versions = list_minor_versions(metadata, read_text(".python-version"), commit_time)
    if not workspace.settings.fetch:
        return _build_offline_keys(workspace, requirements, python, minor_versions[0])

    resolvers = [
        # Packages that are older than the interpreter often do not run on it.
        WheelResolver(commit.scratch_directory, minor, max(commit_time, get_adoption_time(minor)))
        for minor in minor_versions[:_MAX_PYTHON_ATTEMPTS]
    ]
    # The last attempt builds what has no wheel. Its downloads are cached only when a trial is planned.
    scratch_workspace = replace(workspace, cache=commit.scratch_directory / "sdists")
    resolvers.append(replace(resolvers[0], sdists=SdistIndex(scratch_workspace, commit.scratch_directory / "stubs")))
    with progress.track_task("Resolving dependencies"):
        resolver, wheels, build_wheels = _resolve_environment(resolvers, requirements, metadata.name, commit, read_text)
    limitations = [f"The requirement {name} could not be pinned." for name in dict.fromkeys(requirements.unsupported)]
    for limitation in limitations:
        progress.report_message(f"{limitation} Tests that need it will fail.")
    limitations += _list_lock_deviations(read_lock_file(read_text, resolver.minor_version), wheels)
    keys: dict[str, Any] = {"python": python if requested_version else f"python3.{resolver.minor_version}"}
    if any(wheel.is_binary for wheel in wheels + build_wheels):
        keys["wheel_platform"] = f"Linux {MACHINE}"
    if requirements.build:
        keys |= {"install": directory or ".", "install_version": _describe_version(commit, read_text)}
    if sdists := [wheel.sdist for wheel in wheels if wheel.sdist]:
        keys["build_sdists"] = True
    has_extension = any(
        path.endswith(COMPILED_SUFFIXES) and not path.startswith(("..", "test", "doc")) for path in paths
    )
    if (requirements.build and has_extension) or any(sdist.needs_compiler for sdist in sdists):
        keys["image"] = f"python:3.{resolver.minor_version}"  # The slim image has no compiler.
    lists = {
        "limitations": limitations,
        "framework": _build_sources([wheel for wheel in wheels if wheel.name == "pytest"]),
        "dependencies": _build_sources([wheel for wheel in wheels if wheel.name != "pytest"]),
        "build_dependencies": _build_sources(build_wheels),
    }
    return keys | {key: values for key, values in lists.items() if values}


def _add_buggy_requirements(requirements: RequirementSets, read_text: TextReader) -> None:
    """Both roles share one environment, which must also hold the packages that the fix stops using."""
    buggy = select_requirements(read_project_metadata(read_text), read_text, [])
    for fixed_list, buggy_list in ((requirements.runtime, buggy.runtime), (requirements.build, buggy.build)):
        fixed_names = {requirement.name for requirement in fixed_list}
        fixed_list += [requirement for requirement in buggy_list if requirement.name not in fixed_names]
    if not buggy.build:
        requirements.build = []


def _build_offline_keys(
    workspace: Workspace, requirements: RequirementSets, python: str | None, minor_version: int
) -> dict[str, Any]:
    """A project that needs nothing but pytest runs from its checkout, with the pytest that is installed here."""
    names = [requirement.name for requirement in requirements.runtime + requirements.test]
    names += [requirement.name for requirement in requirements.build if _VERSION_PLUGINS.fullmatch(requirement.name)]
    for name in names:
        if name != "pytest":
            require_fetch_permission(workspace, f"The project's requirement {name}")
    if requirements.build:
        progress.report_message("Without --fetch, the subject is not installed, so it has no metadata or entry points.")
    # The installed pytest needs Python 3.11.
    if python or minor_version < 11:
        return {"python": python or f"python3.{minor_version}"}
    return {"image": f"python:3.{minor_version}-slim"}


def _resolve_environment(
    resolvers: list[WheelResolver],
    requirements: RequirementSets,
    project_name: str,
    commit: FixCommit,
    read_text: TextReader,
) -> tuple[WheelResolver, list[Wheel], list[Wheel]]:
    """Return the first resolver that succeeds, its wheels, and the build's. Dropped requirements become unsupported."""
    overrides = commit.request.dependencies
    for release in overrides:
        if not re.fullmatch(r"\w[\w.-]*==\w[\w.!+-]*", release):
            raise ColemanError(f"{release!r} names no Python release. Write NAME==VERSION.")

    def resolve(resolver: WheelResolver, test_requirements: list[Requirement]) -> tuple[list[Wheel], list[Wheel]]:
        wheels = resolver.resolve_wheels(
            [*requirements.runtime, *test_requirements, Requirement("pytest")],
            excluded_name=project_name,
            overrides=overrides,
            preferred_versions=read_lock_file(read_text, resolver.minor_version).versions,
        )
        sdist_requirements = (line for wheel in wheels if wheel.sdist for line in wheel.sdist.build_requirements)
        build_requirements = [*requirements.build, *map(Requirement, sdist_requirements)]
        return wheels, replace(resolver, sdists=None).resolve_wheels(build_requirements)

    for resolver in resolvers:
        with suppress(UnsatisfiableError):
            return resolver, *resolve(resolver, requirements.test)
    resolver, accepted = resolvers[-1], list[Requirement]()
    try:
        resolution = resolve(resolver, [])
    except UnsatisfiableError as error:
        raise ColemanError(
            f"The project's requirements cannot be resolved for Python 3.{resolver.minor_version}. {error} "
            "Choose another interpreter with --python, or a release with --dependency NAME==VERSION."
        ) from None
    for requirement in requirements.test:
        try:
            resolution = resolve(resolver, [*accepted, requirement])
            accepted.append(requirement)
        except UnsatisfiableError:
            requirements.unsupported.append(str(requirement))
    return resolver, *resolution


def _list_lock_deviations(lock_file: LockFile, wheels: list[Wheel]) -> list[str]:
    return [
        f"{lock_file.name} has {wheel.name} {locked_version}, but {wheel.version} is pinned."
        for wheel in wheels
        if Version(locked_version := lock_file.versions.get(wheel.name, wheel.version)) != Version(wheel.version)
    ]


def _describe_version(commit: FixCommit, read_text: TextReader) -> str:
    """Both roles get this version, so that no test fails for the version alone."""
    candidates = re.findall(r"(?m)^Version: (\S+)", read_text("PKG-INFO"))[:1]
    with suppress(ColemanError):  # No tag is reachable.
        tag = commit.repository.run_git("describe", "--tags", "--abbrev=0", "--match=*[0-9].[0-9]*", commit.fixed)
        candidates += re.findall(r"\d+\.\d\S*", tag.decode(errors="replace"))
    for candidate in candidates:
        with suppress(ValueError):
            return str(Version(candidate))
    return "0.1.dev0"


def _build_sources(wheels: list[Wheel]) -> list[dict[str, str]]:
    return [
        {"pypi": f"{wheel.name}=={wheel.version}", "sha256": wheel.sha256}
        | ({"root": wheel.sdist.root} if wheel.sdist else {})
        for wheel in wheels
    ]
