"""A user's technique: a Python file with a function `order(cell)`, or a file of orders that another tool wrote."""

import runpy
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import polars as pl

from coleman_core.errors import ColemanError
from coleman_core.evidence.changed_lines import ChangedLines
from coleman_core.evidence.coverage.records import LineBitmaps, list_line_numbers
from coleman_core.fault_comparison.suites import Suite
from coleman_core.policies.user_imports import ImportedModules
from coleman_core.policies.user_policy import describe_user_error
from coleman_core.tables.reader import TableReader

_ORDER_COLUMNS = ("cell", "test", "position")

# Returns the cell's changes, or None for an imported cell.
type ChangesLoader = Callable[[], ChangedLines | None]


class UserCell:
    """The argument of `order`. docs/fault-comparison.md describes the attributes."""

    def __init__(self, suite: Suite, load_changes: ChangesLoader) -> None:
        self.id, self.project, self.tests = suite.cell, suite.context.recipe.project, list(suite.tests)
        self.durations = dict(zip(suite.tests, suite.durations, strict=True))
        self._load_coverage: Callable[[], dict[str, LineBitmaps] | None] = lambda: suite.coverage
        self._load_changes = load_changes

    @cached_property
    def coverage(self) -> dict[str, dict[str, set[int]]] | None:
        if (coverage := self._load_coverage()) is None:
            return None
        return {
            test: {path: set(list_line_numbers(bitmap)) for path, bitmap in coverage.get(test, {}).items()}
            for test in self.durations
        }

    @cached_property
    def changes(self) -> dict[str, set[int]] | None:
        changes = self._load_changes()
        return None if changes is None else {path: set(lines) for path, lines in changes.items()}


@dataclass
class PythonTechnique:
    path: Path
    # Whether it has read `changes`.
    sees_fix: bool | None = False

    def __post_init__(self) -> None:
        self._modules = ImportedModules(self.path.parent)
        with _execute_user_code(self.path, self._modules):
            self._modules.add_imports(self.path.read_bytes())

    @property
    def module_sources(self) -> dict[str, bytes]:
        """The user's modules that the file can import or has imported, as they are executed, by relative path."""
        return self._modules.map_paths_to_sources()

    def order_tests(self, suite: Suite, load_changes: ChangesLoader) -> list[str] | None:
        """The file is executed again for each cell, so that no cell's order depends on the others."""
        cell = UserCell(suite, load_changes)
        with _execute_user_code(self.path, self._modules):
            order = runpy.run_path(str(self.path)).get("order")
            returned = order(cell) if callable(order) else None
            tests = list(returned) if returned is not None and not isinstance(returned, str | set | frozenset) else None
        if not callable(order):
            raise ColemanError(f"{self.path} has no function `order(cell)`. Add one.")
        self.sees_fix = self.sees_fix or "changes" in vars(cell)
        is_valid = tests is not None and all(isinstance(test, str) for test in tests)
        if not is_valid or len(set(tests or ())) != len(tests or ()) or not set(tests or ()) <= set(suite.tests):
            raise ColemanError(
                f"{self.path}: `order` must return a list of `cell.tests`, each at most once. "
                f"For {suite.cell} it returned {returned!r:.100}"
            )
        return tests


@dataclass(frozen=True)
class OrderFile:
    path: Path
    # The key "" applies to every cell.
    orders: Mapping[str, list[str]]
    # Nothing shows how the orders were made.
    sees_fix: bool | None = None
    module_sources: Mapping[str, bytes] = field(default_factory=dict)

    def order_tests(self, suite: Suite, load_changes: ChangesLoader) -> list[str] | None:
        """Return None if the file names none of the cell's tests."""
        known_tests = set(suite.tests)
        return [test for test in self.orders.get(suite.cell, self.orders.get("", ())) if test in known_tests] or None


def load_user_technique(path: Path) -> PythonTechnique | OrderFile:
    if path.suffix.lower() == ".py":
        return PythonTechnique(path)
    rows = _read_test_list(path) if path.suffix.lower() == ".txt" else _read_order_table(path)
    if len(duplicates := rows.filter(rows.is_duplicated())):
        raise ColemanError(f"{path} lists the test {duplicates['test'][0]!r:.200} twice for one cell. Keep one row.")
    return OrderFile(path, dict(rows.group_by("cell", maintain_order=True).agg("test").rows()))


def _read_test_list(path: Path) -> pl.DataFrame:
    try:
        tests = [line.strip() for line in path.read_text("utf-8-sig").split("\n") if line.strip()]
    except UnicodeDecodeError as error:
        raise ColemanError(f"{path} is not UTF-8. Save it as UTF-8.") from error
    return pl.DataFrame({"cell": [""] * len(tests), "test": tests}, {"cell": pl.String, "test": pl.String})


def _read_order_table(path: Path) -> pl.DataFrame:
    table = TableReader.open([(path, str(path))], _ORDER_COLUMNS)
    columns = table.read_columns([name for name in _ORDER_COLUMNS if name == "test" or table.has_column(name)])
    rows = pl.DataFrame({name: column.expand_to_rows(column.values) for name, column in columns.items()})
    if position := columns.get("position"):
        numbers = position.values.cast(pl.Float64, strict=False)
        position.reject_values(~numbers.is_finite().fill_null(False), "is not a number. Correct it.")
        rows = rows.with_columns(position=position.expand_to_rows(numbers)).sort("position", maintain_order=True)
    return rows.select("cell" if "cell" in columns else pl.lit("").alias("cell"), "test")


@contextmanager
def _execute_user_code(path: Path, modules: ImportedModules) -> Iterator[None]:
    """Let the file import its sibling modules, and forget them afterwards, so that an edit to one takes effect."""
    directory, known_modules, writes_no_bytecode = path.parent, set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(directory))
    # Bytecode is validated by a modification time in whole seconds, which a quick edit does not change.
    sys.dont_write_bytecode = True
    try:
        with modules.isolate():
            yield
    except ColemanError:
        raise
    except (Exception, SystemExit) as error:
        raise ColemanError(f"{describe_user_error(error, str(path))}. Fix the technique.") from error
    finally:
        sys.dont_write_bytecode = writes_no_bytecode
        sys.path.remove(str(directory))
        sys.path_importer_cache.pop(str(directory), None)
        for name in sys.modules.keys() - known_modules:
            top_level_path = directory / name.partition(".")[0]
            file = Path(getattr(sys.modules[name], "__file__", None) or "/")
            if file == top_level_path.with_suffix(".py") or file.is_relative_to(top_level_path):
                del sys.modules[name]
