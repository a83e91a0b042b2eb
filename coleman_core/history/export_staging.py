"""Stage 2 of an import, for jobs that are already normalized: stages only those that the history needs."""

from pathlib import Path

import polars as pl

from coleman_core import progress
from coleman_core.history.export_file import ExportedJobs, ExportHeader, write_export
from coleman_core.history.models import ImportOptions, SourceFile
from coleman_core.history.normalization import NormalizedRows
from coleman_core.history.removed_jobs import list_job_keys, read_removed_keys
from coleman_core.history.repository import History
from coleman_core.history.source_staging import describe_staged_file


def convert_to_export(name: str, normalized: NormalizedRows, options: ImportOptions) -> ExportedJobs:
    header = ExportHeader(name=name, format=normalized.format, order=normalized.order, options=options)
    return ExportedJobs(header, normalized.jobs, normalized.build_tables(0, options.context)["observations"])


def read_stored_export(history: History) -> ExportedJobs:
    manifest = history.manifest
    header = ExportHeader(name=history.name, format=manifest.format, order=manifest.order, options=manifest.options)
    return ExportedJobs(header, history.scan_job_records().collect(), history.scan("observations"))


def stage_export(path: Path, exported: ExportedJobs, origin: str) -> SourceFile:
    write_export(path, exported)
    return describe_staged_file(path, "export", origin)


def find_removed_jobs(jobs: pl.DataFrame, history: History | None, stored_jobs: pl.DataFrame) -> pl.Series:
    """Return, for each of `jobs`, whether it was removed from `history` and has not been added again."""
    if not (removed_keys := read_removed_keys(history)):
        return pl.repeat(False, jobs.height, eager=True)
    removed_keys -= set(list_job_keys(stored_jobs))
    is_removed = pl.Series([key in removed_keys for key in list_job_keys(jobs)], dtype=pl.Boolean)
    if is_removed.any():
        labels = jobs["job"].filter(is_removed)
        progress.report_message(
            f"Skipped {len(labels):,} jobs that were removed from this history, such as {labels[0]!r}."
        )
    return is_removed
