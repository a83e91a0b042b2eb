"""Seconds from pytest's start to its first failure, for faults injected into projects from PyPI. It needs a network.

Each tool first sees two passing runs. Every fault starts from that state, as an uncommitted edit, and is run once per
tool, in a rotating order. A fault that no test detects, that breaks the collection or that hangs is drawn again.

    python -m benchmarks.first_failure [PROJECT…]
"""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

from uv import find_uv_bin

from benchmarks.fault_injection import draw_faults
from benchmarks.python_pair import extract_sdist
from benchmarks.timing import COLEMAN_EXECUTABLE, create_scratch_workspace


class Subject(NamedTuple):
    version: str
    package_directory: str
    requirements: tuple[str, ...] = ()


SUBJECTS = {
    "marshmallow": Subject("4.1.0", "src/marshmallow", ("simplejson", "tzdata")),
    "more-itertools": Subject("10.8.0", "more_itertools"),
    "mistune": Subject("3.1.4", "src/mistune"),
}
PLUGINS = ("pytest-ranking", "pytest-testmon", str(Path(__file__).parents[1] / "coleman_pytest"))
TOOLS = {
    "written order": [],
    "pytest-ranking": ["-p", "pytest_ranking.plugin", "--rank", "--rank-weight=1-1-1"],
    "pytest-testmon": ["-p", "testmon.pytest_testmon", "--testmon"],
    "coleman": ["-p", "coleman_pytest.plugin", "--coleman=subject"],
}
FAULT_COUNT, SEED = int(os.environ.get("COLEMAN_FAULTS", "30")), int(os.environ.get("COLEMAN_SEED", "1"))
STOPWATCH_PLUGIN = """
import json, os, time
import pytest
position = 0
@pytest.hookimpl(wrapper=True)
def pytest_runtestloop():
    start = time.process_time()
    try:
        return (yield)
    finally:
        with open(os.environ["FIRST_FAILURE"] + ".loop", "w") as file:
            print(time.process_time() - start, file=file)
def pytest_runtest_logreport(report):
    global position
    position += report.when == "setup"
    if report.failed and not os.path.exists(os.environ["FIRST_FAILURE"]):
        with open(os.environ["FIRST_FAILURE"], "w") as file:
            json.dump([time.time(), position], file)
"""


class Detection(NamedTuple):
    seconds: float
    position: int


class Checkout:
    """A project in a Git repository, with an environment that has every tool."""

    def __init__(self, directory: Path, name: str) -> None:
        self.directory, self.root, subject = directory, directory / "project", SUBJECTS[name]
        extract_sdist(name, subject.version, self.root)
        uv, self._python = find_uv_bin(), directory / "venv/bin/python"
        subprocess.run([uv, "venv", "-q", "-p", sys.executable, directory / "venv"], check=True)
        requirements = ["--compile-bytecode", *PLUGINS, *subject.requirements, "-e", self.root]
        subprocess.run(
            [uv, "pip", "install", "-q", "--reinstall-package=pytest-coleman", "-p", self._python, *requirements],
            check=True,
        )
        (directory / "stopwatch.py").write_text(STOPWATCH_PLUGIN)
        identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
        for arguments in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Release"]):
            subprocess.run(["git", *arguments], cwd=self.root, check=True)

    def run_pytest(self, tool: str, *options: str, timeout: float = 600) -> tuple[float, Detection | None]:
        """Return the whole run's seconds too. Each tool's state is in `state`."""
        state, result_path = self.directory / "state", self.directory / "first-failure.json"
        state.mkdir(exist_ok=True)
        result_path.unlink(missing_ok=True)
        variables = {
            "COLEMAN_HOME": state / "home",
            "TESTMON_DATAFILE": state / "testmon",
            "FIRST_FAILURE": result_path,
        }
        variables |= {"COLEMAN_EXECUTABLE": COLEMAN_EXECUTABLE, "PYTHONPATH": self.directory}
        environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | {k: str(v) for k, v in variables.items()}
        command = [self._python, "-m", "pytest", "-q", "--tb=no", "-p", "stopwatch", f"-ocache_dir={state / tool}"]
        start = time.time()
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(
                [*command, *TOOLS[tool], *options], cwd=self.root, env=environment, capture_output=True, timeout=timeout
            )
        end = time.time()
        if not result_path.exists():
            return end - start, None
        failure_time, position = json.loads(result_path.read_text())
        return end - start, Detection(failure_time - start, position)


def measure_tracing(checkout: Checkout) -> float:
    """Return the processor time of the test loop in a first run, which traces every test, over that of plain pytest."""
    seconds: dict[str, list[float]] = {"written order": [], "coleman": []}
    for tool in [*seconds] * 3:
        shutil.rmtree(checkout.directory / "state", ignore_errors=True)
        checkout.run_pytest(tool)
        seconds[tool].append(float((checkout.directory / "first-failure.json.loop").read_text()))
    return min(seconds["coleman"]) / min(seconds["written order"])


def measure_project(directory: Path, name: str) -> None:
    checkout, state, baseline = Checkout(directory, name), directory / "state", directory / "baseline"
    for tool in [*TOOLS] * 2:
        assert not checkout.run_pytest(tool)[1], f"{name} fails without a fault, under {tool}"
    suite_seconds = checkout.run_pytest("written order")[0]
    start_seconds = checkout.run_pytest("written order", "--collect-only")[0]
    state.rename(baseline)
    print(f"| {name}: tracing every test takes {measure_tracing(checkout):.2f}× | | | | |")
    results: list[dict[str, tuple[float, Detection | None]]] = []
    for fault in draw_faults(checkout.root / SUBJECTS[name].package_directory, SEED):
        original, result = fault.path.read_bytes(), {}
        fault.path.write_bytes(fault.source)
        # Compile it now, so that the first tool does not. A timestamp's resolution could hide the edit.
        subprocess.run([sys.executable, "-m", "compileall", "-qf", fault.path], capture_output=True)
        shutil.rmtree(state, ignore_errors=True)
        shutil.copytree(baseline, state)
        written, *others = TOOLS
        for tool in [written, *others[len(results) % 3 :], *others[: len(results) % 3]]:
            result[tool] = checkout.run_pytest(tool, "-x", timeout=4 * suite_seconds + 5)
            if not result[written][1]:
                break
        fault.path.write_bytes(original)
        subprocess.run([sys.executable, "-m", "compileall", "-qf", fault.path], capture_output=True)
        if result[written][1]:
            results.append(result)
            print(fault.path.name, fault.line, *(result[tool][1] for tool in TOOLS), file=sys.stderr, flush=True)
        if len(results) == FAULT_COUNT:
            break
    print(f"| {name}: {len(results)} faults; suite {suite_seconds:.1f} s, collection {start_seconds:.2f} s | | | | |")
    for tool in TOOLS:
        runs = [result[tool] for result in results]
        # A tool that misses a fault is charged its whole run.
        seconds = [detection.seconds if detection else total for total, detection in runs]
        positions = [detection.position for _, detection in runs if detection]
        cells = (
            f"{fmean(seconds):.2f} s",
            f"{median(seconds):.2f} s",
            f"{fmean(positions):.0f}",
            len(runs) - len(positions),
        )
        print(f"| {tool} |", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    print("| | Mean | Median | Mean position | Missed |\n|---|---|---|---|---|")
    for name in sys.argv[1:] or SUBJECTS:
        with create_scratch_workspace() as directory:
            measure_project(directory, name)


if __name__ == "__main__":
    main()
