"""The pytest plugin that runs the selected tests in a worker, and gives each one verdict."""

from __future__ import annotations

import pkgutil
import re
import sys
import unittest
from collections.abc import Generator
from importlib.util import find_spec
from os import _exit
from pathlib import Path
from time import perf_counter_ns
from traceback import format_exception, walk_tb
from typing import Any

import pytest
from _pytest.reports import CollectReport
from _pytest.unittest import TestCaseFunction
from coleman_selection import TestSelection, escape_surrogates, restore_test_ids
from coleman_supervisor import Supervisor

MAX_TESTS = 100_000
MAX_DIAGNOSTIC_LENGTH = 16_000
# pytest runs these inside a unittest test's call phase, but an assertion in them says nothing about the test.
UNITTEST_FIXTURE_FUNCTIONS = {"_callSetUp", "_callTearDown", "_callCleanup"}
NON_SUBJECT_MODULES = r"tests?|testing|test_.*|.*_test|conftest|setup|__.*"


def truncate_diagnostic(text: str) -> str:
    half = MAX_DIAGNOSTIC_LENGTH // 2
    return escape_surrogates(text if len(text) <= MAX_DIAGNOSTIC_LENGTH else f"{text[:half]}\n[...]\n{text[-half:]}")


def classify_phase(call: Any, report: Any) -> str:
    if report.skipped:
        return "skipped"
    if report.passed and call.excinfo is None:
        return "pass"
    if call.when != "call":
        return "error"
    if call.excinfo is None:  # A strict xfail that passed.
        return "fail"
    in_fixture = any(frame.f_code.co_name in UNITTEST_FIXTURE_FUNCTIONS for frame, _ in walk_tb(call.excinfo.tb))
    # By name, because importing `doctest` is slow.
    is_doctest_failure = call.excinfo.typename in ("DocTestFailure", "MultipleDoctestFailures")
    is_assertion = is_doctest_failure or call.excinfo.errisinstance((AssertionError, pytest.fail.Exception))
    return "fail" if is_assertion and not in_fixture else "error"


def classify_test(phases: list[tuple[Any, Any]]) -> str:
    outcomes = [(call.when, classify_phase(call, report)) for call, report in phases]
    all_outcomes = {outcome for _, outcome in outcomes}
    for outcome in ("error", "fail"):
        if outcome in all_outcomes:
            return outcome
    # Subtests report before their test does, and one that is skipped does not skip it.
    call_outcomes = [outcome for when, outcome in outcomes if when == "call"]
    return call_outcomes[-1] if call_outcomes else "skipped" if "skipped" in all_outcomes else "error"


def enable_unittest_subtests() -> None:
    """Before pytest 9, a skipped subtest ends its test, which hides a later subtest's failure."""
    if hasattr(TestCaseFunction, "addSubTest"):
        return
    add_test_skip = TestCaseFunction.addSkip

    def add_skip(item: Any, test_case: Any, reason: str) -> None:
        if not isinstance(test_case, unittest.case._SubTest):
            add_test_skip(item, test_case, reason)

    def add_subtest(item: Any, test_case: Any, subtest: Any, exc_info: Any) -> None:
        if exc_info:
            vars(item).setdefault("coleman_subtest_failure", exc_info)

    TestCaseFunction.addSkip, TestCaseFunction.addSubTest, TestCaseFunction.failfast = add_skip, add_subtest, False


def find_shadowed_module(subject_root: Path, fixture_root: Path) -> str | None:
    """A copy of the subject among the tests would run in both roles, and hide the fault."""
    for _, name, _ in pkgutil.iter_modules([str(subject_root)]):
        if not re.fullmatch(NON_SUBJECT_MODULES, name):
            spec = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_spec(name)
            origin = Path(spec.origin) if spec and spec.origin else subject_root / name
            # In a virtual environment, the standard library precedes the subject, as it does for the project.
            is_unexpected = sys.flags.no_site or fixture_root in origin.parents
            if is_unexpected and origin.parent not in (subject_root, subject_root / name):
                return name
    return None


class Reporter:
    def __init__(
        self, supervisor: Supervisor, selection: TestSelection, subject_root: Path, line_recorder: Any
    ) -> None:
        self._line_recorder = line_recorder
        self._supervisor, self._selection, self._subject_root = supervisor, selection, subject_root
        self._emit_record = supervisor.emit_record
        self._phases: list[tuple[Any, Any]] = []

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_parse(self) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo:
            diagnostic = truncate_diagnostic("".join(format_exception(*outcome.excinfo)))
            self._emit_record("misconfigured", diagnostic=diagnostic)
            return
        options = vars(outcome.get_result().option)
        # Every test runs, in this process (pytest-xdist), and with one seed in both roles (pytest-randomly).
        overrides = {"maxfail": 0, "numprocesses": 0, "dist": "no", "distload": False, "tx": []}
        options.update({name: value for name, value in overrides.items() if name in options})
        if options.get("randomly_seed") == "default":
            options["randomly_seed"] = 0

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> CollectReport | None:
        node = f"{type(collector).__name__} {collector.nodeid}"
        if node in self._supervisor.aborted_collectors:
            return CollectReport(collector.nodeid, "passed", None, [])
        self._emit_record("collecting", node=node, prefix=self._selection.compute_prefix(collector))
        return None

    def pytest_exception_interact(self, node: Any, report: Any) -> None:
        prefix = self._selection.compute_prefix(node) if isinstance(report, CollectReport) else None
        if prefix is not None and self._supervisor.discovered_tests is None:
            self._emit_record("unloadable", prefix=prefix, diagnostic=truncate_diagnostic(report.longreprtext))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self) -> Generator[None, Any, None]:
        self._emit_record("collected")
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Generator[None, Any, None]:
        if call.when == "setup":  # A plugin may rerun the test, and then the last attempt counts.
            self._phases = []
        if call.when == "call" and "coleman_subtest_failure" in vars(item):
            item._excinfo = []
            item.addFailure(None, vars(item).pop("coleman_subtest_failure"))
        self._phases.append((call, (yield).get_result()))

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtestloop(self, session: Any) -> Generator[None, Any, None]:
        """A wrapper precedes every plugin's own loop, which would run the tests without reporting them."""
        yield self._run_tests_and_exit(session)

    def _run_tests_and_exit(self, session: Any) -> None:
        items = self._selection.select_items(session.items)
        if self._supervisor.discovered_tests is None:
            self._report_discovery(list(items))
        else:
            items = restore_test_ids(items, self._supervisor.discovered_tests)
        enable_unittest_subtests()
        tests = sorted(items) if self._selection.is_lexical else list(items)
        tests = [test for test in tests if test not in self._supervisor.finished_tests]
        for test, next_test in zip(tests, [*tests[1:], None]):  # noqa: B905
            self._run_test(test, items[test], items.get(next_test))
        self._emit_record("end")
        # Threads and exit handlers that tests left behind could only hang a run that has all its verdicts.
        _exit(0)

    def _report_discovery(self, tests: list[str]) -> None:
        if module := find_shadowed_module(self._subject_root, Path(self._selection.root)):
            self._emit_record("broken", diagnostic=f"`import {module}` finds another copy than the subject's.")
            _exit(1)
        self._emit_record("discovered", tests=tests)
        if len(tests) > MAX_TESTS:
            self._emit_record("abandoned")
            _exit(1)

    def _run_test(self, test: str, item: Any, next_item: Any) -> None:
        self._phases = []
        self._emit_record("start", test=test)
        if item is None:
            self._emit_record("result", test=test, outcome="error", diagnostic="Not collected after pytest restarted.")
            return
        if self._line_recorder:
            self._line_recorder.start_test()
        started_ns = perf_counter_ns()
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
        elapsed_ns = perf_counter_ns() - started_ns
        lines = self._line_recorder and self._line_recorder.finish_test()
        diagnostic = truncate_diagnostic(
            "\n".join(report.longreprtext for _, report in self._phases if report.longrepr)
        )
        outcome = classify_test(self._phases)
        self._emit_record("result", test=test, outcome=outcome, elapsed_ns=elapsed_ns, diagnostic=diagnostic or None)
        if lines:
            self._emit_record("coverage", test=test, lines=lines)
