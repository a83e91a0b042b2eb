"""The recipe key `maven_build`: how Maven compiles a module and how Surefire runs its tests, as data for the runner."""
# ruff: noqa: RUF012 (pydantic copies a mutable default for each instance)

import re
from collections.abc import Iterator
from typing import Annotated

from pydantic import Field, StringConstraints

from coleman_core.sources.spec import ContainedPath
from coleman_core.store.documents import Model

# In a flag, an option or a value, the runner replaces this with the absolute path of the checkout.
CHECKOUT_PLACEHOLDER = "${checkout}"
SUREFIRE_INCLUDES = ["**/Test*.java", "**/*Test.java", "**/*Tests.java", "**/*TestCase.java"]
SUREFIRE_EXCLUDES = ["**/*$*"]
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}

Line = Annotated[str, StringConstraints(pattern=r"^[^\x00\r\n]+$")]


class ResourceDirectory(Model):
    directory: ContainedPath
    target: ContainedPath = ""
    includes: list[Line] = []
    excludes: list[Line] = []
    # Maven's filtering: each token, such as `${project.version}`, and its replacement.
    tokens: dict[Line, str] = {}


class Compilation(Model):
    output: Annotated[ContainedPath, Field(min_length=1)]
    sources: list[ContainedPath]
    tests: bool = False
    includes: list[Line] = []
    excludes: list[Line] = []
    encoding: Line = "UTF-8"
    flags: list[Line] = []
    # An entry is the file name of a dependency or a framework or, if it contains a slash, a path in the checkout.
    class_path: list[Line] = []
    processor_path: list[Line] = []
    resources: list[ResourceDirectory] = []


class MavenBuild(Model):
    """The last compilation is that of the tests, which run with its class path in `directory`."""

    compilations: Annotated[list[Compilation], Field(min_length=1)]
    directory: ContainedPath = ""
    includes: list[Line] = SUREFIRE_INCLUDES
    excludes: list[Line] = SUREFIRE_EXCLUDES
    groups: list[Line] = []
    excluded_groups: list[Line] = []
    reverse_order: bool = False
    jvm_options: list[Line] = []
    environment: list[Annotated[str, StringConstraints(pattern=r"^[^-=\x00\r\n][^=\x00\r\n]*=[^\x00\r\n]*$")]] = []
    configuration_parameters: str = ""


def format_maven_properties(build: MavenBuild) -> str:
    """Return `build` in the format of java.util.Properties."""
    return "".join(
        f"{_escape_property(key)}={_escape_property(value if isinstance(value, str) else '\n'.join(value))}\n"
        for key, value in _iter_properties(build)
    )


def translate_ant_pattern(pattern: str) -> str:
    """Return a regular expression, valid in Java too, for the relative paths that `pattern` matches."""
    parts = re.findall(r"\*\*/|\*\*|.", f"{pattern}**" if pattern.endswith("/") else pattern)
    return "".join(_WILDCARDS.get(part) or re.escape(part) for part in parts)


def translate_surefire_pattern(pattern: str) -> str:
    """Return a regular expression for the paths of the class files that one of Surefire's patterns matches."""
    if pattern.startswith("%regex["):
        return pattern.removeprefix("%regex[").removesuffix("]")
    path = re.sub(r"\.(java|class|\*)$", "", pattern).replace(".", "/")
    return translate_ant_pattern(f"**/{path.removeprefix('**/')}") + r"\.class"


def _iter_properties(build: MavenBuild) -> Iterator[tuple[str, str | list[str]]]:
    yield from build.model_dump(exclude={"compilations", "includes", "excludes", "reverse_order"}).items()
    yield "reverse_order", str(build.reverse_order).lower()
    yield "includes", "|".join(f"(?:{translate_surefire_pattern(pattern)})" for pattern in build.includes)
    yield "excludes", "|".join(f"(?:{translate_surefire_pattern(pattern)})" for pattern in build.excludes)
    yield "listed_jars", [entry for step in build.compilations for entry in step.class_path + step.processor_path]
    for index, compilation in enumerate(build.compilations):
        for key, value in compilation.model_dump(exclude={"resources", "includes", "excludes"}).items():
            yield f"{index}.{key}", str(value).lower() if isinstance(value, bool) else value
        yield from _iter_path_patterns(f"{index}.", compilation)
        for resource_index, resource in enumerate(compilation.resources):
            prefix = f"{index}.resources.{resource_index}."
            yield f"{prefix}directory", resource.directory
            yield f"{prefix}target", resource.target
            yield f"{prefix}tokens", list(resource.tokens)
            yield from ((f"{prefix}token.{token}", value) for token, value in resource.tokens.items())
            yield from _iter_path_patterns(prefix, resource)


def _iter_path_patterns(prefix: str, selection: Compilation | ResourceDirectory) -> Iterator[tuple[str, str]]:
    yield f"{prefix}includes", "|".join(map(translate_ant_pattern, selection.includes or ["**"]))
    yield f"{prefix}excludes", "|".join(map(translate_ant_pattern, selection.excludes))


def _escape_property(text: str) -> str:
    def escape_character(match: re.Match[str]) -> str:
        return "\\u" + match[0].encode("utf-16-be").hex(":", 2).replace(":", "\\u")

    return re.sub(r"[^A-Za-z0-9./_-]", escape_character, text)
