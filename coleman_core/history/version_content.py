"""What a version's files and manifest contain. The writer and the validator both compute it here.

A version's directory contains only the rows that it added or moved, so the cost of an append is proportional to its
size. To keep the parts few, a version also merges the preceding parts once they and it together have eight times the
rows of the oldest of them. Each row is then rewritten a logarithmic number of times. Earlier versions keep their files.
"""

from collections.abc import Mapping, Sequence

import polars as pl

from coleman_core import __version__
from coleman_core.history import models
from coleman_core.history.append import HistoryDelta
from coleman_core.history.models import (
    HistoryManifest,
    HistoryPart,
    HistorySource,
    ImportOptions,
    PartHead,
    TableName,
    compute_history_identity,
)
from coleman_core.history.repository import History
from coleman_core.store.digests import digest_bytes

_EMPTY_CONTENT_DIGEST = digest_bytes(b"")
_MERGE_RATIO = 8


def list_kept_parts(previous: History | None, kept_jobs: pl.DataFrame) -> list[HistoryPart]:
    """Return the parts of `previous` with the rows of `kept_jobs`. Of the last one, only a head may remain."""
    kept_row_count, first_row = int(kept_jobs["observed"].sum()), 0
    parts = []
    for part in previous.manifest.parts if previous else ():
        if first_row + part.rows <= kept_row_count:
            parts.append(part)
        elif first_row < kept_row_count:
            jobs = kept_jobs.filter(pl.col("observed").cum_sum() > first_row)
            head = PartHead(jobs=jobs.height, native=int(jobs["replayable"].sum()))
            parts.append(part.model_copy(update={"rows": kept_row_count - first_row, "head": head}))
        first_row += part.rows
    return parts


def count_retained_parts(parts: Sequence[HistoryPart], added_row_count: int) -> int:
    """Count the leading `parts` that the new version references. It merges the others into its own part."""
    remaining_row_count = added_row_count + sum(part.rows for part in parts)
    for index, part in enumerate(parts):
        if remaining_row_count >= _MERGE_RATIO * part.rows:
            return index
        remaining_row_count -= part.rows
    return len(parts)


def build_part_table(
    delta: HistoryDelta, previous: History | None, merged_parts: Sequence[HistoryPart], table: TableName
) -> pl.LazyFrame:
    """Return the rows of the new version's file: those of `merged_parts`, then those of `delta`."""
    if previous and merged_parts:
        return pl.concat([previous.scan_parts(merged_parts, table), delta.tables[table]])
    return delta.tables[table]


def compute_content_digest(kept_jobs: pl.DataFrame, jobs: pl.DataFrame, previous: History | None) -> str:
    """Digest the jobs one by one, so that the result is independent of the split into versions."""
    content = _EMPTY_CONTENT_DIGEST
    if previous and kept_jobs.height == previous.manifest.counts.jobs:
        content = previous.manifest.content
    else:
        jobs = pl.concat([kept_jobs, jobs])
    for label, job_digest, selected in jobs.select("job", "digest", "selected").iter_rows():
        content = extend_content_digest(content, label, job_digest, selected)
    return content


def extend_content_digest(content: str, label: str, job_digest: str, selected: bool) -> str:
    return digest_bytes(f"{content}{job_digest}{selected:d}{label}".encode())


def build_manifest(
    name: str,
    delta: HistoryDelta,
    previous: History | None,
    sources: Sequence[HistorySource],
    options: ImportOptions,
    parts: Sequence[HistoryPart],
    removed: Sequence[str] = (),
    added_times: Mapping[str, int] | None = None,
) -> HistoryManifest:
    parent = previous.identity if previous else None
    return HistoryManifest(
        name=name,
        version=delta.version,
        first_version=previous.manifest.first_version if previous else delta.version,
        identity=compute_history_identity(parent, sources, options, models.READER_VERSION, removed),
        parent=parent,
        reader_version=models.READER_VERSION,
        package=__version__,
        sources=tuple(sources),
        options=options,
        format=delta.format,
        order=delta.order,
        stable_builds=delta.stable_builds,
        removed=tuple(removed),
        added_times=dict(added_times or {}),
        counts=delta.counts,
        grouped=delta.grouped,
        content=compute_content_digest(delta.kept_jobs, delta.jobs, previous),
        parts=tuple(parts),
    )
