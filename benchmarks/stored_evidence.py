"""The CPU time of `faults import` and of `validate`, over that of an earlier commit in the same run.

Needs gcc and the Git history. The earlier commit writes the store that both validate. It collects one trial, and the
other trials are copies of that trial's captures.
"""

import os
import random
import shutil
from pathlib import Path

from benchmarks.baseline import extract_baseline, measure_cpu_seconds, print_ratio
from benchmarks.cells import write_c_cells
from benchmarks.timing import create_scratch_workspace
from coleman_core.evidence.captures import CAPTURE_MANIFEST, MARKER_FILE, RESULT_DIRECTORY, StartMarker
from coleman_core.evidence.plans import PLAN_MANIFEST
from coleman_core.evidence.repository import compute_identity
from coleman_core.store.documents import encode_document, read_document

ROW_COUNT, CELL_COUNT, TRIAL_COUNT, TEST_COUNT = 100_000, 200, 20, 6


def write_observations(path: Path) -> None:
    generator = random.Random(0)
    rows = (
        f"org.example.Class{index // 20}Test::test{index},{role},"
        f"{'fail' if role == 'buggy' and index % 997 == 0 else 'pass'},{generator.randrange(10**9)}\n"
        for index in range(ROW_COUNT // 2)
        for role in ("buggy", "fixed")
    )
    path.write_text("test,role,outcome,elapsed_ns\n" + "".join(rows))


def copy_captures(source: Path, target: Path) -> None:
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("dataset", "index", "complete.json"))
    plan = PLAN_MANIFEST.read(target).model_copy(update={"trial": target.name})
    (target / PLAN_MANIFEST.name).write_bytes(encode_document(plan))
    for path in target.glob(f"cells/*/*/{MARKER_FILE}"):
        marker = read_document(path, StartMarker).model_copy(update={"trial": target.name})
        path.write_bytes(encode_document(marker))
        result = path.with_name(RESULT_DIRECTORY)
        capture = CAPTURE_MANIFEST.read(result).model_copy(update={"marker": compute_identity(marker)})
        (result / CAPTURE_MANIFEST.name).write_bytes(encode_document(capture))


def build_store(baseline: Path, directory: Path) -> Path:
    home, recipes = directory / "store", write_c_cells(directory, CELL_COUNT, TEST_COUNT)
    run = ["faults", "run", "--sandbox", "process", "--parallel", os.cpu_count(), "--trial"]
    measure_cpu_seconds(baseline, home, *run, "t0", *recipes)
    for number in range(1, TRIAL_COUNT):
        copy_captures(home / "output/trials/t0", home / f"output/trials/t{number}")
        measure_cpu_seconds(baseline, home, *run, f"t{number}")
    return home


def main() -> None:
    with create_scratch_workspace() as directory:
        baseline = extract_baseline(directory)
        write_observations(report := directory / "observations.csv")

        def measure_import(source_directory: Path) -> float:
            shutil.rmtree(home := directory / "imported", ignore_errors=True)
            return measure_cpu_seconds(source_directory, home, "faults", "import", report, "--trial=t", "--cell=c")

        print_ratio(f"`faults import` of {ROW_COUNT:,} rows", baseline, measure_import, "at most 0.2")
        store = build_store(baseline, directory)
        label = f"`validate` of {CELL_COUNT} cells × {TRIAL_COUNT} trials"
        print_ratio(label, baseline, lambda source: measure_cpu_seconds(source, store, "validate"), "at most 0.4")


if __name__ == "__main__":
    main()
