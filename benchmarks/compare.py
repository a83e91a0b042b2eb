"""`coleman compare`, timed end to end: with an empty store, with stored replays, and with a stored report."""

import shutil
from pathlib import Path

from benchmarks.timing import COLEMAN_EXECUTABLE, SHARED_DIRECTORY, create_scratch_workspace, measure_command, print_row

PUBLIC_HISTORY_PATHS = {
    "jade4j": "rtptorrent/neuland@jade4j/neuland@jade4j.csv",
    "retrofit": "coleman/retrofit.parquet",
    "druid": "coleman/druid.parquet",
    "iofrol": "retecs/iofrol.csv",
}


def measure_comparison(scratch_directory: Path, description: str, *names: str) -> None:
    cold_run = measure_command(COLEMAN_EXECUTABLE, "compare", *names)
    shutil.rmtree(scratch_directory / "home/output/comparisons")
    stored_replay_run = measure_command(COLEMAN_EXECUTABLE, "compare", *names)
    stored_report_run = measure_command(COLEMAN_EXECUTABLE, "compare", *names)
    print_row(
        f"Compare {description}, replaying what is missing", f"{cold_run.seconds:.1f} s, {cold_run.peak_mib:,.0f} MiB"
    )
    ratio = stored_replay_run.seconds / cold_run.seconds
    print_row(
        "The same, from stored results", f"{stored_replay_run.seconds:.1f} s ({ratio:.0%} of the first)", "under 10 s"
    )
    print_row("The same, with the report stored", f"{stored_report_run.seconds:.1f} s")


def main() -> None:
    with create_scratch_workspace() as scratch_directory:
        # Warm-up: policy compilation and matplotlib's font cache are one-time costs per machine.
        measure_command(COLEMAN_EXECUTABLE, "history", "generate", "--name", "warm", "--builds", 20)
        measure_command(COLEMAN_EXECUTABLE, "compare", "warm", "--seeds", 2)
        measure_command(COLEMAN_EXECUTABLE, "history", "generate", "--name", "small")
        measure_comparison(scratch_directory, "a generated history of 400 builds", "small")
        measure_command(COLEMAN_EXECUTABLE, "history", "generate", "--name", "long", "--builds", 10_000, "--tests", 40)
        measure_comparison(scratch_directory, "a generated history of 10,000 builds", "long")
        for name, relative_path in PUBLIC_HISTORY_PATHS.items():
            measure_command(
                COLEMAN_EXECUTABLE, "history", "add", SHARED_DIRECTORY / "data" / relative_path, "--name", name
            )
        measure_comparison(scratch_directory, "the four public histories", *PUBLIC_HISTORY_PATHS)


if __name__ == "__main__":
    main()
