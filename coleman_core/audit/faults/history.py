"""Mutations of histories. Version 1 of `ci` came from a CSV file, and version 2 from a JUnit report."""

import shutil
from pathlib import Path

import polars as pl

from coleman_core.audit.mutators import (
    MutationsByRule,
    Mutator,
    build_faults,
    drop_first_row,
    duplicate_first_row,
    replace_file,
    set_columns,
    set_fields,
    swap_paths,
    transform_table,
    truncate_parquet,
)
from coleman_core.history.models import HistoryManifest, compute_history_identity
from coleman_core.store.documents import read_document

_FIRST, _LAST = "histories/ci/000001", "histories/ci/000002"
_VIEW = "histories/ci/.native/*"
_MANIFEST = f"{_LAST}/complete.json"
_NATIVE, _EXECUTIONS, _JOBS = (f"{_FIRST}/{table}.parquet" for table in ("native", "observations", "jobs"))


def _mutate_and_update_identity(mutate: Mutator) -> Mutator:
    def mutate_manifest(path: Path) -> None:
        mutate(path)
        manifest = read_document(path, HistoryManifest)
        set_fields(
            identity=compute_history_identity(
                manifest.parent, manifest.sources, manifest.options, manifest.reader_version
            )
        )(path)

    return mutate_manifest


def _set_last_build_passed(version: Path) -> None:
    """Change the three tables and the manifest consistently."""
    outcome = pl.col("outcome")
    set_columns(Verdict=pl.col("Verdict") * 0)(version / "native.parquet")
    set_columns(outcome=outcome.replace("failed", "passed"))(version / "observations.parquet")
    passed, zero = pl.col("passed") + pl.col("failed"), pl.col("failed") * 0
    set_columns(passed=passed, failed=zero, replayable_failed=zero)(version / "jobs.parquet")
    counts = read_document(version / "complete.json", HistoryManifest).counts
    set_fields("counts", failing_builds=counts.failing_builds - 1)(version / "complete.json")
    outcomes = {"passed": counts.outcomes.passed + 1, "failed": counts.outcomes.failed - 1}
    set_fields("counts.outcomes", **outcomes)(version / "complete.json")


_MUTATIONS: MutationsByRule = {
    "history.rows": [
        ("a changed verdict, with every count", _LAST, _set_last_build_passed),
        ("verdicts moved to other tests", _NATIVE, set_columns(Verdict=pl.col("Verdict").reverse())),
        ("changed durations", _NATIVE, set_columns(Duration=pl.col("Duration") / 2)),
        ("builds in another order", _NATIVE, set_columns(BuildId=9 - pl.col("BuildId"))),
        (
            "a row replaced by another",
            _NATIVE,
            transform_table(lambda rows: pl.concat([rows[:1], rows[:1], rows[2:]])),
        ),
        ("a column that leaks the verdict", _NATIVE, set_columns(Risk=pl.col("Verdict"))),
        (
            "a zero instead of a missing duration",
            _EXECUTIONS,
            set_columns(duration=pl.col("duration").fill_null("0")),
        ),
        ("changed files dropped", f"{_LAST}/jobs.parquet", set_columns(changes=pl.col("changes").list.head(0))),
        ("another commit", f"{_LAST}/jobs.parquet", set_columns(commit=pl.lit("other"))),
        ("jobs put in one group", _JOBS, set_columns(group=pl.col("group") * 0)),
        (
            "a source that is read in another unit",
            f"{_FIRST}/complete.json",
            _mutate_and_update_identity(set_fields("options", unit="ms")),
        ),
    ],
    "history.conservation": [
        ("a changed verdict", _NATIVE, set_columns(Verdict=pl.col("Verdict") * 0)),
        ("a dropped row", _NATIVE, drop_first_row),
        ("a duplicate row", _NATIVE, duplicate_first_row),
        ("excluded rows dropped", _EXECUTIONS, transform_table(lambda rows: rows.filter(pl.col("excluded").is_null()))),
        ("not run, marked as passed", _EXECUTIONS, set_columns(outcome=pl.col("outcome").replace("not_run", "passed"))),
        ("a hidden duplicate", _JOBS, set_columns(duplicates=pl.col("duplicates") * 0)),
        ("a dropped job", _JOBS, drop_first_row),
        ("jobs that are not Parquet", _JOBS, truncate_parquet),
        ("a changed count of failing builds", _MANIFEST, set_fields("counts", failing_builds=0)),
    ],
    "history.receipt": [
        ("groups that the source does not have", _MANIFEST, set_fields(grouped=True)),
        ("another content digest", _MANIFEST, set_fields(content="0" * 64)),
        ("another parent", _MANIFEST, _mutate_and_update_identity(set_fields(parent="0" * 64))),
        ("an append marked as a rewrite", _MANIFEST, set_fields(stable_builds=0)),
        ("a part of another length", _MANIFEST, set_fields("parts.0", rows=5)),
    ],
    "history.identity": [
        ("another identity", _MANIFEST, set_fields(identity="0" * 64)),
        ("changed options", _MANIFEST, set_fields("options", by="class")),
    ],
    "history.misplaced": [
        ("swapped versions", _FIRST, lambda path: swap_paths(path, path.with_name("000002"))),
        ("a duplicate version", _LAST, lambda path: shutil.copytree(path, path.with_name("000003"))),
        ("a declaration of another history", "histories/declared/declared.json", set_fields(name="ci")),
    ],
    "history.source": [
        ("a source of another size", _MANIFEST, set_fields("sources.0", size=1)),
        (
            "other reports than those cached",
            _MANIFEST,
            _mutate_and_update_identity(set_fields("sources.0", reports="0" * 64)),
        ),
    ],
    "history.view": [
        (
            "a part twice in the view",
            f"{_VIEW}/*",
            lambda path: replace_file(path.with_stem("copy"), path.read_bytes()),
        ),
    ],
    "store.changed-file": [("swapped parts in the view", _VIEW, lambda path: swap_paths(*path.iterdir()))],
    "store.invalid-document": [("a simulation marked as admitted", _MANIFEST, set_fields(admission="admitted"))],
}
FAULTS = build_faults("history", _MUTATIONS)
