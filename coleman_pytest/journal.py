"""Appends a session's results to files as they arrive, so that they survive its death."""

from __future__ import annotations

from json import dumps
from pathlib import Path
from typing import Any

import pytest

from coleman_pytest.shared_fixtures import SHARED_SECONDS_ATTRIBUTE

_RECORDED_OUTCOMES = frozenset({"passed", "failed", "skipped", "flaky"})


class Journal:
    """A file of JSON lines. A write that fails, as on a full disk, must not fail a test."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("ab", buffering=0)
        self.error: Exception | None = None

    def append(self, *values: Any) -> None:
        if not self.error:
            try:
                self._file.write(dumps(values).encode() + b"\n")
            except (OSError, ValueError) as error:
                self.error = error

    def close(self) -> None:
        self._file.close()


class OutcomeRecorder:
    """Keeps each test's outcome and duration, and never its output or its messages."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.seconds: dict[str, float] = {}  # in the order in which the tests started
        self.outcomes: dict[str, str] = {}
        self._rerun_ids: set[str] = set()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.journal.append(report.nodeid, "failed", 0.0)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """A test that was interrupted, or only set up, gets no outcome."""
        node_id, outcome = report.nodeid, str(report.outcome)
        is_subtest = hasattr(report, "context")  # Its time is part of its test's.
        seconds = 0.0 if is_subtest else report.duration - getattr(report, SHARED_SECONDS_ATTRIBUTE, 0.0)
        self.seconds[node_id] = seconds = self.seconds.get(node_id, 0.0) + seconds
        if outcome == "rerun":  # from pytest-rerunfailures
            self._rerun_ids.add(node_id)
            self.outcomes.pop(node_id, None)
        elif outcome == "failed":
            self.outcomes[node_id] = outcome
        elif not is_subtest and (outcome == "skipped" or report.when == "call"):
            self.outcomes.setdefault(
                node_id, "flaky" if outcome == "passed" and node_id in self._rerun_ids else outcome
            )
        if (outcome == "failed" or report.when == "teardown") and self.outcomes.get(node_id) in _RECORDED_OUTCOMES:
            self.journal.append(node_id, self.outcomes[node_id], max(seconds, 0.0))
