"""Validates a run of plain appends as one import, because recomputing a version has a high fixed cost.

This can only accept a run. If anything differs, the caller recomputes each version, and reports the findings.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import polars as pl

from coleman_core.history import models
from coleman_core.history.append import compute_delta, read_jobs_and_rows, read_stored_jobs
from coleman_core.history.build_metadata import BuildMetadata, apply_job_metadata, read_metadata
from coleman_core.history.models import TABLE_NAMES, HistoryManifest, SourceFile, TableName
from coleman_core.history.normalization import accumulate_job_counts
from coleman_core.history.repository import History
from coleman_core.history.version_content import extend_content_digest
from coleman_core.sources.cache import get_cache_path
from coleman_core.store.workspace import Workspace
from coleman_core.tables.parquet import have_equal_rows, scan_parquet_files

_MAX_RUN_ROWS = 2**21
_SCAN_ROWS = 2**19
_MAIN_KINDS = ("reports", "table")
_SIDE_KINDS = ("metadata", "function_map")
_FILE_COLUMN = "file of the row"


def can_extend_run(run: Sequence[History], history: History) -> bool:
    """Whether `history` only appends to its parent, from sources that can be read together with those of `run`."""
    manifest, first = history.manifest, (run[0] if run else history).manifest
    main_kinds = {source.kind for source in manifest.sources}.difference(_SIDE_KINDS)
    return (
        manifest.parent is not None
        and manifest.stable_builds is None
        and manifest.reader_version == models.READER_VERSION
        and main_kinds == {first.sources[0].kind}
        and first.sources[0].kind in _MAIN_KINDS
        and (manifest.options, manifest.format, manifest.order) == (first.options, first.format, first.order)
        and manifest.counts.observed - first.counts.observed <= _MAX_RUN_ROWS
    )


def is_run_valid(workspace: Workspace, previous: History, run: Sequence[History]) -> bool:
    """`previous` is valid, and the files and the sources of `run` have their recorded digests."""
    manifests, options = [history.manifest for history in (previous, *run)], run[0].manifest.options
    job_counts = [manifest.counts.jobs - parent.counts.jobs for parent, manifest in pairwise(manifests)]
    files_by_version = [
        [SourceFile(source, get_cache_path(workspace, source.sha256), source.origin) for source in manifest.sources]
        for manifest in manifests[1:]
    ]
    main_files = [file for files in files_by_version for file in files if file.source.kind in _MAIN_KINDS]
    incoming = read_jobs_and_rows(main_files, options, previous)
    if min(job_counts) < 1 or sum(job_counts) != incoming.jobs.height:
        return False
    labels = iter(incoming.jobs["job"])
    job_metadata: list[BuildMetadata] = []
    versions: list[int] = []
    for history, files, job_count in zip(run, files_by_version, job_counts, strict=True):
        metadata = read_metadata(files)
        if not {next(labels) for _ in range(job_count)}.issuperset(metadata.changes):
            return False
        job_metadata += [metadata] * job_count
        versions += [history.manifest.version] * job_count
    incoming = replace(incoming, jobs=apply_job_metadata(incoming.jobs, job_metadata))
    delta = compute_delta(incoming, BuildMetadata(), options, previous, read_stored_jobs(previous))
    if delta is None or delta.stable_builds is not None or delta.jobs.height != len(versions):
        return False
    jobs = delta.jobs.with_columns(version=pl.Series(versions))
    tables = delta.tables | {"jobs": jobs.lazy()}
    return (
        (delta.format, delta.order) == (manifests[1].format, manifests[1].order)
        and _match_manifests(manifests, pl.concat([delta.kept_jobs, jobs]))
        and all(_match_files(previous, run, table, tables[table].collect()) for table in TABLE_NAMES)
    )


def _match_manifests(manifests: Sequence[HistoryManifest], jobs: pl.DataFrame) -> bool:
    group = pl.col("group")
    is_grouped = (pl.col("group_key").is_not_null() | (group == group.shift()).fill_null(False)).cum_sum() > 0
    rows = jobs.select("job", "digest", "selected", is_grouped, ends_group=group.ne_missing(group.shift(-1))).rows()
    expected_counts = accumulate_job_counts(jobs, [manifest.counts.jobs for manifest in manifests[1:]])
    for (parent, manifest), counts in zip(pairwise(manifests), expected_counts, strict=True):
        content = parent.content
        for label, digest, selected, *_ in rows[parent.counts.jobs : counts.jobs]:
            content = extend_content_digest(content, label, digest, selected)
        *retained_parts, part = manifest.parts
        row_count = counts.observed - sum(each.rows for each in retained_parts)
        if (
            (manifest.parent, manifest.first_version) != (parent.identity, parent.first_version)
            or (manifest.counts, manifest.content) != (counts, content)
            or (manifest.grouped, True) != rows[counts.jobs - 1][3:]
            or tuple(retained_parts) != parent.parts[: len(retained_parts)]
            or (part.version, part.rows, part.head) != (manifest.version, row_count, None)
        ):
            return False
    return True


def _match_files(previous: History, run: Sequence[History], table: TableName, rows: pl.DataFrame) -> bool:
    """`rows` are the rows of `table` that `run` adds."""
    ends = {history.manifest.version: _count_rows(history, table) - _count_rows(previous, table) for history in run}
    earlier_parts = previous.manifest.parts
    slices: dict[Path, pl.DataFrame] = {}
    pending_row_count = 0
    for history in run:
        *retained_parts, part = history.manifest.parts
        path, end = history.get_part_path(part, table), ends[part.version]
        if retained_parts and (retained_parts[-1].version in ends or retained_parts[-1] == earlier_parts[-1]):
            slices[path] = rows[ends.get(retained_parts[-1].version, 0) : end]
            pending_row_count += slices[path].height
        else:
            merged_rows = previous.scan_parts(earlier_parts[len(retained_parts) :], table)
            if not have_equal_rows(scan_parquet_files([path]), pl.concat([merged_rows, rows[:end].lazy()])):
                return False
        if slices and (pending_row_count > _SCAN_ROWS or history is run[-1]):
            if not _match_slices(slices):
                return False
            slices, pending_row_count = {}, 0
    return True


def _match_slices(slices: dict[Path, pl.DataFrame]) -> bool:
    stored_rows = scan_parquet_files(list(slices), include_file_paths=_FILE_COLUMN).collect()
    row_counts = stored_rows.drop_in_place(_FILE_COLUMN).rle().struct.field("len").to_list()
    expected_rows = pl.concat(slices.values())
    return (
        row_counts == [rows.height for rows in slices.values() if rows.height]
        and stored_rows.schema == expected_rows.schema
        and stored_rows.equals(expected_rows)
    )


def _count_rows(history: History, table: TableName) -> int:
    counts = history.manifest.counts
    return {"observations": counts.observed, "jobs": counts.jobs, "native": counts.replayable}[table]
