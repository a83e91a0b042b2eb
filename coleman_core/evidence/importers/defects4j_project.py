"""Reads the files that describe one project of a Defects4J checkout."""

import csv
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from coleman_core.errors import ColemanError
from coleman_core.evidence.importers.java_index import JavaIndex
from coleman_core.sources.git import GitRepository

_BUG_LIST = "active-bugs.csv"
_COMPILE_PATCH = re.compile(r".*-(?P<low>\d+)-(?P<high>\d+)(?P<optional>\.optional)?\.diff")


@dataclass(frozen=True)
class Bug:
    id: str
    number: int
    buggy_revision: str
    fixed_revision: str


@dataclass(frozen=True)
class Project:
    checkout: Path
    name: str

    @property
    def directory(self) -> Path:
        return self.checkout / "framework" / "projects" / self.name

    @cached_property
    def repository(self) -> GitRepository:
        module_path = self.checkout / "framework" / "core" / "Project" / f"{self.name}.pm"
        if not (match := re.search(r"""my\s+\$name\s*=\s*["']([^"']+)["']""", read_text(module_path))):
            raise ColemanError(f"{module_path} does not name the project's repository. Restore that file.")
        directory = self.checkout / "project_repos" / f"{match[1]}.git"
        if not directory.is_dir():
            raise ColemanError(f"The Git repository {directory} does not exist. Run Defects4J's init.sh.")
        return GitRepository(directory, str(directory))

    @cached_property
    def java_index(self) -> JavaIndex:
        return JavaIndex(self.repository)

    @cached_property
    def jars(self) -> list[Path]:
        return sorted((self.directory / "lib").rglob("*.jar"))

    @cached_property
    def shared_jars(self) -> list[Path]:
        """The subdirectories of the shared `lib` hold Defects4J's own tools."""
        return sorted((self.directory.parent / "lib").glob("*.jar"))

    def list_bugs(self) -> list[Bug]:
        bugs = []
        for row in _read_rows(self.directory / _BUG_LIST)[1:]:
            if len(row) < 3 or not row[0].isdecimal():
                raise ColemanError(f"{self.directory / _BUG_LIST} has an invalid row: {row!r:.100}. Restore the file.")
            bugs.append(Bug(f"{self.name}-{row[0]}", int(row[0]), row[1], row[2]))
        return bugs

    def get_layout(self, bug: Bug) -> tuple[str, str]:
        """Return the source directory and the test directory."""
        if layout := self._layouts.get(bug.fixed_revision) or self._layouts.get(bug.buggy_revision):
            return layout
        raise ColemanError(f"{self.directory / 'dir-layout.csv'} has no row for {bug.fixed_revision}. Add one.")

    @cached_property
    def _layouts(self) -> dict[str, tuple[str, str]]:
        rows = _read_rows(self.directory / "dir-layout.csv")
        return {row[0]: (row[1].strip("/ "), row[2].strip("/ ")) for row in rows if len(row) >= 3}

    def list_compile_patches(self, bug: Bug) -> list[tuple[Path, bool]]:
        """List the patches for both roles in the order in which they apply, each with whether it is optional."""
        matches = ((path, _COMPILE_PATCH.fullmatch(path.name)) for path in self.directory.glob("compile-errors/*.diff"))
        return sorted(
            (path, bool(match["optional"]))
            for path, match in matches
            if match and int(match["low"]) <= bug.number <= int(match["high"])
        )

    def list_triggers(self, bug: Bug) -> list[str]:
        return _parse_test_list(read_text(self.directory / "trigger_tests" / str(bug.number)))

    def list_relevant_classes(self, bug: Bug) -> list[str]:
        return read_text(self.directory / "relevant_tests" / str(bug.number), is_optional=True).split()

    def list_excluded_tests(self, bug: Bug) -> list[str]:
        names = (f"failing_tests/{bug.fixed_revision}", "dependent_tests", "random_tests")
        return _parse_test_list("\n".join(read_text(self.directory / name, is_optional=True) for name in names))


def list_projects(checkout: Path) -> dict[str, Project]:
    names = sorted(path.parent.name for path in checkout.glob(f"framework/projects/*/{_BUG_LIST}"))
    if not names:
        raise ColemanError(
            f"{checkout} has no framework/projects/*/{_BUG_LIST}. Name the top directory of a Defects4J checkout."
        )
    return {name: Project(checkout, name) for name in names}


def read_text(path: Path, *, is_optional: bool = False) -> str:
    """Stack traces and build files may be in any encoding."""
    try:
        return path.read_text("utf-8-sig", "replace")
    except OSError as error:
        if is_optional and isinstance(error, FileNotFoundError):
            return ""
        raise ColemanError(f"Could not read {path}: {error.strerror}. Restore that file.") from error


def _read_rows(path: Path) -> list[list[str]]:
    return [row for row in csv.reader(read_text(path).splitlines()) if row]


def _parse_test_list(text: str) -> list[str]:
    return sorted(set(re.findall(r"(?m)^--- ([\w.$]+(?:::.*\S)?)[ \t]*$", text)))
