"""Cells' pinned sources, trials and coverage, as kinds of stored artifact."""

from collections.abc import Iterator
from pathlib import Path

from coleman_core.evidence.captures import CONTRADICTION, UNSUPPORTED_STATUS, WRONG_START
from coleman_core.evidence.coverage import repository as coverage
from coleman_core.evidence.datasets import WRONG_SUMMARY, WRONG_TABLE_RULES
from coleman_core.evidence.imported_rows import CONFLICTING_ROWS
from coleman_core.evidence.index import NOT_COMPLETE, WRONG_INDEX
from coleman_core.evidence.inputs import list_inputs_paths, read_inputs
from coleman_core.evidence.plans import PLAN_MANIFEST, UNPLANNED, WRONG_PIN, read_context, read_plan
from coleman_core.evidence.repository import MISPLACED, get_trial_directory
from coleman_core.evidence.validation import validate_sources, validate_trial
from coleman_core.sources.cache import get_cache_path
from coleman_core.store.artifacts import ArtifactKind
from coleman_core.store.workspace import Workspace


def _list_cell_references(workspace: Workspace, cell: str) -> Iterator[Path]:
    for path in list_inputs_paths(workspace, cell):
        yield from (get_cache_path(workspace, digest) for digest in read_inputs(path).source_digests)


def _list_trial_references(workspace: Workspace, trial: str) -> Iterator[Path]:
    plan = read_plan(workspace, trial)
    for cell in plan.cells:
        yield from (get_cache_path(workspace, digest) for digest in read_context(workspace, plan, cell).source_digests)


def _list_coverage_references(workspace: Workspace, trial: str) -> Iterator[Path]:
    yield get_trial_directory(workspace, trial) / PLAN_MANIFEST.name
    for cell in coverage.list_covered_cells(workspace, trial):
        digests = coverage.read_coverage_manifest(workspace, trial, cell).source_digests
        yield from (get_cache_path(workspace, digest) for digest in digests)


COVERAGE = ArtifactKind(
    validate=coverage.validate_coverage,
    rules=(coverage.INVALID_COVERAGE, coverage.MISPLACED_COVERAGE),
    list_references=_list_coverage_references,
)
CELL_SOURCES = ArtifactKind(validate=validate_sources, rules=(MISPLACED,), list_references=_list_cell_references)
TRIALS = ArtifactKind(
    validate=validate_trial,
    rules=(
        CONFLICTING_ROWS,
        CONTRADICTION,
        MISPLACED,
        NOT_COMPLETE,
        UNPLANNED,
        UNSUPPORTED_STATUS,
        WRONG_INDEX,
        WRONG_PIN,
        WRONG_START,
        WRONG_SUMMARY,
        *WRONG_TABLE_RULES.values(),
    ),
    list_references=_list_trial_references,
)
