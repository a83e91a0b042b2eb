"""Turns the journals of a pytest session into one build: a JUnit report without any output, and a function map.

coleman_pytest/journal.py writes them. Each is JSON lines, so a killed session leaves all but its last line readable.
"""

import json
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from functools import cache
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

from coleman_core.history.case_names import convert_pytest_node_id, split_pytest_node_id
from coleman_core.ordering.function_map import FunctionVersion, MapEntry
from coleman_core.ordering.source_digests import SourceTree

_ELEMENTS = {"passed": "", "failed": "<failure/>", "skipped": "<skipped/>", "flaky": "<flakyFailure/>"}


class SessionOutcome(NamedTuple):
    outcome: str  # a key of `_ELEMENTS`
    seconds: float


def read_outcomes(directory: Path) -> dict[str, SessionOutcome]:
    """Return them by node ID. A test's later line replaces its earlier one."""
    return {node_id: SessionOutcome(*values) for node_id, *values in _read_journal(directory / "outcomes.jsonl")}


def write_report(path: Path, outcomes: Mapping[str, SessionOutcome], timestamp: str) -> None:
    """The timestamp also distinguishes two sessions with equal outcomes."""
    cases = []
    for node_id, (outcome, seconds) in outcomes.items():
        classname, name = map(escape, split_pytest_node_id(node_id))
        cases.append(
            f'<testcase classname="{classname}" name="{name}" time="{seconds:.6f}">{_ELEMENTS[outcome]}</testcase>'
        )
    path.write_text(f'<testsuite name="pytest" timestamp="{timestamp}">{"".join(cases)}</testsuite>', encoding="utf-8")


def read_traces(directory: Path, tree: SourceTree) -> dict[str, MapEntry]:
    """Return the entries of the tests that were traced, by stored name. Each process has a journal of its own."""

    @cache
    def list_first_lines(path: str) -> list[int]:
        return [function.lines.start for function in tree.list_functions(path)]

    def find_function(path: str, line: int) -> FunctionVersion | None:
        if not (file_digest := tree.digest_file(path)):
            return None
        index = bisect_right(list_first_lines(path), line) - 1
        if index >= 0 and line in (function := tree.list_functions(path)[index]).lines:
            return FunctionVersion(path, file_digest, function.name, function.digest)
        return FunctionVersion(path, file_digest, "", file_digest)

    entries: dict[str, MapEntry] = {}
    for journal_path in sorted(directory.glob("traces-*.jsonl")):
        functions: list[FunctionVersion | None] = []
        for node_id, is_traced, new_locations, indices in _read_journal(journal_path):
            functions += (find_function(path, line) for path, line in new_locations)
            if own_function := functions[indices[0]]:
                name = convert_pytest_node_id(node_id)
                earlier = entries[name].functions if name in entries else ()  # from before a rerun
                entered = dict.fromkeys([own_function, *earlier, *map(functions.__getitem__, indices)])
                entries[name] = MapEntry(list(filter(None, entered)), is_traced)
    return entries


def _read_journal(path: Path) -> Iterator[Any]:
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    yield from json.loads(b"[" + b",".join(lines) + b"]")
