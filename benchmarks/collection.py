"""A trial against the same harness runs made bare, and the cost of reopening and validating stored evidence.

Needs the registries, a JDK and gcc. With COLEMAN_TEST_IMAGE and an engine, it also times Docker.
"""

import os
import shutil
import sys
from pathlib import Path

from benchmarks.cells import write_c_cells
from benchmarks.timing import COLEMAN_EXECUTABLE, create_scratch_workspace, measure_command, print_row
from coleman_core.evidence.plans import CellContext, read_context, read_plan
from coleman_core.evidence.recipe import ROLES
from coleman_core.evidence.repository import CaptureKey
from coleman_core.evidence.runtimes import build_environment
from coleman_core.evidence.sandbox_inputs import write_sandbox_inputs
from coleman_core.store.workspace import Workspace

CELLS = ["cli-13-release", "codec-65-release", "jsonschema-575", "marshmallow-2891"]
DOCKER_RUN = ("docker", "run", "--rm", "-i", "--network=none", "-w/tmp")
CELL_COUNT, TRIAL_COUNT, TEST_COUNT = 30, 10, 100


def time_bare_runs(directory: Path, trial: str, image: str | None) -> float:
    """Time each role's runner alone, serially. Writing its inputs is not timed."""
    workspace, seconds = Workspace.open(), 0.0
    plan = read_plan(workspace, trial)
    for key in (CaptureKey(trial, cell, role) for cell in plan.cells for role in ROLES):
        context, run_directory = read_context(workspace, plan, key.cell), directory / "bare"
        assert isinstance(context, CellContext)
        (run_directory / "tmp").mkdir(parents=True)
        script = f"({write_sandbox_inputs(workspace, key, context, run_directory / 'inputs')}) 2>/dev/null"
        variables = [f"{name}={value}" for name, value in build_environment(context.recipe).items()]
        if image:
            start = [*DOCKER_RUN, f"-v{run_directory}/inputs:/inputs", image, "env"]
        else:
            start = ["env", "-C", f"{run_directory}/tmp", f"PATH={Path(sys.executable).parent}:{os.environ['PATH']}"]
        timing = measure_command(
            *start,
            *variables,
            "TMPDIR=/tmp" if image else f"TMPDIR={run_directory}/tmp",
            "sh",
            "-c",
            script,
            stdin="t\n",
        )
        assert '"end"' in timing.stdout
        seconds += timing.seconds
        shutil.rmtree(run_directory)
    return seconds


def benchmark_collection(directory: Path, image: str | None) -> None:
    sandbox = "Docker" if image else "process"
    options = ["--image", image] if image else ["--sandbox", "process", "--parallel", str(os.cpu_count())]
    run = [COLEMAN_EXECUTABLE, "faults", "run", *CELLS, *options, "--trial"]
    # The first trial on an image also probes its toolchains.
    measure_command(*run, sandbox)
    pairs = [
        (measure_command(*run, f"{sandbox}-{n}").seconds, time_bare_runs(directory, sandbox, image)) for n in range(5)
    ]
    ratios = sorted(collected / baseline for collected, baseline in pairs)
    measured = f"{ratios[2]:.2f}, the median of five from {ratios[0]:.2f} to {ratios[-1]:.2f}"
    print_row(f"Eight roles in parallel, {sandbox}, over the same runs bare and serial", measured, "at most 0.7")
    print_row(f"Reopening that {sandbox} trial", f"{measure_command(*run, sandbox).seconds:.2f} s", "under 1 s")


def benchmark_validation(directory: Path) -> None:
    files = write_c_cells(directory, CELL_COUNT, TEST_COUNT)
    options = ["--sandbox", "process", "--parallel", os.cpu_count()]
    trials = [
        measure_command(COLEMAN_EXECUTABLE, "faults", "run", *files, "--trial", f"t{n}", *options).seconds
        for n in range(TRIAL_COUNT)
    ]
    print_row(f"Trial {TRIAL_COUNT} of {CELL_COUNT} cells, over trial 2", f"{trials[-1] / trials[1]:.2f}", "about 1")
    seconds = measure_command(COLEMAN_EXECUTABLE, "validate").seconds
    print_row(f"Validating {CELL_COUNT * TRIAL_COUNT} datasets of {TEST_COUNT} tests", f"{seconds:.2f} s", "under 5 s")


def main() -> None:
    with create_scratch_workspace() as directory:
        measure_command(COLEMAN_EXECUTABLE, "faults", "sources", *CELLS, "--fetch")
        benchmark_collection(directory, None)
        if image := os.environ.get("COLEMAN_TEST_IMAGE"):
            benchmark_collection(directory, image)
    with create_scratch_workspace() as directory:
        benchmark_validation(directory)


if __name__ == "__main__":
    main()
