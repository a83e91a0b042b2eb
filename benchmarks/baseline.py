"""CPU time as a ratio to that of an earlier commit, which runs in the same environment."""

import os
import resource
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.timing import print_row

BASELINE_COMMIT = "188002c"
REPOSITORY = Path(__file__).resolve().parents[1]


def extract_baseline(directory: Path) -> Path:
    (baseline := directory / "baseline").mkdir()
    archive = subprocess.check_output(["git", "archive", BASELINE_COMMIT], cwd=REPOSITORY)
    subprocess.run(["tar", "-x"], input=archive, cwd=baseline, check=True)
    return baseline


def measure_cpu_seconds(source_directory: Path, home: Path, *arguments: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "coleman_cli", *map(str, arguments)]
    environment = os.environ | {"COLEMAN_HOME": str(home)}
    subprocess.run(command, cwd=source_directory, env=environment, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def print_ratio(
    label: str, baseline: Path, measure: Callable[[Path], float], goal: str, repetition_count: int = 3
) -> None:
    pairs = [(measure(REPOSITORY), measure(baseline)) for _ in range(repetition_count)]
    current_seconds, baseline_seconds = map(statistics.median, zip(*pairs, strict=True))
    measured = f"{current_seconds / baseline_seconds:.2f} ({current_seconds:.1f} s over {baseline_seconds:.1f} s)"
    print_row(f"{label}, over {BASELINE_COMMIT}", measured, goal)
