"""Dagster over 200 cells and 20 trials, all really collected. An argument sets another number of trials."""

import os
import sys
import time

from benchmarks.cells import write_c_cells
from benchmarks.timing import COLEMAN_EXECUTABLE, create_scratch_workspace, measure_command, print_row

CELL_COUNT, DEFAULT_TRIAL_COUNT = 200, 20
LOAD_DEFINITIONS = """
import dagster
from coleman_assets.definitions import defs
defs.get_repository_def().load_all_definitions()
"""


def measure_sensor() -> tuple[float, float]:
    """Return the seconds that the sensor takes to show and check the whole store, and those of an idle tick."""
    import dagster as dg

    from coleman_assets.asset_table import create_store_sync
    from coleman_assets.deployment.instance import activate_instance
    from coleman_assets.sensor import sync_changed_entries
    from coleman_core.store.workspace import Workspace

    activate_instance(workspace := Workspace.open())
    with dg.DagsterInstance.get() as instance:
        first_start = time.perf_counter()
        while True:
            tick_start = time.perf_counter()
            if not sync_changed_entries(create_store_sync(workspace, instance)):
                return tick_start - first_start, time.perf_counter() - tick_start


def main() -> None:
    trial_count = int(sys.argv[1]) if sys.argv[1:] else DEFAULT_TRIAL_COUNT
    with create_scratch_workspace() as directory:
        measure_command(COLEMAN_EXECUTABLE, "faults", "add", *write_c_cells(directory, CELL_COUNT, 6))
        command = [COLEMAN_EXECUTABLE, "faults", "run", "--sandbox", "process", "--parallel", os.cpu_count(), "--trial"]
        seconds = [measure_command(*command, f"t{number}").seconds for number in range(1, trial_count + 1)]
        growth = f"{seconds[-1]:.1f} s, {seconds[-1] / seconds[1]:.2f}× trial 2"
        print_row(f"Trial {trial_count} of {CELL_COUNT} cells", growth, "1×")
        load_seconds = measure_command(sys.executable, "-c", LOAD_DEFINITIONS).seconds
        print_row("Loading the definitions", f"{load_seconds:.1f} s", "under 3 s")
        validate_seconds = measure_command(COLEMAN_EXECUTABLE, "validate").seconds
        print_row("`validate`", f"{validate_seconds:.1f} s")
        sync_seconds, idle_seconds = measure_sensor()
        measured = f"{sync_seconds:.0f} s, {sync_seconds / validate_seconds:.1f}× `validate`"
        print_row("The sensor, showing and checking it all in an empty Dagster", measured)
        print_row("A sensor tick with nothing new", f"{idle_seconds:.2f} s", "under 1 s")


if __name__ == "__main__":
    main()
