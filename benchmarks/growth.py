"""What a CI adds to the disk by appending a build of 2,000 tests and running a default `coleman compare`."""

from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import COLEMAN_EXECUTABLE, create_scratch_workspace, measure_command, print_row

TEST_COUNT, INITIAL_BUILD_COUNT, STEP_COUNT = 2_000, 40, 3


def append_builds(directory: Path, builds: range) -> None:
    rng, row_count = np.random.default_rng(builds.start), len(builds) * TEST_COUNT
    columns = {
        "BuildId": np.repeat(builds, TEST_COUNT),
        "Name": [f"package.Class{index // 10}::test{index}" for index in range(TEST_COUNT)] * len(builds),
        "Duration": rng.lognormal(-2, 1, row_count).round(3),
        "Verdict": (rng.random(row_count) < 0.001).astype(int),
    }
    pl.DataFrame(columns).write_csv(path := directory / "builds.csv")
    measure_command(COLEMAN_EXECUTABLE, "history", "add", path, "--name", "ci")


def measure_disk_use(directory: Path) -> tuple[int, int]:
    """Return the bytes and the number of files. Each hard link counts, as it does in an archive."""
    sizes = [path.stat().st_size for path in directory.rglob("*") if path.is_file()]
    return sum(sizes), len(sizes)


def main() -> None:
    with create_scratch_workspace() as directory:
        append_builds(directory, range(1, INITIAL_BUILD_COUNT + 1))
        measure_command(COLEMAN_EXECUTABLE, "compare", "ci")
        first_validation = measure_command(COLEMAN_EXECUTABLE, "validate")
        initial_bytes, initial_count = measure_disk_use(directory / "home")
        for build in range(INITIAL_BUILD_COUNT + 1, INITIAL_BUILD_COUNT + STEP_COUNT + 1):
            append_builds(directory, range(build, build + 1))
            measure_command(COLEMAN_EXECUTABLE, "compare", "ci")
        final_bytes, final_count = measure_disk_use(directory / "home")
        megabytes, file_count = (final_bytes - initial_bytes) / 1e6, final_count - initial_count
        print_row("The first comparison", f"{initial_bytes / 1e6:.0f} MB")
        step = f"{megabytes / STEP_COUNT:.1f} MB, {file_count / STEP_COUNT:.0f} files"
        print_row("An append and a comparison keep", step, "at most 3 MB")
        ratio = measure_command(COLEMAN_EXECUTABLE, "validate").seconds / first_validation.seconds
        print_row(f"Validate after {STEP_COUNT} such steps", f"{ratio:.1f} times the first")


if __name__ == "__main__":
    main()
