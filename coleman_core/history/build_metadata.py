"""What an import states about its builds besides their rows. It is cached as a source, and so is in the identity."""

from collections.abc import Sequence

import polars as pl
from pydantic import Field

from coleman_core.history.models import ChangedPath, SourceFile
from coleman_core.history.schemas import JOB_RECORD_SCHEMA
from coleman_core.store.documents import Model, Sha256

# The label of a job's build, which the variants of a matrix share.
BUILD_LABEL = pl.coalesce("build_label", "job")


class BuildMetadata(Model):
    # These three apply to every job of the import.
    variant: str | None = None
    commit: str | None = None
    branch: str | None = None
    # True if --build gave the label. More reports with that label then join the build.
    is_labeled: bool = False
    # By build label. The build may also be a stored one.
    changes: dict[str, tuple[ChangedPath, ...]] = Field(default_factory=dict)
    # By the label of a job of the import: the digest of a cached file.
    function_maps: dict[str, Sha256] = Field(default_factory=dict)


def read_metadata(files: Sequence[SourceFile]) -> BuildMetadata:
    path = next((file.path for file in files if file.source.kind == "metadata"), None)
    return BuildMetadata.model_validate_json(path.read_bytes()) if path else BuildMetadata()


def apply_metadata(jobs: pl.DataFrame, metadata: BuildMetadata) -> pl.DataFrame:
    return jobs if metadata == BuildMetadata() else apply_job_metadata(jobs, [metadata] * jobs.height)


def apply_job_metadata(jobs: pl.DataFrame, job_metadata: Sequence[BuildMetadata]) -> pl.DataFrame:
    """Fill in the columns of parsed `jobs`. A variant of a labeled build is a job of its own: `7 [linux]`."""
    records = []
    for (label, reports), metadata in zip(jobs.select("job", "reports").iter_rows(), job_metadata, strict=True):
        has_build_label = metadata.is_labeled or (reports is None and metadata.variant is not None)
        function_map = metadata.function_maps.get(label)
        records.append(
            {
                "job": f"{label} [{metadata.variant}]" if has_build_label and metadata.variant else label,
                "build_label": label if has_build_label else None,
                "variant": metadata.variant,
                "commit": metadata.commit,
                "branch": metadata.branch,
                "changes": encode_changes(metadata.changes.get(label)),
                "function_maps": function_map and [function_map],
            }
        )
    return (
        jobs.with_columns(pl.DataFrame(records, {name: JOB_RECORD_SCHEMA[name] for name in records[0]}))
        if records
        else jobs
    )


def encode_changes(changes: Sequence[ChangedPath] | None) -> list[dict[str, str | None]] | None:
    """Return a value of the jobs' column `changes`, in which None means unknown."""
    return None if changes is None else [{"Path": path, "OldPath": old_path} for path, old_path in changes]
