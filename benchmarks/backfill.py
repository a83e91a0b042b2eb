"""A new trial through the real daemon, from the request to the index's event, against `coleman faults run`."""

import statistics
import subprocess
import time
from collections.abc import Sequence

from benchmarks.cells import write_c_cells
from benchmarks.timing import COLEMAN_EXECUTABLE, create_scratch_workspace, measure_command, print_row
from tests.assets.ui_client import start_ui, wait_until


def measure_backfills(description: str, cells: Sequence[object], repeat_count: int, goal: str) -> None:
    measure_command(COLEMAN_EXECUTABLE, "config", "set", "sandbox", "process")
    measure_command(COLEMAN_EXECUTABLE, "faults", "add", *cells)
    command = [COLEMAN_EXECUTABLE, "faults", "run", "--trial"]
    command_seconds = statistics.median(measure_command(*command, f"c{n}").seconds for n in range(repeat_count))
    timings = []
    with start_ui(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as ui:
        wait_until(lambda: len(ui.get_metadata("matrix_index")) == repeat_count, "the sensor")
        for trial in (f"b{number}" for number in range(repeat_count)):
            start = time.perf_counter()
            backfill_id = ui.launch_trial_backfill(trial)
            wait_until(lambda trial=trial: trial in ui.get_metadata("matrix_index"), trial, interval_seconds=0.25)
            timings.append(time.perf_counter() - start)
            assert ui.wait_for_backfill(backfill_id) == "COMPLETED_SUCCESS"
    seconds = statistics.median(timings)
    print_row(
        description, f"{seconds:.1f} s, {seconds / command_seconds:.1f}× the command's {command_seconds:.1f} s", goal
    )


def main() -> None:
    with create_scratch_workspace():
        measure_backfills("A backfill of `sample`, the median of three", ["sample"], 3, "6×")
    with create_scratch_workspace() as directory:
        measure_backfills("A backfill of 50 C cells", write_c_cells(directory, 50, 6), 1, "2×")


if __name__ == "__main__":
    main()
