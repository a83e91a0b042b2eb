"""Plans the compilations of one Maven module and of the sibling modules that it needs, and pins their jars."""

import posixpath
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from coleman_core.errors import ColemanError
from coleman_core.evidence.importers.fix_commit import FixCommit
from coleman_core.evidence.importers.maven_pom import ModulePom
from coleman_core.harnesses.junit_maven import translate_ant_pattern
from coleman_core.sources.cache import cache_file
from coleman_core.sources.git import escape_pattern
from coleman_core.sources.maven import build_maven_url
from coleman_core.sources.maven_resolver import MavenDependency, MavenResolver, fetch_maven_file
from coleman_core.sources.spec import FileSelection
from coleman_core.store.workspace import Workspace

_UNSUPPORTED_FRAMEWORKS = {
    "org.testng:": "TestNG",
    "org.spockframework:": "Spock",
    "io.cucumber:cucumber-junit": "Cucumber",
    "io.kotest:kotest-runner": "Kotest",
    "org.scalatest:": "ScalaTest",
}
_CLASS_FILE_VERSION_OFFSET = 44


class BuildPlan:
    """The compilations for the tests of `tested_module`, in order, and the jars that they name."""

    def __init__(
        self, commit: FixCommit, resolver: MavenResolver, modules: list[ModulePom], tested_module: ModulePom, jdk: int
    ) -> None:
        self._commit, self._resolver, self._jdk_version = commit, resolver, jdk
        self._modules = {pom.module.key: pom for pom in modules}
        self.tested_module = tested_module
        self.compiled_modules: dict[str, ModulePom] = {}
        self.compilations: dict[str, dict[str, Any]] = {}
        self.jars: set[str] = set()
        self._add_compilation(tested_module, "test")

    def _add_compilation(self, pom: ModulePom, scope: str) -> str:
        """Return the class path entry of its output. Maven has already rejected a cycle of modules."""
        output = pom.get_output_directory(scope)
        if output not in self.compilations:
            dependencies = self._resolver.collect_dependencies(pom.module)
            if scope == "main":
                dependencies = [dependency for dependency in dependencies if dependency.scope != "test"]
            elif pom is self.tested_module:
                _reject_unsupported_frameworks(dependencies)
                dependencies += self._collect_launcher(dependencies)
            class_path = [self._add_compilation(pom, "main")] if scope == "test" else []
            class_path += self._add_entries(dependencies)
            processor_path = self._add_entries(self._resolver.collect_artifacts(pom.list_processor_artifacts(scope)))
            keys = pom.build_compiler_keys(scope)
            # Before JDK 23, javac runs the processors on the class path by default. Keep that on a newer JDK.
            if self._jdk_version < 23 and not any(flag.startswith("-proc:") for flag in keys["flags"]):
                keys["flags"].append("-proc:full")
            self.compiled_modules[pom.module.key] = pom
            self.compilations[output] = omit_empty_values(
                {"output": output, "sources": pom.list_source_directories(scope), "tests": scope == "test"}
                | keys
                | {"class_path": class_path, "processor_path": processor_path}
                | {"resources": self._build_resources(pom, scope)}
            )
        return f"./{output}"

    def _add_entries(self, dependencies: Iterable[MavenDependency]) -> list[str]:
        entries = []
        for dependency in dependencies:
            if dependency.extension != "jar":
                continue
            if sibling := self._modules.get(dependency.key):
                entries.append(self._add_compilation(sibling, "test" if dependency.classifier == "tests" else "main"))
            elif dependency.scope != "system":
                self.jars.add(dependency.coordinates)
                entries.append(format_jar_name(dependency.coordinates))
            elif (path := Path(dependency.system_path)).is_relative_to(self.tested_module.checkout_directory):
                entries.append(f"./{path.relative_to(self.tested_module.checkout_directory)}")
        return entries

    def _collect_launcher(self, dependencies: list[MavenDependency]) -> list[MavenDependency]:
        """Like Surefire, add the launcher and the Jupiter engine, in the versions of the project's JUnit."""
        versions = dict(dependency.key.rsplit(":", 1) for dependency in dependencies)
        implied_by = {
            "org.junit.platform:junit-platform-launcher": "org.junit.platform:junit-platform-commons",
            "org.junit.jupiter:junit-jupiter-engine": "org.junit.jupiter:junit-jupiter-api",
        }
        keys = [
            f"{artifact}:{versions[present]}"
            for artifact, present in implied_by.items()
            if present in versions and artifact not in versions
        ]
        return [
            added for added in self._resolver.collect_artifacts(keys) if added.key.rpartition(":")[0] not in versions
        ]

    def _build_resources(self, pom: ModulePom, scope: str) -> list[dict[str, Any]]:
        paths = self._commit.fixed_tree.keys() | self._commit.buggy_tree.keys()
        resources = []
        for keys, is_filtered in pom.list_resources(scope):
            prefix = f"{keys['directory']}/".lstrip("/")
            pattern = re.compile("|".join(map(translate_ant_pattern, keys["includes"] or ["**"])))
            if files := [path for path in paths if path.startswith(prefix) and pattern.fullmatch(path[len(prefix) :])]:
                tokens = self._find_tokens(pom, files) if is_filtered else {}
                resources.append({"directory": keys["directory"]} | omit_empty_values(keys | {"tokens": tokens}))
        return resources

    def _find_tokens(self, pom: ModulePom, paths: list[str]) -> dict[str, str]:
        """Return the value of each `${property}` and `@property@` that occurs in `paths`."""
        selection = FileSelection(include=list(map(escape_pattern, paths)))
        data = b"\n".join(
            member.read_bytes()
            for revision in (self._commit.buggy, self._commit.fixed)
            for member in self._commit.repository.iter_members(revision, selection)
        )
        return {
            token: value
            for name, value in sorted(pom.properties.items())
            for token in (f"${{{name}}}", f"@{name}@")
            if token.encode() in data
        }


def format_jar_name(coordinates: str) -> str:
    return posixpath.basename(build_maven_url(coordinates))


def pin_jar(workspace: Workspace, coordinates: str) -> dict[str, str]:
    """Also put the jar in the source cache, so that a run needs no download."""
    return {
        "maven": coordinates,
        "sha256": cache_file(workspace, fetch_maven_file(workspace, coordinates, "jar")).sha256,
    }


def read_required_jdk(workspace: Workspace, coordinates: str) -> int:
    """Return the Java release of the jar's first class, or 0 if it has none."""
    try:
        with zipfile.ZipFile(fetch_maven_file(workspace, coordinates, "jar")) as jar:
            for name in jar.namelist():
                if name.endswith(".class") and not name.startswith("META-INF/") and "module-info" not in name:
                    return int.from_bytes(jar.read(name)[6:8]) - _CLASS_FILE_VERSION_OFFSET
    except zipfile.BadZipFile as error:
        raise ColemanError(
            f"{coordinates} is not a valid jar. Check the mirror, and delete the cache's maven/."
        ) from error
    return 0


def omit_empty_values(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value}


def _reject_unsupported_frameworks(dependencies: list[MavenDependency]) -> None:
    for prefix, name in _UNSUPPORTED_FRAMEWORKS.items():
        if any(dependency.scope == "test" and dependency.key.startswith(prefix) for dependency in dependencies):
            raise ColemanError(
                f"The tests use {name}, which is not supported. Choose a project that uses JUnit 3 to 6."
            )
