"""`coleman audit`."""

from dataclasses import asdict
from typing import Annotated

import typer

from coleman_cli.options import JsonOption
from coleman_cli.output import print_json, print_table, print_text
from coleman_core.audit.known_defects import classify_known_defects
from coleman_core.audit.models import Audit, EvaluatedCase
from coleman_core.audit.self_audit import audit_validators
from coleman_core.audit.stored import AUDIT_MANIFEST
from coleman_core.store.workspace import Workspace


def run_audit(
    list_all_cases: Annotated[
        bool, typer.Option("--cases", help="List every case, and not only those that fail.")
    ] = False,
    trial: Annotated[
        str | None,
        typer.Option("--trial", help="Instead, classify this trial's released validators before and after their fix."),
    ] = None,
    json: JsonOption = False,
) -> None:
    if trial is not None:
        return _print_known_defects(trial, json)

    stored = audit_validators(Workspace.open())
    audit, manifest_path = stored.audit, stored.directory / AUDIT_MANIFEST.name
    cases_to_list = audit.cases if list_all_cases else audit.failures
    if json:
        rows = [{"result": case.result, **case.model_dump()} for case in cases_to_list]
        print_json(
            {
                "ok": audit.ok,
                **audit.counts.model_dump(),
                "untested": audit.untested,
                "cases": rows,
                "receipt": manifest_path,
            }
        )
    else:
        if cases_to_list:
            print_table(["result", "case", "expected", "actual"], map(_build_case_row, cases_to_list))
            print_text()
        print_text(f"{_format_summary(audit)}\nVerdicts: {manifest_path}")
    raise typer.Exit(0 if audit.ok else 1)


def _build_case_row(case: EvaluatedCase) -> list[str | None]:
    verdict = case.baseline if case.result == "baseline_failed" else case.variant
    return [case.result, case.name, case.expects, verdict.crash or ", ".join(verdict.findings) or None]


def _format_summary(audit: Audit) -> str:
    counts, obligation_count = audit.counts, len(audit.obligations)
    lines = [
        f"{counts.detected} of {counts.faults} faults detected",
        f"{counts.preserved} of {counts.controls} controls preserved",
        f"{obligation_count - len(audit.untested)} of {obligation_count} finding IDs tested",
    ]
    if audit.untested:
        lines.append(f"Untested: {', '.join(audit.untested)}")
    if not audit.ok:
        lines.append("The audit failed: do not rely on `coleman validate` for these cases. Please report them.")
    return "\n".join(lines)


def _print_known_defects(trial: str, json: bool) -> None:
    results = classify_known_defects(Workspace.open(), trial)
    if json:
        print_json(
            {"trial": trial, "cells": [asdict(result) | {"reproduced": result.reproduced} for result in results]}
        )
    else:
        rows = [
            [
                result.cell,
                f"{result.before} -> {result.after}",
                " -> ".join(result.published),
                "reproduced" if result.reproduced else "not reproduced",
            ]
            for result in results
        ]
        print_table(["cell", "observed", "published", "defect"], rows)
