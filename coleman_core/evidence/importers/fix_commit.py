"""A fix commit and its buggy revision, as a language's importer reads them. None of their code is run."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from coleman_core.errors import ColemanError
from coleman_core.sources.git import GitRepository, escape_pattern
from coleman_core.sources.resolver import pin_release
from coleman_core.sources.spec import FileSelection

TEST_FILE_PATTERNS = ["*_test.py", "conftest.py", "test_*.py"]
_SOURCE_SUFFIXES = (".py", ".java")
_TEST_DIRECTORY = re.compile(r"(.*?/)??(src/test/java|src/test|tests?|testing)(?=/)")
_SOURCE_DIRECTORY = re.compile(r"(.*?/)??(src/main/java|src/java|src|source)(?=/)|lib(?=/)")


@dataclass(frozen=True)
class RecipeRequest:
    repository: str
    fix: str
    buggy: str | None = None
    id: str | None = None
    source: str | None = None
    tests: str | None = None
    python: str | None = None
    dependencies: Sequence[str] = ()
    file: Path | None = None
    java: int | None = None


@dataclass(frozen=True)
class FixCommit:
    request: RecipeRequest
    repository: GitRepository
    buggy: str
    fixed: str
    scratch_directory: Path

    @cached_property
    def buggy_tree(self) -> dict[str, tuple[str, str]]:
        return self.repository.list_tree(self.buggy)

    @cached_property
    def fixed_tree(self) -> dict[str, tuple[str, str]]:
        return self.repository.list_tree(self.fixed)

    @cached_property
    def changed_paths(self) -> list[str]:
        paths = self.buggy_tree.keys() | self.fixed_tree.keys()
        return sorted(path for path in paths if self.buggy_tree.get(path) != self.fixed_tree.get(path))

    @cached_property
    def source_path(self) -> str:
        """The first changed source file outside the tests. It selects the language and the module."""
        for path in self.changed_paths:
            if path.endswith(_SOURCE_SUFFIXES) and not is_test_path(path) and not path.startswith(("doc", "setup.py")):
                return path
        raise ColemanError(f"{self.request.fix} changes no Python or Java source outside tests. Name the fix commit.")

    def read_file(self, path: str, commit: str | None = None) -> bytes | None:
        """Return the file's content in `commit`, by default the fix, or None if it has no such file."""
        members = self.repository.iter_members(commit or self.fixed, FileSelection(include=[escape_pattern(path)]))
        return next((member.read_bytes() for member in members if member.name == path), None)

    def get_commit_time(self) -> datetime:
        timestamp = self.repository.run_git("log", "-1", "--no-show-signature", "--format=%cI", self.fixed)
        return datetime.fromisoformat(timestamp.decode().strip())

    def find_source_root(self) -> str:
        if self.request.source is not None:
            return self.request.source
        return _find_first_directory(_SOURCE_DIRECTORY, [self.source_path]) or ""

    def find_test_root(self, module_prefix: str = "") -> str | None:
        """Prefer a test directory that the fix changes."""
        suffix = PurePosixPath(self.source_path).suffix
        paths = (path for path in (*self.changed_paths, *self.fixed_tree) if path.endswith(suffix))
        return self.request.tests or _find_first_directory(
            _TEST_DIRECTORY, (path for path in paths if path.startswith(module_prefix))
        )

    def build_source(self, commit: str, **selection: Any) -> dict[str, Any]:
        """Return a recipe source. Symlinks that a source cannot contain, such as those to directories, are excluded."""
        links = self.repository.list_unresolvable_links(commit, FileSelection(**selection))
        selection["exclude"] = [*selection.get("exclude", ()), *map(escape_pattern, links)]
        return {"git": self.repository.origin, "commit": commit} | {
            key: value for key, value in selection.items() if value
        }

    def build_checkouts(self, root: str) -> dict[str, Any]:
        """Return the keys `buggy` and `fixed`, each with its whole checkout."""
        commits = {"buggy": self.buggy, "fixed": self.fixed}
        return {role: self.build_source(commit, root=root, include=["*"]) for role, commit in commits.items()}

    def pin_requested_dependencies(self) -> list[dict[str, str]]:
        return [pin_release(release) for release in self.request.dependencies]


def is_test_path(path: str) -> bool:
    return bool(_TEST_DIRECTORY.match(path)) or any(map(PurePosixPath(path).match, TEST_FILE_PATTERNS))


def _find_first_directory(pattern: re.Pattern[str], paths: Iterable[str]) -> str | None:
    return next((match[0] for path in paths if (match := pattern.match(path))), None)
