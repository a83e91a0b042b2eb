"""Replays against the plain-Python oracle's UCB, timed in the same run."""

import json
import os
import shutil
import sys
import time

from benchmarks.timing import (
    COLEMAN_EXECUTABLE,
    SHARED_DIRECTORY,
    Measurement,
    create_scratch_workspace,
    measure_command,
    print_row,
)
from coleman_core.history.repository import open_history
from coleman_core.replay.grid import expand_grid
from coleman_core.replay.options import ReplayOptions
from coleman_core.simulation.build_arrays import read_build_arrays
from coleman_core.simulation.runner import Runner
from coleman_core.store.workspace import Workspace

PAPER_OPTIONS = ReplayOptions(
    policies=("random", "greedy", "epsilon-greedy", "ucb", "frrmab"),
    rewards=("rnfail", "timerank"),
    budgets=(0.1, 0.5, 0.8),
    seeds=30,
)
PAPER_FLAGS = (
    *("--policy", ",".join(PAPER_OPTIONS.policies), "--reward", ",".join(PAPER_OPTIONS.rewards)),
    *("--budget", ",".join(map(str, PAPER_OPTIONS.budgets)), "--seeds", PAPER_OPTIONS.seeds),
)
API_SCRIPT = f"import sys, coleman_core.api; coleman_core.api.Coleman().replay(sys.argv[1], **{dict(PAPER_OPTIONS)!r})"
# The asset's default is the paper's grid. This prints the time of the run, without Dagster's start.
DAGSTER_SCRIPT = """
import sys, time, dagster
from coleman_assets.asset_factory import build_asset_definition
from coleman_assets.assets.replay import GRID_RESULTS
from coleman_assets.resources import Store
instance = dagster.DagsterInstance.ephemeral()
instance.add_dynamic_partitions("history", sys.argv[1:])
quiet = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}
grid_results = build_asset_definition(GRID_RESULTS)
start = time.perf_counter()
dagster.materialize([grid_results], quiet, instance, {"store": Store()}, sys.argv[1])
print(time.perf_counter() - start)
"""


def main() -> None:
    with create_scratch_workspace() as directory:
        os.environ["COLEMAN_COMPILED"] = str(directory / "compiled")
        jade4j = SHARED_DIRECTORY / "data/rtptorrent/neuland@jade4j/neuland@jade4j.csv"
        measure_command(COLEMAN_EXECUTABLE, "history", "add", jade4j, "--name", "jade4j")
        first = measure_cold_replay(COLEMAN_EXECUTABLE, "replay", "jade4j", *PAPER_FLAGS, repeat_count=1)
        print_row("First-ever replay: the paper's grid on jade4j, compiling", f"{first.seconds:.1f} s", "under 20 s")
        print_row(
            "Default two runs on jade4j",
            f"{measure_cold_replay(COLEMAN_EXECUTABLE, 'replay', 'jade4j').seconds:.2f} s",
            "under 1.5 s",
        )
        benchmark_paper_grid("retrofit", 25)
        benchmark_paper_grid("druid", 40)
        benchmark_scaling()


def measure_cold_replay(*command: object, repeat_count: int = 3) -> Measurement:
    """Return the median of several timings, each with no stored results."""
    timings = []
    for _ in range(repeat_count):
        shutil.rmtree(Workspace.open().output / "replays", ignore_errors=True)
        timings.append(measure_command(*command))
    return sorted(timings, key=lambda timing: timing.seconds)[repeat_count // 2]


def benchmark_paper_grid(name: str, goal: int) -> None:
    source = SHARED_DIRECTORY / "data" / "coleman" / f"{name}.parquet"
    rows = json.loads(measure_command(COLEMAN_EXECUTABLE, "history", "add", source, "--name", name, "--json").stdout)[
        "replayable"
    ]
    oracle_run = measure_command(
        sys.executable, SHARED_DIRECTORY / "tools" / "oracle.py", source, "ucb", "rnfail", 0.5, 5
    )
    oracle = json.loads(oracle_run.stdout)["rows_per_second"]
    loop = measure_loop_throughput(name)
    print_row(f"UCB loop on {name}, one thread", f"{loop / 1e6:.0f}M rows/s, {loop / oracle:.0f}× the oracle", "20×")
    grid = measure_cold_replay(COLEMAN_EXECUTABLE, "replay", name, *PAPER_FLAGS)
    ratio = len(expand_grid(PAPER_OPTIONS)) * PAPER_OPTIONS.seeds * rows / grid.seconds / oracle
    measured = f"{grid.seconds:.2f} s, {ratio:.0f}× the oracle, {grid.peak_mib:.0f} MiB"
    print_row(f"900 runs on {name}, whole process", measured, f"{goal}×, under 1 GiB")
    cached_run = measure_command(COLEMAN_EXECUTABLE, "replay", name, *PAPER_FLAGS)
    print_row(f"The same on {name}, already stored", f"{cached_run.seconds:.2f} s")
    api = measure_cold_replay(sys.executable, "-c", API_SCRIPT, name)
    print_row(f"900 runs on {name}, from Python", f"{api.seconds / grid.seconds:.2f} of the command's time", "1.2")
    asset = measure_cold_replay(sys.executable, "-c", DAGSTER_SCRIPT, name)
    measured = f"{float(asset.stdout) / grid.seconds:.2f} of the command's time; {asset.seconds:.1f} s with the start"
    print_row(f"900 runs on {name}, as a Dagster asset", measured, "1.2")


def measure_loop_throughput(name: str) -> float:
    arrays = read_build_arrays(open_history(Workspace.open(), name).scan_native())
    runner, seeds = Runner(expand_grid(ReplayOptions(policies=["ucb"]))[0], arrays), PAPER_OPTIONS.seed_range
    start = time.perf_counter()
    for seed in seeds:
        runner.run_seed(seed)
    return len(seeds) * len(arrays.tests) / (time.perf_counter() - start)


def benchmark_scaling() -> None:
    """Each history is large enough for the replay, not the start of the process, to set the time."""
    seconds = {}
    for builds, tests in ((200, 1000), (2000, 1000), (200, 10_000)):
        name = f"generated-{builds}x{tests}"
        measure_command(COLEMAN_EXECUTABLE, "history", "generate", "--name", name, "--builds", builds, "--tests", tests)
        seconds[builds, tests] = measure_cold_replay(
            COLEMAN_EXECUTABLE, "replay", name, *PAPER_FLAGS, repeat_count=1
        ).seconds
    base = seconds[200, 1000]
    print_row(
        "900 runs, ten times the builds (2,000 of 1,000 tests)", f"{seconds[2000, 1000] / base:.1f}× the time", "14×"
    )
    print_row(
        "900 runs, ten times the tests (200 builds of 10,000)", f"{seconds[200, 10_000] / base:.1f}× the time", "13×"
    )


if __name__ == "__main__":
    main()
