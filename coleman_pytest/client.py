"""Talks to `coleman pytest-session`, which coleman_core/ordering/pytest_session.py implements.

A separate process isolates the work from the tests' patches, warning filters and forks, and keeps its libraries out of
the tested environment.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sysconfig
import threading
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

PROTOCOL_VERSION = 1
TIMEOUT_SECONDS = 600
# They configure the tested environment's Python, and its coverage measurement.
_REMOVED_VARIABLE_PREFIXES = ("PYTHON", "COV_CORE_", "COVERAGE_PROCESS_")


class ColemanCommandError(Exception):
    pass


def find_executable() -> str:
    search_path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    if not (executable := os.environ.get("COLEMAN_EXECUTABLE") or shutil.which("coleman", path=search_path)):
        raise ColemanCommandError("there is no `coleman` on PATH. Install it, or set COLEMAN_EXECUTABLE.")
    return executable


class ColemanClient:
    """If pytest dies, the command sees its input end, and records the journals."""

    def __init__(self, settings: dict[str, Any], working_directory: Path, notes: list[str]) -> None:
        self._notes, self._lock = notes, threading.Lock()
        self._stderr = TemporaryFile()  # noqa: SIM115 (`close` closes it)
        self._process: subprocess.Popen[bytes] | None = None
        self._failure = ""
        try:
            self._process = subprocess.Popen(
                [find_executable(), "pytest-session"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._stderr,
                cwd=working_directory,
                env={
                    name: value for name, value in os.environ.items() if not name.startswith(_REMOVED_VARIABLE_PREFIXES)
                },
                start_new_session=True,  # so that a signal to pytest's process group does not end it
            )
        except (OSError, ColemanCommandError) as error:
            self._failure = str(error)
        self._send({"protocol": PROTOCOL_VERSION, **settings})

    def send_request(self, command: str, **arguments: Any) -> Any:
        if self._failure:
            raise ColemanCommandError(self._failure)
        if not self._lock.acquire(blocking=False):
            raise ColemanCommandError("an earlier request was interrupted.")
        lines: list[bytes] = []

        def exchange_lines() -> None:
            self._send({"command": command, **arguments})
            assert self._process and self._process.stdout
            lines.append(self._process.stdout.readline())
            self._lock.release()

        thread = threading.Thread(target=exchange_lines, daemon=True)  # A pipe has no portable timeout.
        thread.start()
        thread.join(TIMEOUT_SECONDS)
        if not lines or not lines[0].startswith(b"{"):
            self._failure = self._read_error() if lines else f"`coleman` did not answer in {TIMEOUT_SECONDS} s."
            raise ColemanCommandError(self._failure)
        assert self._process
        self._process.poll()  # It has forked, so this reaps it.
        response = json.loads(lines[0])
        self._notes += response["notes"]
        if "error" in response:
            raise ColemanCommandError(response["error"])
        return response["result"]

    def close(self) -> None:
        self._stderr.close()
        if self._process and self._process.stdin and self._process.stdout and not self._lock.locked():
            with suppress(OSError):
                self._process.stdin.close()
            self._process.stdout.close()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(5)

    def _send(self, message: dict[str, Any]) -> None:
        if self._process and self._process.stdin:
            with suppress(OSError):  # The command has ended, and the next response reports why.
                self._process.stdin.write(json.dumps(message).encode() + b"\n")
                self._process.stdin.flush()

    def _read_error(self) -> str:
        self._stderr.seek(0)
        message = self._stderr.read().decode(errors="replace").strip().rpartition("coleman: ")[2]
        return message[-1000:] or "`coleman` ended without an answer."
