"""A cell's coverage under the test IDs of its dataset."""

import polars as pl

from coleman_core.errors import ColemanError
from coleman_core.evidence.alignment import match_test_ids
from coleman_core.evidence.coverage.records import LineBitmaps, list_line_numbers
from coleman_core.evidence.coverage.repository import list_covered_cells, load_coverage
from coleman_core.evidence.datasets import Dataset, align_captures, load_dataset
from coleman_core.evidence.plans import CellContext
from coleman_core.store.workspace import Workspace

_SCHEMA = pl.Schema({"test": pl.String(), "path": pl.String(), "lines": pl.List(pl.Int64)})


def load_lines_by_test(workspace: Workspace, dataset: Dataset) -> dict[str, LineBitmaps]:
    """The dataset's cell must have coverage in its trial."""
    assert isinstance(dataset.context, CellContext)
    coverage, buggy = load_coverage(workspace, dataset.summary.trial, dataset.summary.cell), dataset.captures[0].packet
    # The aligned packet ends with the tests that did not load.
    dataset_ids = dict(zip(buggy.verdicts, align_captures(dataset.context, dataset.captures)[0].verdicts, strict=False))
    return {
        dataset_ids[test]: coverage.lines_by_test[coverage_id]
        for test, coverage_id in match_test_ids(buggy, coverage.packet).items()
        if coverage_id in coverage.lines_by_test
    }


def query_coverage(workspace: Workspace, trial: str, cell: str) -> pl.DataFrame:
    """Return a row for each test and each file of the subject that it executed."""
    dataset = load_dataset(workspace, trial, cell)
    if cell not in list_covered_cells(workspace, trial):
        raise ColemanError(
            f"{cell} has no coverage in trial {trial}. Run `coleman faults run --trial {trial} --coverage`."
        )
    rows = [
        (test, path, list_line_numbers(bitmap))
        for test, bitmaps in load_lines_by_test(workspace, dataset).items()
        for path, bitmap in bitmaps.items()
    ]
    return pl.DataFrame(rows, _SCHEMA, orient="row").sort("test", "path")
