"""The CPU time of the paper's grid and of `coleman compare`, over that of the baseline commit."""

import shutil
from functools import partial
from pathlib import Path

from benchmarks.baseline import REPOSITORY, extract_baseline, measure_cpu_seconds, print_ratio
from benchmarks.compare import PUBLIC_HISTORY_PATHS
from benchmarks.replay import PAPER_FLAGS
from benchmarks.timing import SHARED_DIRECTORY, create_scratch_workspace


def main() -> None:
    with create_scratch_workspace() as directory:
        baseline = extract_baseline(directory)
        homes = {REPOSITORY: directory / "current-home", baseline: directory / "baseline-home"}

        def measure_without(kinds: tuple[str, ...], arguments: tuple[object, ...], source: Path) -> float:
            for kind in kinds:
                shutil.rmtree(homes[source] / "output" / kind, ignore_errors=True)
            return measure_cpu_seconds(source, homes[source], *arguments)

        for source, home in homes.items():
            for name, path in PUBLIC_HISTORY_PATHS.items():
                measure_cpu_seconds(source, home, "history", "add", SHARED_DIRECTORY / "data" / path, "--name", name)
            # Warm-up: compilation and matplotlib's font cache are one-time costs per machine.
            measure_cpu_seconds(source, home, "replay", "jade4j", *PAPER_FLAGS[:-1], 1)
            measure_cpu_seconds(source, home, "compare", "jade4j", "--seeds", 1)
        all_kinds, compare = ("replays", "comparisons"), ("compare", *PUBLIC_HISTORY_PATHS)
        for name, goal in (("retrofit", "at most 0.55"), ("druid", "at most 0.7")):
            measure_grid = partial(measure_without, all_kinds, ("replay", name, *PAPER_FLAGS))
            print_ratio(f"900 runs on {name}", baseline, measure_grid, goal)
        measure_fresh = partial(measure_without, all_kinds, compare)
        print_ratio("Compare the four public histories", baseline, measure_fresh, "at most 0.4", repetition_count=1)
        measure_stored = partial(measure_without, ("comparisons",), compare)
        print_ratio("The same, from stored results", baseline, measure_stored, "at most 0.4", repetition_count=1)


if __name__ == "__main__":
    main()
