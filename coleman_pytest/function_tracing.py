"""Records which of the project's functions each test enters.

With `sys.monitoring`, a function costs one event per test, however often it is called. One tool sees each code object
once, and a second is armed again on the project's code before each test. `restart_events` would do that with one tool,
but it instruments all of pytest again for every test, and undoes what coverage.py has disabled.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import CodeType
from typing import Any

import pytest

from coleman_pytest.journal import Journal

_DISCOVERY_TOOL, _ENTRY_TOOL = 3, 4  # the two IDs that Python assigns to no kind of tool
_PLUGIN_DIRECTORY = str(Path(__file__).parent)
_monitoring: Any = getattr(sys, "monitoring", None)


def can_trace() -> bool:
    return _monitoring is not None and not any(map(_monitoring.get_tool, (_DISCOVERY_TOOL, _ENTRY_TOOL)))


class FunctionTracer:
    """Journals only `items`. Without `sys.monitoring`, a test's entry has just the test's own function."""

    def __init__(self, root: Path, items: Iterable[pytest.Item], journal: Journal) -> None:
        self.journal, self._root = journal, root
        self._items = {item.nodeid: item for item in items}
        self._is_tracing = can_trace()
        self._project_paths: dict[str, str | None] = {}
        self._root_prefix = os.path.join(root, "")  # noqa: PTH118
        # For a project that is installed as a copy, the directory that has each top-level package's source.
        self._package_parents = {path.name: prefix for prefix in ("", "src/") for path in root.glob(f"{prefix}*")}
        self._location_indices: dict[tuple[str, int], int] = {}
        self._new_locations: list[tuple[str, int]] = []
        self._code_by_id: dict[int, tuple[CodeType, int]] = {}  # Hashing a code object is slow. This keeps it alive.
        self._entered: list[CodeType] = []  # These are disarmed.
        self._test_indices: set[int] = set()
        self._fixture_indices: dict[str, set[int]] = {}
        if self._is_tracing:
            for tool, callback in ((_DISCOVERY_TOOL, self._discover_code), (_ENTRY_TOOL, self._record_entry)):
                _monitoring.use_tool_id(tool, "pytest-coleman")
                _monitoring.register_callback(tool, _monitoring.events.PY_START, callback)
            _monitoring.set_events(_DISCOVERY_TOOL, _monitoring.events.PY_START)

    def close(self) -> None:
        if self._is_tracing:
            _monitoring.set_events(_DISCOVERY_TOOL, 0)
            for code, _ in self._code_by_id.values():
                _monitoring.set_local_events(_ENTRY_TOOL, code, 0)
            for tool in (_DISCOVERY_TOOL, _ENTRY_TOOL):
                _monitoring.register_callback(tool, _monitoring.events.PY_START, None)
                _monitoring.free_tool_id(tool)
        self.journal.close()

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if nodeid in self._items:
            self._take_entered()
            self._test_indices = set()

    def pytest_runtest_logfinish(self, nodeid: str, location: tuple[str, int | None, str]) -> None:
        if item := self._items.get(nodeid):
            indices = self._test_indices.union(
                self._take_entered(),
                *(self._fixture_indices.get(name, ()) for name in getattr(item, "fixturenames", ())),
            )
            # An inherited test is defined in another file, which can be outside the project.
            path = self._find_project_path(os.path.normpath(self._root / location[0]))
            own_location = (path, (location[1] or 0) + 1) if path else (nodeid.partition("::")[0], 0)
            own_index = self._get_location_index(own_location)
            new_locations, self._new_locations = self._new_locations, []
            self.journal.append(nodeid, self._is_tracing, new_locations, [own_index, *indices])

    @contextmanager
    def trace_fixture(self, name: str) -> Iterator[None]:
        """What a shared fixture enters counts for every test that uses it."""
        self._test_indices.update(self._take_entered())
        yield
        self._fixture_indices.setdefault(name, set()).update(self._take_entered())

    def _discover_code(self, code: CodeType, offset: int) -> Any:
        if code.co_name != "<genexpr>" and self._find_project_path(code.co_filename):
            self._entered.append(code)
        return _monitoring.DISABLE

    def _record_entry(self, code: CodeType, offset: int) -> None:
        self._entered.append(code)
        _monitoring.set_local_events(_ENTRY_TOOL, code, 0)

    def _take_entered(self) -> Collection[int]:
        """Return the locations entered since the last call, and arm them again."""
        entered, self._entered, indices = self._entered, [], []
        for code in entered:
            if not (known := self._code_by_id.get(id(code))):
                line = 0 if code.co_name == "<module>" else code.co_firstlineno
                index = self._get_location_index((self._project_paths[code.co_filename] or "", line))
                known = self._code_by_id[id(code)] = code, index
            indices.append(known[1])
            _monitoring.set_local_events(_ENTRY_TOOL, code, _monitoring.events.PY_START)
        return indices

    def _get_location_index(self, location: tuple[str, int]) -> int:
        if location not in self._location_indices:
            self._location_indices[location] = len(self._location_indices)
            self._new_locations.append(location)
        return self._location_indices[location]

    def _find_project_path(self, file_name: str) -> str | None:
        """It runs inside tests, whose file system may be a fake, so it only compares strings."""
        if file_name not in self._project_paths:
            _, is_installed, installed_path = file_name.replace(os.sep, "/").rpartition("/site-packages/")
            if is_installed:
                parent = self._package_parents.get(installed_path.partition("/")[0])
                path = None if parent is None else parent + installed_path
            elif file_name.startswith(self._root_prefix) and not file_name.startswith(_PLUGIN_DIRECTORY):
                path = file_name[len(self._root_prefix) :].replace(os.sep, "/")
            else:
                path = None
            self._project_paths[file_name] = path
        return self._project_paths[file_name]
