"""Validates sources, captures, datasets and trials. It only reads, and needs no engine, toolchain or network.

A file that has not been produced yet is not a finding. A missing file that another one depends on is.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from coleman_core.evidence.captures import MARKER_FILE, RESULT_DIRECTORY, read_capture, read_marker
from coleman_core.evidence.index import TrialVerifier, list_index_paths, was_dataset_published
from coleman_core.evidence.inputs import list_inputs_paths, read_inputs
from coleman_core.evidence.plans import CellContext, has_plan, read_context, read_plan
from coleman_core.evidence.recipe import ROLES
from coleman_core.evidence.repository import MISPLACED, CaptureKey
from coleman_core.sources.cache import verify_cached_file
from coleman_core.store.findings import Finding, RuleViolationError, collect_findings
from coleman_core.store.identifiers import list_visible_names
from coleman_core.store.workspace import Workspace

Check = Callable[[], object]


def validate_sources(workspace: Workspace, cell: str) -> list[Finding]:
    """Validate every set of pins that the cell was acquired with, and their cached files."""
    digests: set[str] = set()

    def collect_digests(path: Path) -> None:
        digests.update(read_inputs(path).source_digests)

    findings = collect_findings(*(partial(collect_digests, path) for path in list_inputs_paths(workspace, cell)))
    return findings + collect_findings(*(partial(verify_cached_file, workspace, sha256) for sha256 in sorted(digests)))


def validate_capture(workspace: Workspace, trial: str, cell: str, role: str) -> list[Finding]:
    key = CaptureKey(trial, cell, role)
    return _run_checks(workspace, trial, lambda verifier: [partial(_check_capture, verifier, key)])


def validate_dataset(workspace: Workspace, trial: str, cell: str) -> list[Finding]:
    return _run_checks(workspace, trial, lambda verifier: [partial(_check_dataset, verifier, cell)])


def validate_trial(workspace: Workspace, trial: str) -> list[Finding]:
    return _run_checks(workspace, trial, _list_trial_checks)


def _run_checks(
    workspace: Workspace, trial: str, list_checks: Callable[[TrialVerifier], Iterable[Check]]
) -> list[Finding]:
    if not has_plan(workspace, trial):
        return []
    try:
        plan = read_plan(workspace, trial)
    except RuleViolationError as violation:
        return [violation.finding]
    return collect_findings(*list_checks(TrialVerifier(workspace, plan)))


def _list_trial_checks(verifier: TrialVerifier) -> Iterator[Check]:
    yield verifier.add_valid_datasets
    yield from (partial(_check_cell, verifier, cell) for cell in verifier.plan.cells)
    for name in set(list_visible_names(verifier.directory / "cells")) - set(verifier.plan.cells):
        yield partial(MISPLACED.require, False, verifier.directory / "cells" / name, "the plan has no such cell")
    yield from (
        partial(verifier.verify_index, path) for path in list_index_paths(verifier.workspace, verifier.plan.trial)
    )
    yield verifier.verify_completion


def _check_cell(verifier: TrialVerifier, cell: str) -> None:
    if verifier.has_dataset(cell):
        verifier.verify_cell(cell, with_dataset=True)
    else:
        verifier.verify_cell(cell, with_dataset=False)
        for role in ROLES:
            _check_capture(verifier, CaptureKey(verifier.plan.trial, cell, role))


def _check_dataset(verifier: TrialVerifier, cell: str) -> None:
    if cell in verifier.plan.cells:
        verifier.verify_cell(cell, with_dataset=was_dataset_published(verifier.workspace, verifier.plan.trial, cell))


def _check_capture(verifier: TrialVerifier, key: CaptureKey) -> None:
    workspace = verifier.workspace
    if key.cell not in verifier.plan.cells:
        return
    context = read_context(workspace, verifier.plan, key.cell)
    verifier.verify_sources(context)
    if isinstance(context, CellContext):
        directory = key.get_directory(workspace)
        if (directory / RESULT_DIRECTORY).exists() or was_dataset_published(workspace, key.trial, key.cell):
            read_capture(workspace, key, context)
        elif (directory / MARKER_FILE).exists():
            read_marker(workspace, key, context)
