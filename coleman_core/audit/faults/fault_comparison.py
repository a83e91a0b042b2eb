"""Mutations of coverage and of the fault comparison that read it."""

import re
import shutil

import polars as pl

from coleman_core.audit.faults.reports import mutate_and_rename_report
from coleman_core.audit.mutators import (
    MutationsByRule,
    build_faults,
    drop_first_row,
    edit_document,
    remove_path,
    set_columns,
    set_fields,
    transform_bytes,
)
from coleman_core.fault_comparison.repository import FaultComparisonManifest

_COVERAGE, _REPORT = "coverage/complete/sample", "fault-comparisons/*"
_MANIFEST, _SCORES = f"{_REPORT}/complete.json", f"{_REPORT}/frames/scores.parquet"


_COVERAGE_MUTATIONS: MutationsByRule = {
    "coverage.misplaced": [
        (
            "copied to another trial",
            "coverage/complete",
            lambda path: shutil.copytree(path, path.with_name("interrupted")),
        ),
        ("of another context", f"{_COVERAGE}/coverage.json", set_fields(context="0" * 64)),
    ],
    "coverage.invalid-packet": [
        (
            "a truncated record",
            f"{_COVERAGE}/packet.log",
            transform_bytes(lambda data: re.sub(rb'(?<="lines": ")....', b"", data)),
        ),
        ("no records", f"{_COVERAGE}/packet.log", transform_bytes(lambda data: re.sub(rb".*:coverage .*", b"", data))),
    ],
    "store.missing-file": [("a deleted packet", f"{_COVERAGE}/packet.log", remove_path)],
}
_REPORT_MUTATIONS: MutationsByRule = {
    "fault-comparison.table": [
        ("a changed score", _SCORES, set_columns(apfd=pl.col("apfd") + 1e-4)),
        ("a dropped technique", _SCORES, drop_first_row),
        ("a technique that saw the fix, unlabelled", _SCORES, set_columns(sees_fix=False)),
        ("a changed verdict", f"{_REPORT}/frames/pairs.parquet", set_columns(verdict=pl.lit("different"))),
    ],
    "fault-comparison.text": [
        ("another first sentence", _MANIFEST, set_fields(lead="random wins.")),
        (
            "changed numbers on the page",
            f"{_REPORT}/report.html",
            transform_bytes(lambda data: data.replace(b">0.", b">0.9")),
        ),
    ],
    "fault-comparison.identity": [
        ("another significance level", _MANIFEST, set_fields("subject", level=0.4)),
        (
            "another dataset",
            _MANIFEST,
            mutate_and_rename_report(FaultComparisonManifest, set_fields("subject.inputs.0", dataset="0" * 64)),
        ),
        (
            "other coverage",
            _MANIFEST,
            mutate_and_rename_report(FaultComparisonManifest, set_fields("subject.inputs.0", coverage="0" * 64)),
        ),
        (
            "other orders",
            _MANIFEST,
            mutate_and_rename_report(FaultComparisonManifest, set_fields("subject", orders="0" * 64)),
        ),
    ],
    "store.missing-file": [("its coverage deleted", "coverage/complete", remove_path)],
    "source.missing": [
        (
            "a user's file that is not cached",
            _MANIFEST,
            mutate_and_rename_report(
                FaultComparisonManifest,
                edit_document(lambda body: body["subject"]["user_techniques"][0].update(sha256="0" * 64)),
            ),
        )
    ],
}
FAULTS = [*build_faults("coverage", _COVERAGE_MUTATIONS), *build_faults("fault report", _REPORT_MUTATIONS)]
