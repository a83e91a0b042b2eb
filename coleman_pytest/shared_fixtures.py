"""Measures the fixtures that several tests share, so that no single test is charged for them."""

from __future__ import annotations

from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, nullcontext
from time import perf_counter
from typing import Any

import pytest

# xdist sends a report's attributes to its controller.
SHARED_SECONDS_ATTRIBUTE = "coleman_shared_seconds"


class SharedFixtureTimer:
    def __init__(self) -> None:
        # It receives a fixture's name, and surrounds its setup.
        self.trace_fixture: Callable[[str], AbstractContextManager[object]] = nullcontext
        self._get_time = perf_counter  # freezegun replaces the module's name, and not this one.
        self._running: set[Any] = set()  # One fixture can request another while it runs.
        self._start_time = self._seconds = 0.0

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None]:
        if fixturedef.scope == "function":
            yield
            return
        self._start_timer(fixturedef)
        with self.trace_fixture(fixturedef.argname):
            yield
        self._stop_timer(fixturedef)
        fixturedef.addfinalizer(lambda: self._start_timer(fixturedef))  # The last finalizer added is the first to run.

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        self._stop_timer(fixturedef)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._seconds:
            setattr(report, SHARED_SECONDS_ATTRIBUTE, self._seconds)
            self._seconds = 0.0

    def _start_timer(self, fixturedef: Any) -> None:
        if not self._running:
            self._start_time = self._get_time()
        self._running.add(fixturedef)

    def _stop_timer(self, fixturedef: Any) -> None:
        if fixturedef in self._running:
            self._running.remove(fixturedef)
            if not self._running:
                self._seconds += self._get_time() - self._start_time
