"""Times every command on a small and a large input, relative to the time that Python takes to import Polars."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import polars as pl

from benchmarks.cells import write_c_cells
from benchmarks.timing import COLEMAN_EXECUTABLE, create_scratch_workspace, measure_command, print_row
from coleman_core.evidence.cells import PRESETS_DIRECTORY
from coleman_core.history.synthetic import generate_rows


class InputSize(NamedTuple):
    builds: int
    tests: int
    cells: int


SMALL, LARGE = InputSize(100, 50, 1), InputSize(2000, 1000, 50)


def measure_size_dependent_commands(directory: Path, size: InputSize) -> Iterator[tuple[str, float]]:
    def measure(name: str, *arguments: object, stdin: str = "") -> tuple[str, float]:
        return name, measure_command(COLEMAN_EXECUTABLE, *name.split(), *arguments, stdin=stdin).seconds

    rows = generate_rows(size.builds, size.tests, seed=11)
    rows.write_csv(csv_path := directory / "history.csv")
    yield measure("history generate", "--name", "generated", "--builds", size.builds, "--tests", size.tests)
    yield measure("history add", csv_path, "--name", "h")
    yield measure("history list")
    yield measure("history show", "h")
    yield measure("replay", "h")
    yield measure("score", csv_path)
    yield measure("order", "h", stdin="\n".join(rows["testName"].unique()))
    yield measure("compare", "h", "--seeds", 3)
    cells = write_c_cells(directory, size.cells, size.tests)
    yield measure("faults add", *cells)
    yield measure("faults list")
    yield measure("faults sources", *cells)
    yield measure("faults run", "--trial", "t1", "--sandbox", "process", "--parallel", os.cpu_count())
    yield measure("faults show", "t1")
    observations = pl.read_parquet(directory / "home/output/trials/t1/cells/*/dataset/observations.parquet")
    observations.select("cell", "test", "role", "outcome", "elapsed_ns").write_csv(directory / "observations.csv")
    yield measure("faults import", directory / "observations.csv", "--trial", "t2", "--project", "p")
    yield measure("validate")


def measure_fixed_cost_commands(directory: Path) -> Iterator[tuple[str, float]]:
    for name in ("--help", "config show", "policies", "doctor", "audit", "demo"):
        yield name, measure_command(COLEMAN_EXECUTABLE, *name.split()).seconds
    git = ["git", "-C", directory / "repository", "-c", "user.name=b", "-c", "user.email=b@example.org"]
    sample = PRESETS_DIRECTORY / "sample"
    shutil.copytree(sample / "tests", directory / "repository" / "tests")
    for role in ("buggy", "fixed"):
        shutil.copy(sample / role / "averages.py", directory / "repository")
        for command in (["init", "-q"], ["add", "."], ["commit", "-qm", role]):
            subprocess.run([*map(str, git), *command], check=True)
    yield "faults new", measure_command(COLEMAN_EXECUTABLE, "faults", "new", directory / "repository", "HEAD").seconds


def main() -> None:
    with create_scratch_workspace():  # Warm the compiled-code cache.
        measure_command(COLEMAN_EXECUTABLE, "demo")
    baseline_seconds = min(measure_command(sys.executable, "-c", "import polars").seconds for _ in range(3))
    print_row("Starting Python and importing Polars", f"{baseline_seconds:.2f} s")
    with create_scratch_workspace() as directory:
        for name, seconds in measure_fixed_cost_commands(directory):
            print_row(
                f"`{name}`",
                f"{seconds:.2f} s, {seconds / baseline_seconds:.1f}× that",
                "0.3 s" if name == "--help" else "",
            )
    with create_scratch_workspace() as directory:
        small_seconds = dict(measure_size_dependent_commands(directory, SMALL))
    with create_scratch_workspace() as directory:
        for name, seconds in measure_size_dependent_commands(directory, LARGE):
            print_row(
                f"`{name}`",
                f"small {small_seconds[name]:.2f} s, large {seconds:.2f} s ({seconds / small_seconds[name]:.1f}×)",
            )


if __name__ == "__main__":
    main()
