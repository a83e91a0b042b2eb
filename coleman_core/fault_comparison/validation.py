"""Validates a stored fault comparison: its tables against the trials, and its text against its tables."""

from functools import partial
from pathlib import Path

from coleman_core.fault_comparison.inputs import refresh_cell_input
from coleman_core.fault_comparison.repository import (
    CHANGES_FILE,
    IDENTITY_RULE,
    MANIFEST_FILE,
    ORDERS_FILE,
    FaultComparison,
    StoredChanges,
    compute_fault_generator_digest,
    read_fault_comparison,
)
from coleman_core.fault_comparison.selection import select_scores
from coleman_core.fault_comparison.techniques import TECHNIQUES
from coleman_core.sources.cache import verify_cached_file
from coleman_core.store.digests import digest_file
from coleman_core.store.documents import read_document
from coleman_core.store.file_records import verify_file
from coleman_core.store.findings import Finding, Rule, RuleViolationError, collect_findings
from coleman_core.store.workspace import Workspace

_REGENERATE_ADVICE = "Move the report's directory out of the store, and run `coleman faults compare` again."
TABLE_RULE = Rule(
    "fault-comparison.table",
    "A fault comparison's table differs from the one recomputed from its trials.",
    _REGENERATE_ADVICE,
)
TEXT_RULE = Rule(
    "fault-comparison.text",
    "A fault comparison's page, sentences, CSV or LaTeX differ from those rendered from its tables.",
    _REGENERATE_ADVICE,
)


def validate_fault_comparison(workspace: Workspace, directory: Path) -> list[Finding]:
    """A report with another generator digest cannot be recomputed: only its checksums and inputs are verified."""
    try:
        comparison = read_fault_comparison(directory)
    except RuleViolationError as error:
        return [error.finding]
    checks = (partial(verify_file, directory / name, record) for name, record in comparison.manifest.files.items())
    return collect_findings(*checks) or collect_findings(partial(_verify_content, workspace, comparison))


def _verify_inputs(workspace: Workspace, comparison: FaultComparison) -> None:
    key, path = comparison.manifest.subject, comparison.directory / MANIFEST_FILE.name
    for digest in key.cached_digests:
        verify_cached_file(workspace, digest)
    for each in key.inputs:
        is_match = refresh_cell_input(workspace, each) == each
        IDENTITY_RULE.require(is_match, path, f"{each.cell} in trial {each.trial} differs from the one in the manifest")


def _verify_content(workspace: Workspace, comparison: FaultComparison) -> None:
    manifest, directory = comparison.manifest, comparison.directory
    key, path = manifest.subject, directory / MANIFEST_FILE.name
    _verify_inputs(workspace, comparison)
    if key.generator != compute_fault_generator_digest():
        return
    # These import scipy.
    from coleman_core.comparison.report.verification import read_verified_table, verify_rendered_files
    from coleman_core.fault_comparison.report import build_report_content
    from coleman_core.fault_comparison.tabulation import build_tables

    orders = comparison.read_orders()
    changes = read_document(directory / CHANGES_FILE, StoredChanges).changes
    is_match = digest_file(directory / ORDERS_FILE) == key.orders and set(key.techniques) <= TECHNIQUES.keys()
    IDENTITY_RULE.require(is_match, path, "the techniques or their orders differ from those in the manifest")
    selection = select_scores(workspace, key, orders, lambda suite: changes.get(suite.cell))
    TABLE_RULE.require(bool(selection.scored_results), path, "no cell can be scored")
    tables = {
        name: read_verified_table(TABLE_RULE, directory, manifest.files, name, frame)
        for name, frame in build_tables(key, selection).items()
    }
    summary, content = build_report_content(key, selection, tables)
    message = "the summary differs from the one rendered from the tables"
    TEXT_RULE.require(summary == (manifest.lead, manifest.cautions), path, message)
    verify_rendered_files(TEXT_RULE, directory, manifest.files, content)
