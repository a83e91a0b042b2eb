"""Chooses a bug's jars among those of a Defects4J checkout: first by its build files, then by its imports."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from coleman_core.evidence.importers.java_index import JavaIndex, is_jdk_package

_JAR_NAME = re.compile(r"(?<![\w.+-])[\w.+-]+\.jar\b")
_POM_DEPENDENCY = re.compile(r"<artifactId>([\w.-]+)</artifactId>\s*<version>([\w.-]+)</version>")
_JUNIT_ARTIFACTS = ("junit", "junit-dep")


def select_framework(shared_jars: Iterable[Path]) -> list[Path]:
    """Defects4J runs every project on its own JUnit, which includes Hamcrest."""
    return _sort_newest_first(jar for jar in shared_jars if _get_artifact(jar) == "junit")[:1]


def select_jars(
    index: JavaIndex, candidates: Sequence[Path], build_files: Iterable[str], required_packages: set[str]
) -> tuple[list[Path], set[str]]:
    """Return one version of each needed artifact, and the packages that no jar has.

    Earlier `candidates` and `build_files` take precedence.
    """
    libraries = [jar for jar in candidates if _get_artifact(jar) not in _JUNIT_ARTIFACTS]
    jars_by_name = {jar.name: jar for jar in reversed(libraries)}
    selected: dict[str, Path] = {}
    for text in build_files:
        pom_names = (f"{artifact}-{version}.jar" for artifact, version in _POM_DEPENDENCY.findall(text))
        for name in (*_JAR_NAME.findall(text), *pom_names):
            if jar := jars_by_name.get(name):
                selected.setdefault(_get_artifact(jar), jar)
    missing = {package for package in required_packages if not is_jdk_package(package)}
    missing = missing.difference(*map(index.list_jar_packages, selected.values()))
    for jar in _sort_newest_first(libraries):
        if missing and _get_artifact(jar) not in selected and missing & index.list_jar_packages(jar):
            selected[_get_artifact(jar)] = jar
            missing -= index.list_jar_packages(jar)
    return list(selected.values()), missing


def _get_artifact(jar: Path) -> str:
    """Return the file's name without its version. A `tests` jar is an artifact of its own."""
    return re.split(r"-r?\d", jar.stem, maxsplit=1)[0] + ("-tests" if jar.stem.endswith("-tests") else "")


def _sort_newest_first(jars: Iterable[Path]) -> list[Path]:
    def parse_version(jar: Path) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", jar.stem.removeprefix(_get_artifact(jar)))]

    return sorted(jars, key=parse_version, reverse=True)
