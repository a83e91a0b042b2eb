"""Helpers for every benchmark: a scratch workspace, command timing, and table output."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

SHARED_DIRECTORY = Path(__file__).resolve().parents[2] / "shared"
COLEMAN_EXECUTABLE = str(Path(sys.executable).with_name("coleman"))


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_mib: float
    stdout: str
    cpu_seconds: float


@contextmanager
def create_scratch_workspace() -> Iterator[Path]:
    """Yield a temporary directory, with COLEMAN_HOME pointing at an empty workspace inside it."""
    with tempfile.TemporaryDirectory(prefix="coleman-benchmark-") as directory:
        os.environ["COLEMAN_HOME"] = f"{directory}/home"
        yield Path(directory)


def measure_command(*command: object, stdin: str = "") -> Measurement:
    """Measure the wall time and peak memory of a process, which must succeed."""
    with tempfile.TemporaryFile("w+") as stdin_file, tempfile.TemporaryFile("w+") as stdout_file:
        stdin_file.write(stdin)
        stdin_file.seek(0)
        start = time.perf_counter()
        process = subprocess.Popen([*map(str, command)], stdin=stdin_file, stdout=stdout_file)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        stdout_file.seek(0)
        return Measurement(
            seconds,
            usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
            stdout_file.read(),
            usage.ru_utime + usage.ru_stime,
        )


def print_row(label: str, measured: str, goal: str = "") -> None:
    """Print one row of a Markdown table."""
    print(f"| {label} | {measured} | {goal} |", flush=True)
