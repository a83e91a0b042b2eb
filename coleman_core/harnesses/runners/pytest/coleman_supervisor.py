"""Runs pytest in a worker process, relays its records to the packet, and restarts it after a timeout or a crash."""

from __future__ import annotations

import fcntl
import os
import select
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from json import dumps, loads
from os import _exit, getpid, write
from time import monotonic
from typing import Any

# An import may be slower than any test, for example without bytecode.
MIN_IMPORT_TIMEOUT_SECONDS = 60
POLL_INTERVAL_SECONDS = 0.1
# Above the descriptors that tests use by number.
MIN_DESCRIPTOR = 200
# A worker sends these to the supervisor, and they are no part of the packet.
INTERNAL_EVENTS = {"collecting", "collected", "misconfigured", "abandoned"}


def write_record(descriptor: int, token: str, record: dict[str, Any]) -> None:
    """Uses only functions that are bound at import, because tests replace attributes of `os` and `json`."""
    data = f"\n{token} {dumps(record)}\n".encode()
    while data:
        data = data[write(descriptor, data) :]


def kill_process_tree(pid: int) -> None:
    """A child of a test that timed out could hold a port or a lock that later tests need."""
    child_pids = []
    with suppress(OSError):  # Only Linux lists children. The sandbox kills all remaining processes at its end.
        for thread in os.listdir(f"/proc/{pid}/task"):  # noqa: PTH208
            with open(f"/proc/{pid}/task/{thread}/children") as file:  # noqa: PTH123
                child_pids += map(int, file.read().split())
    with suppress(OSError):
        os.kill(pid, signal.SIGKILL)
    for child_pid in child_pids:
        kill_process_tree(child_pid)


class Supervisor:
    """A worker is a fork, so it reads the public attributes to learn what its predecessors did."""

    def __init__(self, test_timeout: float) -> None:
        self.discovered_tests: list[str] | None = None
        self.finished_tests: set[str] = set()
        self.aborted_collectors: set[str] = set()
        self._token = sys.stdin.readline().strip()
        self._test_timeout = test_timeout
        # The `start` or `collecting` record whose end has not arrived yet, and when it times out.
        self._pending_record: dict[str, Any] | None = None
        self._deadline = float("inf")
        self._has_ended = False
        self._configuration_error = ""
        self._worker_pid = self._worker_descriptor = -1

    def emit_record(self, event: str, **fields: object) -> None:
        """Called in the worker."""
        if getpid() != self._worker_pid:  # A forked child that returned from its test must not report for its parent.
            _exit(0)
        write_record(self._worker_descriptor, self._token, {"event": event, **fields})

    def run_workers(self, run_worker: Callable[[], int]) -> None:
        while not self._has_ended:
            finished_count = len(self.finished_tests)
            pid, descriptor = self._fork_worker(run_worker)
            wait_status = self._relay_records(pid, descriptor)
            os.close(descriptor)
            if not self._has_ended:
                self._report_aborted_worker(wait_status, len(self.finished_tests) > finished_count)
        _exit(0)

    def _fork_worker(self, run_worker: Callable[[], int]) -> tuple[int, int]:
        read_descriptor, write_descriptor = os.pipe()
        pid = os.fork()
        if pid:
            os.close(write_descriptor)
            return pid, read_descriptor
        self._worker_pid = getpid()
        self._worker_descriptor = fcntl.fcntl(write_descriptor, fcntl.F_DUPFD_CLOEXEC, MIN_DESCRIPTOR)
        for descriptor in (3, read_descriptor, write_descriptor):
            os.close(descriptor)
        try:
            _exit(run_worker())
        except BaseException:
            sys.excepthook(*sys.exc_info())
        finally:
            _exit(1)

    def _relay_records(self, pid: int, descriptor: int) -> int | None:
        """Return the worker's wait status, or None if it was killed."""
        prefix, partial_line, wait_status = f"{self._token} ".encode(), b"", None
        while not self._has_ended:
            # A test's forked child may keep the pipe open, so the end of the worker is polled too.
            if select.select([descriptor], [], [], POLL_INTERVAL_SECONDS if wait_status is None else 0)[0]:
                data = os.read(descriptor, 2**20)
                *lines, partial_line = (partial_line + data).split(b"\n")
                for line in lines:
                    if line.startswith(prefix):
                        self._consume_record(loads(line[len(prefix) :]))
                if data and monotonic() < self._deadline:
                    continue
                if not data and wait_status is None:
                    select.select([], [], [], POLL_INTERVAL_SECONDS / 10)
            if wait_status is not None:
                return wait_status
            exited_pid, status = os.waitpid(pid, os.WNOHANG)
            if exited_pid:
                wait_status = status
            elif monotonic() >= self._deadline:
                kill_process_tree(pid)
                os.waitpid(pid, 0)
                break
        return None

    def _consume_record(self, record: dict[str, Any]) -> None:
        event = record["event"]
        self._pending_record, self._deadline = None, float("inf")
        if event == "start":
            self._pending_record, self._deadline = record, monotonic() + self._test_timeout
        elif event == "collecting":
            timeout = max(self._test_timeout, MIN_IMPORT_TIMEOUT_SECONDS)
            self._pending_record, self._deadline = record, monotonic() + timeout
        elif event == "result":
            self.finished_tests.add(record["test"])
        elif event == "discovered":
            self.discovered_tests = record["tests"]
        elif event == "misconfigured":
            self._configuration_error = record["diagnostic"]
        self._has_ended = event in ("end", "broken", "abandoned")
        if event == "coverage":
            write_record(3, f"{self._token}:coverage", {"test": record["test"], "lines": record["lines"]})
        elif event not in INTERNAL_EVENTS:
            write_record(3, self._token, record)

    def _report_aborted_worker(self, wait_status: int | None, has_progressed: bool) -> None:
        record = self._pending_record
        if wait_status is None:
            reason = "The timeout (guards.test_timeout_seconds) was exceeded."
        elif os.WIFSIGNALED(wait_status):
            reason = f"pytest was killed by signal {os.WTERMSIG(wait_status)}."
        else:
            reason = f"pytest exited with status {os.WEXITSTATUS(wait_status)}."
        if record and record["event"] == "start":
            outcome = "timeout" if wait_status is None else "crash"
            self._consume_record({"event": "result", "test": record["test"], "outcome": outcome, "diagnostic": reason})
        elif record and record["node"] not in self.aborted_collectors:
            self.aborted_collectors.add(record["node"])
            self._consume_record({"event": "collected"})
            if record["prefix"] is not None:
                self._consume_record({"event": "unloadable", "prefix": record["prefix"], "diagnostic": reason})
        elif self.discovered_tests is None:
            # The first conftest.py or a plugin did not import, which the fix may explain.
            diagnostic = self._configuration_error or reason
            self._consume_record({"event": "unloadable", "prefix": "", "diagnostic": diagnostic})
            self._consume_record({"event": "discovered", "tests": []})
            self._consume_record({"event": "end"})
        elif not has_progressed:  # Another restart would end in the same way.
            sys.exit(reason)
