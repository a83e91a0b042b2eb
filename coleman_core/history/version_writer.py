"""Stage 5 of an import: writes and publishes a version."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from coleman_core import progress
from coleman_core.history.append import HistoryDelta
from coleman_core.history.models import TABLE_NAMES, HistoryManifest, HistoryPart, ImportOptions, SourceFile
from coleman_core.history.repository import MANIFEST_NAME, History, get_history_directory, get_version_directory
from coleman_core.history.source_staging import publish_sources
from coleman_core.history.version_content import build_manifest, build_part_table, count_retained_parts, list_kept_parts
from coleman_core.store.artifacts import ManifestFile, publish_artifact
from coleman_core.store.file_records import FileRecord, compute_file_record
from coleman_core.store.workspace import Workspace

MANIFEST_FILE = ManifestFile(MANIFEST_NAME, HistoryManifest)


def publish_version(
    workspace: Workspace,
    name: str,
    delta: HistoryDelta,
    previous: History | None,
    files: Sequence[SourceFile],
    options: ImportOptions,
    added_times: Mapping[str, int],
    removed: Sequence[str] = (),
) -> History | None:
    """Publish the sources, then the version after `previous`. Return None if another writer was first."""
    kept_parts = list_kept_parts(previous, delta.kept_jobs)
    retained_count = count_retained_parts(kept_parts, int(delta.jobs["observed"].sum()))
    retained_parts, merged_parts = kept_parts[:retained_count], kept_parts[retained_count:]
    if previous:
        previous.verify_parts("observations", retained_count)
        previous.verify_parts("native", retained_count)

    def write_files(staging_directory: Path) -> HistoryManifest:
        records = _write_tables(staging_directory, delta, previous, merged_parts)
        row_count = delta.counts.observed - sum(part.rows for part in retained_parts)
        parts = [*retained_parts, HistoryPart(version=delta.version, rows=row_count, head=None, **records)]
        publish_sources(workspace, files)
        sources = [file.source for file in files]
        return build_manifest(name, delta, previous, sources, options, parts, removed, added_times)

    root = get_history_directory(workspace, name)
    manifest = publish_artifact(workspace, get_version_directory(root, delta.version), MANIFEST_FILE, write_files)
    return History(root, manifest) if manifest else None


def _write_tables(
    directory: Path, delta: HistoryDelta, previous: History | None, merged_parts: Sequence[HistoryPart]
) -> dict[str, FileRecord]:
    records: dict[str, FileRecord] = {}
    with progress.track_task("Writing Parquet", len(TABLE_NAMES)) as advance:
        for table in TABLE_NAMES:
            path = directory / f"{table}.parquet"
            # Streamed, because `write_parquet` would hold a table of up to 100 million rows in memory.
            with path.open("wb") as file:
                build_part_table(delta, previous, merged_parts, table).sink_parquet(file)
            records[table] = compute_file_record(path)
            advance(1)
    return records
