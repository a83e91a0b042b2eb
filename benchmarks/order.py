"""`coleman order` with and without its caches, and what the pytest plug-in adds to a run."""

import os
import shutil
import sys
from pathlib import Path

import polars as pl

from benchmarks.timing import COLEMAN_EXECUTABLE, SHARED_DIRECTORY, create_scratch_workspace, measure_command, print_row

TEST_COUNT, FILE_COUNT, BUILD_COUNT, REPEAT_COUNT = 10_000, 200, 100, 3
NODE_IDS = [f"tests/test_{test % FILE_COUNT}.py::test_{test}" for test in range(TEST_COUNT)]


def write_report(directory: Path, build: int) -> Path:
    cases = "".join(
        f'<testcase classname="tests.test_{test % FILE_COUNT}" name="test_{test}" '
        f'time="{(test * 7 + build) % 997 / 100}">'
        f"{'<failure/>' * ((test * 31 + build // 3) % 4999 == 0)}</testcase>"
        for test in range(TEST_COUNT)
    )
    (path := directory / f"{build}.xml").write_text(f"<testsuite>{cases}</testsuite>")
    return path


def benchmark_order(label: str, history: str, names: list[str], directory: Path) -> None:
    """A cold call has no checkpoint and no compiled code."""
    cold_runs, warm_runs = [], []
    for _ in range(REPEAT_COUNT):
        for path in (directory / "compiled", directory / "home/cache/orders"):
            shutil.rmtree(path, ignore_errors=True)
        for runs in (cold_runs, warm_runs):
            runs.append(measure_command(COLEMAN_EXECUTABLE, "order", history, stdin="\n".join(names)))
    assert cold_runs[0].stdout == warm_runs[0].stdout and sorted(cold_runs[0].stdout.splitlines()) == sorted(names)
    cold, warm = (min(run.seconds for run in runs) for runs in (cold_runs, warm_runs))
    print_row(f"`order`, {label}", f"{warm:.2f} s warm; {cold / warm:.2f}× that with empty caches", "at most 2×")


def benchmark_plugin(directory: Path) -> None:
    (directory / "tests").mkdir(parents=True)
    for file in range(FILE_COUNT):
        tests = "".join(f"def test_{test}(): pass\n" for test in range(file, TEST_COUNT, FILE_COUNT))
        (directory / "tests" / f"test_{file}.py").write_text(tests)
    pytest = (sys.executable, "-m", "pytest", "-q", f"--rootdir={directory}", "-c", os.devnull, directory)
    pytest += ("--disable-plugin-autoload", "-p", "coleman_pytest.plugin")
    measure_command(*pytest, "--coleman=shop")
    pairs = [(measure_command(*pytest), measure_command(*pytest, "--coleman=shop")) for _ in range(REPEAT_COUNT)]
    assert all("Ordered by shop" in run.stdout and "Recorded in shop" in run.stdout for _, run in pairs)
    plain, with_plugin = (min(run.seconds for run in runs) for runs in zip(*pairs, strict=True))
    print_row(
        f"pytest on {TEST_COUNT:,} empty tests, with the plug-in",
        f"{with_plugin / plain:.2f}× its {plain:.1f} s without",
        "at most 1.15×",
    )


def main() -> None:
    with create_scratch_workspace() as directory:
        os.environ["COLEMAN_COMPILED"] = str(directory / "compiled")
        reports = [write_report(directory, build) for build in range(1, BUILD_COUNT + 1)]
        measure_command(COLEMAN_EXECUTABLE, "history", "add", *reports, "--name", "shop")
        benchmark_order(f"{TEST_COUNT:,} node IDs and {BUILD_COUNT} builds", "shop", NODE_IDS, directory)
        for name in ("jade4j", "languagetool"):
            path = SHARED_DIRECTORY / "data/changes" / name
            options = ("--name", name, "--group-column=Group", "--changes", path / "changes.parquet")
            measure_command(COLEMAN_EXECUTABLE, "history", "add", path / "runs.parquet", *options)
            rows = pl.read_parquet(path / "runs.parquet")
            names = rows["Name"].unique().to_list()
            benchmark_order(
                f"{name}'s {len(names)} tests and {rows['BuildId'].n_unique():,} builds", name, names, directory
            )
        benchmark_plugin(directory / "project")


if __name__ == "__main__":
    main()
