"""matrix_index → test_coverage → fault_report."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import dagster as dg
import polars as pl

from coleman_assets.assets.evidence import MATRIX_INDEX
from coleman_assets.checks import build_validation_check
from coleman_assets.deployment.report_route import get_report_url
from coleman_assets.launchpad import build_config_schema, resolve_launchpad_path
from coleman_assets.metadata import Metadata, build_table_metadata
from coleman_assets.partitions import TRIALS
from coleman_assets.sandbox_pool import acquire_sandbox_slot
from coleman_assets.stored_asset import Step, StoredAsset, StoredResult
from coleman_assets.sync.fingerprints import cache_by_file
from coleman_core.errors import ColemanError
from coleman_core.evidence.coverage import repository as coverage
from coleman_core.evidence.coverage.recorder import record_coverage
from coleman_core.evidence.repository import compute_identity, list_trial_ids
from coleman_core.fault_comparison.engine import compare_techniques
from coleman_core.fault_comparison.options import FaultComparisonOptions
from coleman_core.fault_comparison.repository import (
    MANIFEST_FILE,
    ROOT_DIRECTORY,
    FaultComparison,
    open_fault_comparison,
    read_fault_comparison,
)
from coleman_core.fault_comparison.techniques import TECHNIQUES
from coleman_core.fault_comparison.validation import validate_fault_comparison
from coleman_core.store.digests import digest_json
from coleman_core.store.findings import Finding, RuleViolationError
from coleman_core.store.identifiers import list_identifiers
from coleman_core.store.workspace import Workspace

_GROUP = "fault_comparison"

_read_comparison = cache_by_file(read_fault_comparison, MANIFEST_FILE.name)


def _list_coverage_results(workspace: Workspace, trial: str) -> list[StoredResult]:
    cells, directory = coverage.list_covered_cells(workspace, trial), coverage.get_coverage_directory(workspace, trial)
    manifests = [coverage.read_coverage_manifest(workspace, trial, cell) for cell in cells]

    def build_metadata() -> Metadata:
        statuses = pl.DataFrame({"cell": cells, "status": [manifest.status for manifest in manifests]})
        return {"cells": len(cells), "path": directory, **build_table_metadata("runs", statuses)}

    return [StoredResult(digest_json([*map(compute_identity, manifests)]), directory, build_metadata)] if cells else []


def _prepare_coverage_step(step: Step) -> Callable[[str], StoredResult]:
    def record_partition(trial: str) -> StoredResult:
        acquire_slot = partial(acquire_sandbox_slot, step.instance)
        record_coverage(step.workspace, trial, acquire_slot=acquire_slot, cancelled=step.cancelled)
        if not (results := _list_coverage_results(step.workspace, trial)):
            raise ColemanError(f"Trial {trial} has no pytest or JUnit cell. Materialize fault_report alone.")
        return results[-1]

    return record_partition


def _list_report_directories(workspace: Workspace) -> list[Path]:
    root = workspace.output / ROOT_DIRECTORY
    return [root / name for name in list_identifiers(root)]


def _list_report_partitions(workspace: Workspace, entry_name: str) -> list[str]:
    try:
        return _read_comparison(workspace.output / ROOT_DIRECTORY / entry_name).manifest.subject.trials
    except RuleViolationError:  # It could be a report on any trial.
        return list_trial_ids(workspace)


def _build_report_result(comparison: FaultComparison) -> StoredResult:
    def build_metadata() -> Metadata:
        techniques = open_fault_comparison(comparison.directory).tables["techniques"]
        return {
            "report": dg.MetadataValue.url(get_report_url(comparison.report)),
            "answer": dg.MetadataValue.text(comparison.lead),
            "trials": ", ".join(comparison.manifest.subject.trials),
            "path": comparison.report,
            **build_table_metadata("scores", techniques.select("technique", "sees_fix", "apfd", "apfdc")),
        }

    return StoredResult(comparison.identity, comparison.directory, build_metadata)


def _list_report_results(workspace: Workspace, trial: str) -> list[StoredResult]:
    results = []
    for directory in sorted(_list_report_directories(workspace), key=lambda directory: directory.stat().st_mtime):
        with suppress(RuleViolationError):  # The check reports it.
            if trial in (comparison := _read_comparison(directory)).manifest.subject.trials:
                results.append(_build_report_result(comparison))
    return results


def _validate_reports(workspace: Workspace, trial: str) -> list[Finding]:
    return [
        finding
        for directory in _list_report_directories(workspace)
        if trial in _list_report_partitions(workspace, directory.name)
        for finding in validate_fault_comparison(workspace, directory)
    ]


def _prepare_report_step(step: Step) -> Callable[[str], StoredResult]:
    options = FaultComparisonOptions.parse(**{name: step.config[name] for name in FaultComparisonOptions.model_fields})
    techniques = [name if name in TECHNIQUES else resolve_launchpad_path(step, name) for name in options.techniques]
    options = options.model_copy(update={"techniques": tuple(map(str, techniques))})
    other_trials = step.config["other_trials"]
    return lambda trial: _build_report_result(compare_techniques(step.workspace, [trial, *other_trials], options))


TEST_COVERAGE = StoredAsset(
    dg.AssetSpec(
        "test_coverage",
        description="The lines that each test executes on the buggy revision, from a run of its own.",
        deps=[MATRIX_INDEX.key],
        group_name=_GROUP,
        partitions_def=TRIALS,
    ),
    directory="coverage",
    list_results=_list_coverage_results,
    prepare_step=_prepare_coverage_step,
    checks=[
        build_validation_check(
            "coverage_runs",
            "Each coverage run is unchanged, belongs to this trial, and gives the recorded status.",
            coverage.validate_coverage,
        )
    ],
    uses_sandbox=True,
)

FAULT_REPORT = StoredAsset(
    dg.AssetSpec(
        "fault_report",
        description="One HTML page that says which technique finds the trial's faults first, and how certain that is.",
        deps=[MATRIX_INDEX.key, TEST_COVERAGE.key],
        group_name=_GROUP,
        kinds={"html"},
        partitions_def=TRIALS,
    ),
    directory=ROOT_DIRECTORY,
    list_results=_list_report_results,
    list_partitions=_list_report_partitions,
    prepare_step=_prepare_report_step,
    checks=[
        build_validation_check(
            "fault_reports",
            "Every report on the trial is unchanged, and follows from its datasets and coverage.",
            _validate_reports,
            is_implied_by_entry=False,
        )
    ],
    config_schema={
        "other_trials": dg.Field([str], default_value=[], description="To compare over, besides the partition's."),
        **build_config_schema(FaultComparisonOptions),
    },
)
