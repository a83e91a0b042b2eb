"""Selects the requirements that a Python project's tests need, from all those that it declares."""

import configparser
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from coleman_core.evidence.importers.python_metadata import (
    ProjectMetadata,
    TextReader,
    parse_ini,
    read_requirement_lines,
)

COMPILED_SUFFIXES = (".c", ".cc", ".cpp", ".pyx")
# In descending order of preference: a development group counts only if the project has no test group.
_GROUP_NAMES = (r"(?:unit-?)?test(?:s|ing)?", r"dev(?:el|elop|elopment)?")
_REQUIREMENTS_FILE = (
    r"requirements[-_./]{0}\.txt|{0}[-_./]requirements\.txt|requirements/{0}\.in|requirements[-_]{0}\.in"
)
# Tools that a development group holds beside the tests' libraries.
_DEVELOPMENT_TOOLS = re.compile(
    r"(black|bump2?version|codecov|coveralls|flake8|furo|ipython|isort|mkdocs|mypy|nox|pre-commit|pylint|pyright|ruff"
    r"|sphinx(contrib)?|tox|twine|types)(-.*)?"
)


@dataclass
class RequirementSets:
    runtime: list[Requirement] = field(default_factory=list)
    test: list[Requirement] = field(default_factory=list)
    build: list[Requirement] = field(default_factory=list)
    # Requirements on a URL or a path, which only running their code could resolve. URLs are omitted.
    unsupported: list[str] = field(default_factory=list)


def select_requirements(metadata: ProjectMetadata, read_text: TextReader, paths: list[str]) -> RequirementSets:
    """`paths` lists the project's files."""
    sets = RequirementSets()

    def parse_lines(lines: Iterable[str], expanded_extras: frozenset[str] = frozenset()) -> list[Requirement]:
        requirements = []
        own_name = canonicalize_name(metadata.name or "project")
        for line in lines:
            try:
                requirement = Requirement(re.sub(r"^\./?(?=\[|$)", own_name, line))
            except InvalidRequirement:
                sets.unsupported.append(re.sub(r"\S+://\S+", "a URL", line))
                continue
            requirement.name = canonicalize_name(requirement.name)
            if requirement.name == own_name:
                for extra in sorted(set(map(canonicalize_name, requirement.extras)) - expanded_extras):
                    extra_requirements = parse_lines(metadata.extras.get(extra, []), expanded_extras | {extra})
                    requirements += [_add_marker(entry, requirement.marker) for entry in extra_requirements]
            # uv reads a name with an archive's suffix as a path.
            elif requirement.url or re.search(r"\.(whl|zip|tar|tgz)", re.split(r"[\s;=<>]", line)[0]):
                sets.unsupported.append(requirement.name)
            else:
                requirements.append(requirement)
        return requirements

    # A setup.py often reads requirements.txt, and an application has nothing else.
    uses_requirements_file = not metadata.dependencies and (
        not metadata.build_requirements or "requirements.txt" in read_text("setup.py")
    )
    runtime_lines = read_requirement_lines(read_text, "-r requirements.txt") if uses_requirements_file else []
    sets.runtime = parse_lines([*metadata.dependencies, *runtime_lines])
    sets.build = parse_lines(metadata.build_requirements)
    test_lines = _list_group_lines(metadata, read_text, paths, _GROUP_NAMES[0]) + _list_tox_lines(metadata, read_text)
    sets.test = parse_lines(test_lines)
    if not sets.test:
        lines = _list_group_lines(metadata, read_text, paths, _GROUP_NAMES[1])
        requirements = parse_lines(lines or read_requirement_lines(read_text, "-r requirements.txt"))
        sets.test = [requirement for requirement in requirements if not _DEVELOPMENT_TOOLS.fullmatch(requirement.name)]
    return sets


def _add_marker(requirement: Requirement, marker: Marker | None) -> Requirement:
    if marker:
        requirement.marker = Marker(f"({marker}) and ({requirement.marker})") if requirement.marker else marker
    return requirement


def _list_group_lines(metadata: ProjectMetadata, read_text: TextReader, paths: list[str], pattern: str) -> list[str]:
    groups = [*metadata.extras.items(), *metadata.groups.items()]
    lines = [line for name, entries in groups if re.fullmatch(pattern, name) for line in entries]
    includes = [f"-r {path}" for path in paths if re.fullmatch(_REQUIREMENTS_FILE.format(pattern), path)]
    return lines + read_requirement_lines(read_text, "\n".join(includes))


def _list_tox_lines(metadata: ProjectMetadata, read_text: TextReader) -> list[str]:
    """List the unconditional requirements of tox's base environment."""
    try:
        environment = parse_ini(read_text("tox.ini")).get("testenv", {})
    except configparser.Error:  # Only tox would fail on it.
        return []

    def list_values(key: str) -> list[str]:
        lines = re.sub(r"\{tox_?(inidir|root)\}", ".", environment.get(key, "")).splitlines()
        return [line for line in lines if "{" not in line and not re.match(r"[\w!,.\s-]+:(?!//)", line)]

    def list_names(key: str) -> list[str]:
        return re.findall(r"[\w.-]+", " ".join(list_values(key)))

    return [
        *read_requirement_lines(read_text, "\n".join(list_values("deps"))),
        *(f".[{extra}]" for extra in list_names("extras")),
        *(
            line
            for name in list_names("dependency_groups")
            for line in metadata.groups.get(canonicalize_name(name), [])
        ),
    ]
