"""Mutations of comparison reports and stored audits."""

from pathlib import Path

import polars as pl

from coleman_core.audit.mutators import (
    MutationsByRule,
    Mutator,
    build_faults,
    drop_first_row,
    edit_document,
    set_columns,
    set_fields,
    transform_bytes,
    truncate_parquet,
)
from coleman_core.audit.stored import AuditManifest, compute_audit_identity
from coleman_core.comparison.repository import ComparisonManifest
from coleman_core.fault_comparison.repository import FaultComparisonManifest
from coleman_core.replay.repository import truncate_digest
from coleman_core.store.documents import read_document

_REPORT, _AUDIT = "comparisons/*", "audits/*/complete.json"
_MANIFEST, _SCORES = f"{_REPORT}/complete.json", f"{_REPORT}/frames/scores.parquet"


def mutate_and_rename_report(
    manifest_class: type[ComparisonManifest | FaultComparisonManifest], mutate: Mutator
) -> Mutator:
    def mutate_manifest(path: Path) -> None:
        mutate(path)
        manifest: ComparisonManifest | FaultComparisonManifest = read_document(path, manifest_class)
        identity = manifest.subject.identity
        set_fields(identity=identity)(path)
        path.parent.rename(path.parent.with_name(truncate_digest(identity)))

    return mutate_manifest


def _mutate_and_rename_audit(mutate: Mutator) -> Mutator:
    def mutate_manifest(path: Path) -> None:
        mutate(path)
        path.parent.rename(path.parent.with_name(compute_audit_identity(read_document(path, AuditManifest).audit)))

    return mutate_manifest


_change_digits = transform_bytes(lambda data: data.replace(b"0.", b"0.9"))

_REPORT_MUTATIONS: MutationsByRule = {
    "comparison.table": [
        ("a changed score", _SCORES, set_columns(apfdc=pl.col("apfdc") + 1e-4)),
        ("a dropped policy", _SCORES, drop_first_row),
        ("a changed verdict", f"{_REPORT}/frames/pairs.parquet", set_columns(verdict=pl.lit("different"))),
        ("a table that is not Parquet", _SCORES, truncate_parquet),
        ("an omitted table", _MANIFEST, edit_document(lambda body: body["files"].pop("frames/pairs.parquet"))),
    ],
    "comparison.text": [
        ("another first sentence", _MANIFEST, set_fields(lead="recorded wins.")),
        ("omitted cautions", _MANIFEST, set_fields(cautions=[])),
        ("changed numbers on the page", f"{_REPORT}/report.html", _change_digits),
        ("changed numbers in LaTeX", f"{_REPORT}/tables/scores.tex", _change_digits),
        ("changed numbers in a CSV file", f"{_REPORT}/tables/scores.csv", _change_digits),
    ],
    "comparison.identity": [
        ("another significance level", _MANIFEST, set_fields("subject.question", level=0.4)),
        (
            "more seeds than were run",
            _MANIFEST,
            mutate_and_rename_report(ComparisonManifest, set_fields("subject.question", seeds=30)),
        ),
        (
            "another history",
            _MANIFEST,
            mutate_and_rename_report(ComparisonManifest, set_fields("subject.inputs.0", name="ci", version=2)),
        ),
    ],
    "store.invalid-document": [
        ("a file outside its directory", _MANIFEST, set_fields("files", **{"../x": {"size": 0, "sha256": "0" * 64}})),
    ],
}
_AUDIT_MUTATIONS: MutationsByRule = {
    "audit.classification": [
        ("a failure marked as a pass", _AUDIT, set_fields(ok=True)),
        ("a changed count", _AUDIT, set_fields("counts", detected=2, survived=0)),
        ("an untested obligation hidden", _AUDIT, set_fields(untested=[])),
        (
            "a changed verdict, under a new name",
            _AUDIT,
            _mutate_and_rename_audit(set_fields("audit.cases.0.variant", state="error")),
        ),
    ],
    "audit.identity": [("a dropped case", _AUDIT, edit_document(lambda body: body["audit"]["cases"].pop()))],
}
FAULTS = [*build_faults("report", _REPORT_MUTATIONS), *build_faults("audit", _AUDIT_MUTATIONS)]
