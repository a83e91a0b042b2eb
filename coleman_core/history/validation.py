"""Validates stored histories by recomputing them from their cached sources. Nothing here writes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import polars as pl

from coleman_core import progress
from coleman_core.errors import ColemanError
from coleman_core.history import models
from coleman_core.history.append import (
    compute_delta,
    count_stable_builds,
    has_groups,
    read_jobs_and_rows,
    read_stored_jobs,
)
from coleman_core.history.append_runs import can_extend_run, is_run_valid
from coleman_core.history.build_metadata import read_metadata
from coleman_core.history.cached_sources import load_cached_sources
from coleman_core.history.formats.junit_bundle import digest_bundle
from coleman_core.history.models import TABLE_NAMES, ExclusionCounts, HistoryPart, HistorySource, OutcomeCounts
from coleman_core.history.native_view import verify_native_view
from coleman_core.history.normalization import sum_job_counts
from coleman_core.history.repository import (
    MANIFEST_NAME,
    History,
    get_declaration_path,
    get_latest_version,
    list_versions,
    read_declaration,
    read_version,
    resolve_version,
)
from coleman_core.history.version_content import (
    build_manifest,
    build_part_table,
    compute_content_digest,
    list_kept_parts,
)
from coleman_core.sources.cache import verify_cached_file
from coleman_core.store.directory_locks import acquire_shared_lock
from coleman_core.store.file_records import verify_file
from coleman_core.store.findings import Finding, Rule, RuleViolationError, collect_findings
from coleman_core.store.workspace import Workspace
from coleman_core.tables.parquet import convert_polars_errors, have_equal_rows, scan_parquet_files

SOURCE_MISMATCH = Rule("history.source", "A cached source does not have the recorded size or reports.")
COUNT_MISMATCH = Rule("history.conservation", "A history's counts are inconsistent, or do not match its rows.")
ROW_MISMATCH = Rule("history.rows", "A Parquet file's rows differ from those recomputed from the cached source.")
MANIFEST_MISMATCH = Rule(
    "history.receipt", "A manifest differs from the one recomputed from the source and the previous version."
)

_EXCLUSION_COLUMNS = {f"excluded_{reason}": reason for reason in ExclusionCounts.model_fields}


def validate_sources(workspace: Workspace, name: str) -> list[Finding]:
    """Validate the cached sources of the declaration and of every version."""

    def collect_source_findings(versions: Iterable[History | Finding]) -> Iterator[Finding]:
        for version in versions:
            yield from [version] if isinstance(version, Finding) else _collect_source_findings(workspace, version)

    return _validate_versions(workspace, name, collect_source_findings)


def validate_conservation(workspace: Workspace, name: str) -> list[Finding]:
    """Validate the counts of the version that `name` refers to, without its sources."""
    root, version = resolve_version(workspace, name)

    def check_version() -> None:
        history = read_version(root, version)
        _check_conservation(history, history.manifest.parts)

    return collect_findings(check_version)


def validate_history(workspace: Workspace, name: str) -> list[Finding]:
    """Validate every version up to the one that `name` refers to."""
    return _validate_versions(workspace, name, partial(_collect_history_findings, workspace))


def _validate_versions(
    workspace: Workspace, name: str, validate: Callable[[Iterable[History | Finding]], Iterable[Finding]]
) -> list[Finding]:
    """`validate` receives each version in order or, if its manifest cannot be read, that finding."""
    findings: list[Finding] = []
    declaration_path = get_declaration_path(workspace, name.partition(":")[0])
    with acquire_shared_lock(declaration_path.parent):
        if declaration_path.exists():
            findings += collect_findings(partial(_check_declaration, workspace, declaration_path))
            if not get_latest_version(declaration_path.parent):
                return findings
        root, last_version = resolve_version(workspace, name)
        versions = range(list_versions(root).start, last_version + 1)
        with progress.track_task(f"Validating {name}", len(versions)) as advance, progress.use_reporter(None):
            findings += validate(_read_versions(root, versions, advance))
    return list(dict.fromkeys(findings))


def _read_versions(root: Path, versions: range, advance: progress.AdvanceCallback) -> Iterator[History | Finding]:
    for version in versions:
        try:
            yield read_version(root, version)
        except RuleViolationError as violation:
            yield violation.finding
        advance(1)


def _collect_history_findings(workspace: Workspace, versions: Iterable[History | Finding]) -> list[Finding]:
    findings: list[Finding] = []
    # The last version that was recomputed, if it is valid, and the plain appends that have followed it.
    previous: History | None = None
    run: list[History] = []
    for version in versions:
        file_findings = [version] if isinstance(version, Finding) else _collect_file_findings(workspace, version)
        if run and (isinstance(version, Finding) or file_findings or not can_extend_run(run, version)):
            previous, run = _recompute_versions(workspace, previous, run, findings), []
        if isinstance(version, Finding) or file_findings:
            previous = None
            findings += file_findings
        elif can_extend_run(run, version):
            run.append(version)
        else:
            previous = _recompute_versions(workspace, previous, [version], findings)
    _recompute_versions(workspace, previous, run, findings)
    return findings


def _recompute_versions(
    workspace: Workspace, previous: History | None, run: Sequence[History], findings: list[Finding]
) -> History | None:
    """Add to `findings`, and return the last version if it is valid."""
    if previous and len(run) > 1:
        with suppress(RuleViolationError), _convert_errors_to_finding(ROW_MISMATCH, previous.root):
            if is_run_valid(workspace, previous, run):
                return run[-1]
    for history in run:
        version_findings = _collect_content_findings(workspace, history, previous)
        previous = None if version_findings else history
        findings += version_findings
    return previous


def _collect_file_findings(workspace: Workspace, history: History) -> list[Finding]:
    part = history.manifest.parts[-1]
    checks = [partial(verify_file, history.get_part_path(part, table), getattr(part, table)) for table in TABLE_NAMES]
    findings = collect_findings(*checks, partial(verify_native_view, history))
    return findings + _collect_source_findings(workspace, history)


def _collect_content_findings(workspace: Workspace, history: History, previous: History | None) -> list[Finding]:
    part = history.manifest.parts[-1]
    findings = collect_findings(partial(_check_conservation, history, [part]))
    # The successor of a corrupt version cannot be recomputed until that version is restored.
    if previous or history.manifest.version == history.manifest.first_version:
        if history.manifest.reader_version == models.READER_VERSION:
            findings += collect_findings(partial(_check_against_sources, workspace, history, previous))
        else:
            findings += collect_findings(partial(_check_without_parsing, history, previous))
    return findings


def _check_declaration(workspace: Workspace, path: Path) -> None:
    for source in read_declaration(workspace, path.parent.name).sources:
        _check_source(workspace, source, path)


def _collect_source_findings(workspace: Workspace, history: History) -> list[Finding]:
    path = history.directory / MANIFEST_NAME
    return collect_findings(*(partial(_check_source, workspace, source, path) for source in history.manifest.sources))


def _check_source(workspace: Workspace, source: HistorySource, document_path: Path) -> None:
    path = verify_cached_file(workspace, source.sha256)
    with _convert_errors_to_finding(SOURCE_MISMATCH, document_path):
        actual = (path.stat().st_size, digest_bundle(path) if source.kind == "reports" else None)
    message = f"the source {source.sha256} does not have the recorded size or reports"
    SOURCE_MISMATCH.require(actual == (source.size, source.reports), document_path, message)


def _check_conservation(history: History, parts: Sequence[HistoryPart]) -> None:
    """Compare the jobs of `parts` with their rows, and the manifest with all jobs."""
    for part in parts:
        _check_part_counts(history, part)
    path = history.directory / MANIFEST_NAME
    with _convert_errors_to_finding(COUNT_MISMATCH, path):
        counts = sum_job_counts(history.scan("jobs").collect())
    COUNT_MISMATCH.require(counts == history.manifest.counts, path, "the counts are not the sums of the jobs' counts")


def _check_part_counts(history: History, part: HistoryPart) -> None:
    paths = {table: verify_file(history.get_part_path(part, table), getattr(part, table)) for table in TABLE_NAMES}
    with _convert_errors_to_finding(COUNT_MISMATCH, paths["jobs"]):
        jobs = scan_parquet_files([paths["jobs"]]).collect()
        is_conserved = pl.col("input_rows").eq_missing(pl.col("observed") + pl.col("duplicates"))
        is_conserved &= pl.col("observed").eq_missing(pl.sum_horizontal("replayable", *_EXCLUSION_COLUMNS))
        COUNT_MISMATCH.require(jobs.select(is_conserved.all()).item(), paths["jobs"], "a job's counts are inconsistent")
    aggregations_by_path = {
        paths["observations"]: {
            "observed": pl.len(),
            **{name: (pl.col("excluded") == reason).sum() for name, reason in _EXCLUSION_COLUMNS.items()},
            **{name: (pl.col("outcome") == name).sum() for name in OutcomeCounts.model_fields},
        },
        paths["native"]: {"replayable": pl.len(), "replayable_failed": (pl.col("Verdict") == 1).sum()},
    }
    for path, aggregations in aggregations_by_path.items():
        with _convert_errors_to_finding(COUNT_MISMATCH, path):
            for name, actual in scan_parquet_files([path]).select(**aggregations).collect().row(0, named=True).items():
                expected = jobs[name].sum()
                COUNT_MISMATCH.require(actual == expected, path, f"{name} is {actual} here, but {expected} in the jobs")


def _check_against_sources(workspace: Workspace, history: History, previous: History | None) -> None:
    manifest, path = history.manifest, history.directory / MANIFEST_NAME
    with _convert_errors_to_finding(MANIFEST_MISMATCH, path):
        stored_jobs = read_stored_jobs(previous)
        files = load_cached_sources(workspace, manifest.sources)
        incoming = read_jobs_and_rows(files, manifest.options, previous)
        delta = compute_delta(incoming, read_metadata(files), manifest.options, previous, stored_jobs, manifest.version)
    if delta is None:
        raise MANIFEST_MISMATCH.create_violation(path, "the sources add nothing to the previous version")
    kept_parts = list_kept_parts(previous, delta.kept_jobs)
    parts = _compute_expected_parts(history, kept_parts, delta.counts.observed)
    for table in TABLE_NAMES:
        expected_rows = build_part_table(delta, previous, kept_parts[len(parts) - 1 :], table)
        _compare_rows(history.get_part_path(parts[-1], table), expected_rows)
    expected = build_manifest(manifest.name, delta, previous, manifest.sources, manifest.options, parts)
    fields = ("parent", "first_version", "format", "order", "stable_builds", "grouped", "content", "parts")
    _compare_manifest_fields(history, {field: getattr(expected, field) for field in fields})


def _check_without_parsing(history: History, previous: History | None) -> None:
    """The current reader may yield other rows than the one that wrote `history`, so use only the stored tables."""
    manifest = history.manifest
    with _convert_errors_to_finding(MANIFEST_MISMATCH, history.directory / MANIFEST_NAME):
        jobs, stored_jobs = read_stored_jobs(history), read_stored_jobs(previous)
        is_changed = jobs.head(stored_jobs.height).to_struct().ne_missing(stored_jobs.head(jobs.height).to_struct())
        kept_jobs = jobs.head(int((is_changed.cum_sum() == 0).sum()))
        added_jobs = jobs[kept_jobs.height :]
        expected_values: dict[str, object] = {
            "parent": previous.identity if previous else None,
            "first_version": previous.manifest.first_version if previous else manifest.version,
            "stable_builds": count_stable_builds(stored_jobs, kept_jobs, added_jobs),
            "grouped": has_groups(jobs),
            "content": compute_content_digest(kept_jobs, added_jobs, previous),
            "parts": _compute_expected_parts(history, list_kept_parts(previous, kept_jobs), manifest.counts.observed),
        }
    _compare_manifest_fields(history, expected_values)


def _compute_expected_parts(
    history: History, kept_parts: Sequence[HistoryPart], observed_count: int
) -> tuple[HistoryPart, ...]:
    manifest = history.manifest
    retained_parts = kept_parts[: len(manifest.parts) - 1]
    values = {
        "version": manifest.version,
        "rows": observed_count - sum(part.rows for part in retained_parts),
        "head": None,
    }
    return (*retained_parts, manifest.parts[-1].model_copy(update=values))


def _compare_manifest_fields(history: History, expected_values: dict[str, object]) -> None:
    for field, expected in expected_values.items():
        message = f"`{field}` differs from its recomputed value"
        MANIFEST_MISMATCH.require(
            getattr(history.manifest, field) == expected, history.directory / MANIFEST_NAME, message
        )


def _compare_rows(path: Path, expected: pl.LazyFrame) -> None:
    with _convert_errors_to_finding(ROW_MISMATCH, path):
        actual = scan_parquet_files([path])
        has_schema = actual.collect_schema() == expected.collect_schema()
        ROW_MISMATCH.require(has_schema, path, "the file does not have the expected columns")
        ROW_MISMATCH.require(have_equal_rows(actual, expected), path, "the rows differ from those of the source")


@contextmanager
def _convert_errors_to_finding(rule: Rule, path: Path) -> Iterator[None]:
    """A file with a correct digest can still be invalid. Report any error in parsing it as a violation of `rule`."""
    try:
        with convert_polars_errors(rule, path):
            yield
    except RuleViolationError:
        raise
    except (ColemanError, OSError, ValueError, TypeError, KeyError) as error:
        reason = str(error).partition("\n")[0]
        raise rule.create_violation(path, f"the file cannot be checked: {reason:.200}") from error
