"""Lists what a comparison reads from its trials, and loads one cell's suite at a time."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import groupby
from operator import attrgetter

from coleman_core.errors import ColemanError
from coleman_core.evidence.coverage.repository import list_covered_cells, read_coverage_manifest
from coleman_core.evidence.datasets import DATASET_MANIFEST, get_dataset_directory, read_dataset
from coleman_core.evidence.plans import read_plan
from coleman_core.evidence.repository import compute_identity
from coleman_core.fault_comparison.repository import CellInput
from coleman_core.fault_comparison.suites import Suite, build_suite
from coleman_core.store.workspace import Workspace


def list_cell_inputs(workspace: Workspace, trials: Iterable[str]) -> tuple[CellInput, ...]:
    """An incomplete dataset or coverage run is listed as None. Each cell's coverage is that of its first trial."""
    inputs, covered_cells = [], set[str]()
    for trial in sorted(set(trials)):
        plan, recorded_cells = read_plan(workspace, trial), set(list_covered_cells(workspace, trial))
        for cell in plan.cells:
            directory, dataset, coverage = get_dataset_directory(workspace, trial, cell), None, None
            if directory.exists() and (summary := DATASET_MANIFEST.read(directory).summary).complete:
                dataset = compute_identity(summary)
            if dataset and cell in recorded_cells - covered_cells:
                manifest = read_coverage_manifest(workspace, trial, cell)
                if manifest.status == "complete":
                    coverage = compute_identity(manifest)
                    covered_cells.add(cell)
            inputs.append(CellInput(trial=trial, cell=cell, dataset=dataset, coverage=coverage))
    if not inputs:
        raise ColemanError("Name at least one trial. `coleman faults show` lists them.")
    return tuple(sorted(inputs, key=attrgetter("cell", "trial")))


def refresh_cell_input(workspace: Workspace, cell_input: CellInput) -> CellInput:
    """Return the stored identities of the dataset and the coverage that `cell_input` lists."""
    trial, cell = cell_input.trial, cell_input.cell
    dataset = cell_input.dataset and compute_identity(
        DATASET_MANIFEST.read(get_dataset_directory(workspace, trial, cell)).summary
    )
    coverage = cell_input.coverage and compute_identity(read_coverage_manifest(workspace, trial, cell))
    return CellInput(trial=trial, cell=cell, dataset=dataset, coverage=coverage)


def iter_suites(workspace: Workspace, inputs: Sequence[CellInput]) -> Iterator[tuple[str, Suite | None]]:
    """Yield each cell with its suite, or with None if no trial collected both its roles."""
    get_plan = cache(partial(read_plan, workspace))
    for cell, cell_inputs in groupby(inputs, attrgetter("cell")):
        datasets = {each: read_dataset(workspace, get_plan(each.trial), cell) for each in cell_inputs if each.dataset}
        covered_dataset = next((dataset for each, dataset in datasets.items() if each.coverage), None)
        yield cell, build_suite(workspace, list(datasets.values()), covered_dataset) if datasets else None
