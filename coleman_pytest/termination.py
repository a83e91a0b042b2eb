"""Delays SIGTERM until a failing run is recorded.

The command records the journals after any death, but a CI job's next step can start before it has. A test can observe
a handler, so none is installed until the run has failed.
"""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable
from types import FrameType

import pytest


class TerminationHandler:
    def __init__(self, record_run: Callable[[], None]) -> None:
        self._record_run, self._has_failed = record_run, False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and not self._has_failed:
            self._has_failed = True
            is_main_thread = threading.current_thread() is threading.main_thread()
            if is_main_thread and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
                signal.signal(signal.SIGTERM, self._handle_signal)
                if hasattr(os, "register_at_fork"):
                    os.register_at_fork(after_in_child=self.uninstall)

    def uninstall(self) -> None:
        if self._is_installed():
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _is_installed(self) -> bool:
        return signal.getsignal(signal.SIGTERM) == self._handle_signal

    def _handle_signal(self, signal_number: int, frame: FrameType | None) -> None:
        """A test's own handler may call this one as its predecessor, which it would not do with the default."""
        if self._is_installed():
            self.uninstall()
            self._record_run()
            os.kill(os.getpid(), signal_number)
