"""validator_audit: the audit of the validators behind every other check."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import dagster as dg
import polars as pl

from coleman_assets.checks import build_outcome
from coleman_assets.metadata import Metadata, build_schema_metadata, build_table_metadata
from coleman_assets.stored_asset import UNPARTITIONED, CheckOutcome, Step, StoreCheck, StoredAsset, StoredResult
from coleman_core.audit.stored import list_audit_directories, read_audit
from coleman_core.store.findings import RuleViolationError
from coleman_core.store.workspace import Workspace

_CASE_COLUMNS = {
    "case": (pl.String, "What was changed in the store."),
    "expects": (pl.String, "The finding that must reject it. Null for a control, which must be accepted."),
    "result": (pl.String, "`detected` or `preserved` if the validators did that."),
}


def _build_metadata(directory: Path) -> Metadata:
    audit = read_audit(directory).audit
    rows = [(case.name, case.expects, case.result) for case in audit.cases]
    cases = pl.DataFrame(rows, [*_CASE_COLUMNS], orient="row")
    failures_first = cases.sort(pl.col("result").is_in(["detected", "preserved"]), maintain_order=True)
    return {"ok": audit.ok, **audit.counts.model_dump(), "path": directory} | build_table_metadata(
        "cases", failures_first
    )


def _build_result(directory: Path) -> StoredResult:
    return StoredResult(directory.name, directory, partial(_build_metadata, directory))


def _list_results(workspace: Workspace, key: str) -> list[StoredResult]:
    return list(map(_build_result, sorted(list_audit_directories(workspace), key=lambda path: path.stat().st_mtime)))


def _prepare_step(step: Step) -> Callable[[str], StoredResult]:
    from coleman_core.audit.self_audit import audit_validators  # It imports scipy and matplotlib.

    return lambda key: _build_result(audit_validators(step.workspace).directory)


def _evaluate_audits(workspace: Workspace, key: str, result: StoredResult | None) -> CheckOutcome:
    directories = list_audit_directories(workspace)
    try:
        failed = next((directory for directory in directories if not read_audit(directory).audit.ok), None)
    except RuleViolationError as violation:
        return build_outcome([violation.finding])
    return CheckOutcome(
        not failed, f"`{failed}` holds a failed audit." if failed else None, {"audits": len(directories)}
    )


VALIDATOR_AUDIT = StoredAsset(
    dg.AssetSpec(
        "validator_audit",
        description="Builds a scratch store, then corrupts, mutates and harmlessly changes it, to test the validators.",
        group_name="audit",
        metadata=build_schema_metadata(_CASE_COLUMNS),
    ),
    directory="audits",
    list_results=_list_results,
    list_partitions=lambda workspace, name: [UNPARTITIONED],
    prepare_step=_prepare_step,
    checks=[
        StoreCheck(
            "all_detected",
            "In every stored audit, each fault was detected, each control preserved and each finding ID tested.",
            _evaluate_audits,
        )
    ],
)
