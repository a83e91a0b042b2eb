"""Reads what a Python project declares in pyproject.toml, setup.cfg and setup.py. setup.py is parsed, never run."""

import ast
import configparser
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from packaging.utils import canonicalize_name

from coleman_core.errors import ColemanError
from coleman_core.evidence.importers.python_poetry import convert_constraint, convert_dependencies

# Returns the text of a file in the project's directory, or "" if there is none.
type TextReader = Callable[[str], str]

BUILD_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
# What these backends request through `get_requires_for_build_wheel`, which cannot be called on the host.
_SETUPTOOLS_REQUIREMENTS = ["setuptools>=40.8", "wheel"]


@dataclass
class ProjectMetadata:
    name: str = ""
    requires_python: str = ""
    classifiers: list[str] = field(default_factory=list)
    dependencies: list[str] = field(default_factory=list)
    extras: dict[str, list[str]] = field(default_factory=dict)
    groups: dict[str, list[str]] = field(default_factory=dict)
    # Empty if the project cannot be built.
    build_requirements: list[str] = field(default_factory=list)


def read_project_metadata(read_text: TextReader) -> ProjectMetadata:
    metadata = ProjectMetadata()
    try:
        pyproject = tomllib.loads(read_text("pyproject.toml"))
        _merge_setup_arguments(metadata, _read_setup_cfg(read_text))
        _merge_setup_arguments(metadata, _read_setup_py(read_text("setup.py")))
        _merge_poetry(metadata, pyproject.get("tool", {}).get("poetry", {}))
        _merge_pyproject(metadata, pyproject, read_text)
        build_system = pyproject.get("build-system", {})
        if build_system or "project" in pyproject or metadata.name or read_text("setup.py"):
            metadata.build_requirements += build_system.get("requires", [])
            if build_system.get("build-backend", "setuptools").startswith("setuptools"):
                metadata.build_requirements += _SETUPTOOLS_REQUIREMENTS
            metadata.build_requirements.append("tomli; python_version < '3.11'")
        if pyproject.get("tool", {}).get("poetry", {}).get("package-mode") is False or not (
            build_system or metadata.name or read_text("setup.py")
        ):
            metadata.build_requirements = []
    except (ValueError, TypeError, AttributeError, KeyError, RecursionError, configparser.Error) as error:
        raise ColemanError(
            f"The project's {' or '.join(filter(read_text, BUILD_FILES))} is invalid ({error!s:.200}). "
            "Name another commit, or write the recipe by hand."
        ) from error
    return metadata


def parse_ini(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    return {section: dict(parser[section]) for section in parser.sections()}


def read_requirement_lines(read_text: TextReader, text: str, directory: str = "", depth: int = 0) -> list[str]:
    """Parse the format of requirements.txt. `-r` is followed from `directory`, and other options are dropped."""
    requirements = []
    for raw_line in re.sub(r"\\\r?\n", " ", text).splitlines():
        line = re.sub(r"(^|\s)(#|--hash).*", "", raw_line).strip()
        if match := re.fullmatch(r"(?:-r|--requirement)[\s=]*(.+)", line):
            path = posixpath.normpath(posixpath.join(directory, match[1]))
            if depth < 8:  # Files may include each other.
                requirements += read_requirement_lines(read_text, read_text(path), posixpath.dirname(path), depth + 1)
        elif line.startswith(("-e", "--editable")):
            requirements.append(re.sub(r"^(-e|--editable)[\s=]*", "", line))
        elif line and not line.startswith("-"):
            requirements.append(line)
    return requirements


def _read_requirement_files(read_text: TextReader, paths: str | Iterable[str]) -> list[str]:
    paths = paths.split(",") if isinstance(paths, str) else paths
    return read_requirement_lines(read_text, "\n".join(f"-r {path}" for path in paths))


def _merge_pyproject(metadata: ProjectMetadata, pyproject: dict[str, Any], read_text: TextReader) -> None:
    project, tools = pyproject.get("project", {}), pyproject.get("tool", {})
    flit, dynamic = tools.get("flit", {}).get("metadata", {}), tools.get("setuptools", {}).get("dynamic", {})
    metadata.name = project.get("name") or flit.get("dist-name") or flit.get("module") or metadata.name
    metadata.requires_python = project.get("requires-python") or flit.get("requires-python") or metadata.requires_python
    metadata.classifiers += project.get("classifiers", []) + flit.get("classifiers", [])
    metadata.dependencies += project.get("dependencies", []) + flit.get("requires", [])
    metadata.dependencies += _read_requirement_files(read_text, dynamic.get("dependencies", {}).get("file", []))
    extras = project.get("optional-dependencies", {}) | flit.get("requires-extra", {})
    for name, table in dynamic.get("optional-dependencies", {}).items():
        extras[name] = _read_requirement_files(read_text, table["file"])
    metadata.extras |= {canonicalize_name(name): requirements for name, requirements in extras.items()}

    groups = {canonicalize_name(name): entries for name, entries in pyproject.get("dependency-groups", {}).items()}

    def expand_group(name: str) -> list[str]:
        return [
            requirement
            for entry in groups[canonicalize_name(name)]
            for requirement in ([entry] if isinstance(entry, str) else expand_group(entry["include-group"]))
        ]

    tool_groups = [*tools.get("pdm", {}).get("dev-dependencies", {}).items()]
    tool_groups.append(("dev", tools.get("uv", {}).get("dev-dependencies", [])))
    for name, environment in tools.get("hatch", {}).get("envs", {}).items():
        requirements = environment.get("dependencies", []) + environment.get("extra-dependencies", [])
        requirements += [f".[{extra}]" for extra in environment.get("features", [])]
        tool_groups.append(({"default": "dev", "hatch-test": "test"}.get(name, name), requirements))
    for name, requirements in [*((name, expand_group(name)) for name in groups), *tool_groups]:
        metadata.groups.setdefault(canonicalize_name(name), []).extend(requirements)
    hatch_build = tools.get("hatch", {}).get("build", {})
    for table in (hatch_build, hatch_build.get("targets", {}).get("wheel", {})):
        for hook in table.get("hooks", {}).values():
            if hook.get("enable-by-default", True):
                metadata.build_requirements += hook.get("dependencies", [])


def _merge_poetry(metadata: ProjectMetadata, poetry: dict[str, Any]) -> None:
    dependencies = dict(poetry.get("dependencies", {}))
    metadata.name = poetry.get("name", metadata.name)
    metadata.requires_python = convert_constraint(dependencies.pop("python", "*")) or metadata.requires_python
    metadata.classifiers += poetry.get("classifiers", [])
    optional_names = {name for name, value in dependencies.items() if isinstance(value, dict) and value.get("optional")}
    metadata.dependencies += convert_dependencies(
        {name: value for name, value in dependencies.items() if name not in optional_names}
    )
    for extra, names in poetry.get("extras", {}).items():
        metadata.extras[canonicalize_name(extra)] = convert_dependencies(
            {name: value for name, value in dependencies.items() if name.lower() in map(str.lower, names)}
        )
    groups = [(name, group.get("dependencies", {})) for name, group in poetry.get("group", {}).items()]
    for name, table in [*groups, ("dev", poetry.get("dev-dependencies", {}))]:
        metadata.groups.setdefault(canonicalize_name(name), []).extend(convert_dependencies(table))


def _read_setup_cfg(read_text: TextReader) -> dict[str, Any]:
    """Return the options as the arguments of `setup()`."""

    def expand_value(value: str) -> list[str]:
        if value.startswith("file:"):
            return _read_requirement_files(read_text, value.removeprefix("file:"))
        return read_requirement_lines(read_text, value)

    sections = parse_ini(read_text("setup.cfg"))
    arguments: dict[str, Any] = sections.get("metadata", {}) | sections.get("options", {})
    for key in arguments.keys() & {"install_requires", "tests_require", "setup_requires"}:
        arguments[key] = expand_value(arguments[key])
    extras = sections.get("options.extras_require", {})
    return arguments | {"extras_require": {name: expand_value(value) for name, value in extras.items()}}


def _read_setup_py(text: str) -> dict[str, Any]:
    """Return the arguments of `setup()` that consist of literals, and of names that are bound to such values."""
    variables: dict[str, Any] = {}

    def evaluate_node(node: ast.expr) -> Any:
        match node:
            case ast.Name(id=name):
                return variables[name]
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return evaluate_node(left) + evaluate_node(right)
            case ast.List(elts=elements) | ast.Tuple(elts=elements):
                return [evaluate_node(element) for element in elements]
            case ast.Dict(keys=keys, values=values):
                return {
                    evaluate_node(key): evaluate_node(value) for key, value in zip(keys, values, strict=True) if key
                }
        return ast.literal_eval(node)

    arguments: dict[str, Any] = {}
    with suppress(SyntaxError):  # The sandbox reports it, when it builds the subject.
        for node in ast.walk(ast.parse(text)):
            match node:
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    with suppress(ValueError, KeyError, TypeError):
                        variables.setdefault(name, evaluate_node(value))
                case ast.Call(func=ast.Name(id="setup") | ast.Attribute(attr="setup"), keywords=keywords):
                    for keyword in keywords:
                        with suppress(ValueError, KeyError, TypeError):
                            value = evaluate_node(keyword.value)
                            arguments |= {keyword.arg: value} if keyword.arg else value
    return arguments


def _merge_setup_arguments(metadata: ProjectMetadata, arguments: dict[str, Any]) -> None:
    def split_lines(value: str | list[str]) -> list[str]:
        return [line.strip() for line in (value.splitlines() if isinstance(value, str) else value) if line.strip()]

    metadata.name = arguments.get("name", metadata.name)
    metadata.requires_python = arguments.get("python_requires", metadata.requires_python)
    metadata.classifiers += split_lines(arguments.get("classifiers", []))
    metadata.dependencies += split_lines(arguments.get("install_requires", []))
    metadata.build_requirements += split_lines(arguments.get("setup_requires", []))
    metadata.groups.setdefault("test", []).extend(split_lines(arguments.get("tests_require", [])))
    for key, value in arguments.get("extras_require", {}).items():
        extra, _, marker = key.partition(":")
        requirements = [f"{line}; {marker}" if marker else line for line in split_lines(value)]
        target = metadata.extras.setdefault(canonicalize_name(extra), []) if extra else metadata.dependencies
        target.extend(requirements)
