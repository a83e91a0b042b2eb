"""native_parquet → comparison_report."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import dagster as dg

from coleman_assets.assets.history import GROUP, NATIVE_PARQUET
from coleman_assets.assets.staleness import build_refresh_condition, build_staleness_check
from coleman_assets.checks import build_validation_check
from coleman_assets.deployment.report_route import get_report_url
from coleman_assets.launchpad import build_config_schema, parse_step_options
from coleman_assets.metadata import Metadata, build_table_metadata
from coleman_assets.partitions import HISTORIES
from coleman_assets.stored_asset import Step, StoredAsset, StoredResult
from coleman_assets.sync.fingerprints import cache_by_file, compute_fingerprint
from coleman_core.artifact_kinds import StoreEntry
from coleman_core.comparison.engine import compare_policies
from coleman_core.comparison.options import ComparisonOptions
from coleman_core.comparison.repository import (
    MANIFEST_FILE,
    Comparison,
    ComparisonInput,
    list_comparison_directories,
    open_comparison,
    read_comparison,
)
from coleman_core.comparison.validation import validate_comparison
from coleman_core.history.repository import list_history_names
from coleman_core.store.findings import Finding, RuleViolationError
from coleman_core.store.workspace import Workspace

_SCORE_COLUMNS = ("history", "policy", "budget", "napfd", "apfdc")

_read_comparison = cache_by_file(read_comparison, MANIFEST_FILE.name)
# Otherwise each new report would recompute all the earlier ones on its history.
_findings_by_directory: dict[Path, tuple[str, list[Finding]]] = {}


def list_comparisons(workspace: Workspace, name: str) -> list[Comparison]:
    """List the readable reports on the history `name`."""
    comparisons = []
    for directory in list_comparison_directories(workspace):
        with suppress(RuleViolationError):  # The check reports it.
            comparisons.append(_read_comparison(directory))
    return [comparison for comparison in comparisons if name in comparison.histories]


def _get_latest_inputs(comparison: Comparison) -> dict[str, ComparisonInput]:
    return {each.name: each for each in sorted(comparison.manifest.subject.inputs, key=lambda each: each.version)}


def _build_metadata(comparison: Comparison, name: str) -> Metadata:
    scores = open_comparison(comparison.directory).tables["scores"]
    return {
        "report": dg.MetadataValue.url(get_report_url(comparison.report)),
        "answer": dg.MetadataValue.text(comparison.lead),
        "time saved": dg.MetadataValue.text(comparison.saving),
        "histories": ", ".join(comparison.histories),
        "history version": _get_latest_inputs(comparison)[name].version,
        "path": comparison.report,
        **build_table_metadata("scores", scores.select(_SCORE_COLUMNS)),
    }


def _build_result(comparison: Comparison, name: str) -> StoredResult:
    input_version = _get_latest_inputs(comparison)[name].history
    return StoredResult(
        comparison.identity, comparison.directory, partial(_build_metadata, comparison, name), input_version
    )


def _list_results(workspace: Workspace, name: str) -> list[StoredResult]:
    comparisons = list_comparisons(workspace, name)
    comparisons.sort(key=lambda each: (_get_latest_inputs(each)[name].version, each.directory.stat().st_mtime))
    return [_build_result(comparison, name) for comparison in comparisons]


def _list_partitions(workspace: Workspace, entry_name: str) -> list[str]:
    try:
        return list(_get_latest_inputs(_read_comparison(workspace.output / "comparisons" / entry_name)))
    except RuleViolationError:  # It could be a report on any history.
        return list_history_names(workspace)


def _validate_reports(workspace: Workspace, name: str) -> list[Finding]:
    findings = []
    for directory in list_comparison_directories(workspace):
        if name in _list_partitions(workspace, directory.name):
            fingerprint = compute_fingerprint(workspace, StoreEntry("comparisons", directory.name))
            if _findings_by_directory.get(directory, ("",))[0] != fingerprint:
                _findings_by_directory[directory] = fingerprint, validate_comparison(workspace, directory)
            findings += _findings_by_directory[directory][1]
    return findings


def _prepare_step(step: Step) -> Callable[[str], StoredResult]:
    options = parse_step_options(step, ComparisonOptions)
    other_names = step.config["other_histories"]
    return lambda name: _build_result(compare_policies(step.workspace, [name, *other_names], options), name)


def _load_inputs(result: StoredResult) -> Mapping[str, str]:
    return {name: each.history for name, each in _get_latest_inputs(_read_comparison(result.path)).items()}


COMPARISON_REPORT = StoredAsset(
    dg.AssetSpec(
        "comparison_report",
        description="One HTML page that says which policy is better, and how certain that is. It runs its own replays.",
        deps=[NATIVE_PARQUET.key],
        group_name=GROUP,
        kinds={"html"},
        partitions_def=HISTORIES,
        automation_condition=build_refresh_condition("comparison_report"),
    ),
    directory="comparisons",
    list_results=_list_results,
    list_partitions=_list_partitions,
    prepare_step=_prepare_step,
    checks=[
        build_validation_check(
            "reports",
            "Every report on the history is unchanged, and follows from its replays.",
            _validate_reports,
            is_implied_by_entry=False,
        ),
        build_staleness_check(_load_inputs),
    ],
    tracked_input=NATIVE_PARQUET,
    config_schema={
        "other_histories": dg.Field([str], default_value=[], description="To compare across, besides the partition's."),
        **build_config_schema(ComparisonOptions),
    },
)
