"""Stage 2 of an import, for its builds' metadata: stages it, with only the changes that are not stored yet."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from coleman_core import progress
from coleman_core.errors import ColemanError
from coleman_core.history.build_metadata import BUILD_LABEL, BuildMetadata, apply_metadata
from coleman_core.history.changed_files import Changes, normalize_changes, read_changes_file
from coleman_core.history.git_changes import find_git_changes
from coleman_core.history.input_discovery import write_frame
from coleman_core.history.models import ChangedPath, SourceFile
from coleman_core.history.request import ImportRequest
from coleman_core.history.source_staging import describe_staged_file
from coleman_core.store.digests import encode_canonical_json


def stage_metadata(
    staging_directory: Path,
    request: ImportRequest,
    files: Sequence[SourceFile],
    jobs: pl.DataFrame,
    stored_jobs: pl.DataFrame,
) -> list[SourceFile]:
    """`files` are the staged inputs, and `jobs` their jobs. Return no file if there is nothing to state."""
    metadata = BuildMetadata(
        variant=_strip_text(request.variant),
        commit=_strip_text(request.commit),
        branch=_strip_text(request.branch),
        is_labeled=request.build is not None,
    )
    new_labels = jobs["job"].filter(~apply_metadata(jobs, metadata)["job"].is_in(stored_jobs["job"].implode()))
    labels = (jobs["job"] if jobs.height == 1 else new_labels).to_list()
    if request.build and not files:
        labels = [request.build.strip()]
    changes = _read_changes(staging_directory, request, files)
    if request.detect and request.changes is None and files and files[0].source.kind == "reports" and len(new_labels):
        detected_changes = find_git_changes(Path(), None, set(stored_jobs["commit"]))
        changes = normalize_changes(detected_changes, "Git's changes") if detected_changes else {}
    if isinstance(changes, tuple):
        changes = dict.fromkeys(_require_one_build(labels, "A list of changed paths"), changes)
    if changes and request.changes is not None:
        _check_labels(changes, {*jobs["job"], *stored_jobs.select(BUILD_LABEL).to_series()})
    staged_files, function_maps = [], {}
    if request.function_map is not None:
        file = _stage_function_map(staging_directory / "function-map", request.function_map)
        function_maps = dict.fromkeys(_require_one_build(labels, "--function-map"), file.source.sha256)
        staged_files = [file] if function_maps else []
    metadata = metadata.model_copy(
        update={"changes": _select_new_changes(changes, new_labels, stored_jobs), "function_maps": function_maps}
    )
    if metadata == BuildMetadata():
        return []
    path = staging_directory / "metadata"
    path.write_bytes(encode_canonical_json(metadata.model_dump(mode="json", exclude_defaults=True)))
    return [describe_staged_file(path, "metadata", "build metadata"), *staged_files]


def _strip_text(text: str | None) -> str | None:
    """A CI variable that is not set expands to an empty text."""
    return " ".join((text or "").encode(errors="replace").decode().split()) or None


def _read_changes(
    staging_directory: Path, request: ImportRequest, files: Sequence[SourceFile]
) -> Mapping[str, Changes] | Changes:
    files_by_kind = {file.source.kind: file for file in files}
    commit_file = files_by_kind.get("commits")
    match request.changes:
        case tuple() as changes:
            return normalize_changes(changes, "The changes")
        case str() as path:
            return read_changes_file(Path(path), path, commit_file, request.options.encoding)
        case None:
            patches = files_by_kind.get("patches")
            return read_changes_file(patches.path, patches.label, commit_file) if patches else {}
        case frame:
            return read_changes_file(write_frame(staging_directory / "changes", frame), "The changes", commit_file)


def _require_one_build(labels: list[str], subject: str) -> list[str]:
    if len(labels) > 1:
        raise ColemanError(
            f"{subject} describes one build, but the input has {len(labels)} new ones. Add each separately."
        )
    if not labels:
        progress.report_message(f"{subject} is not stored, because the input has no new build.")
    return labels


def _check_labels(changes: Mapping[str, Changes], known_labels: set[str]) -> None:
    unknown_labels = [label for label in changes if label not in known_labels]
    if len(unknown_labels) == len(changes):
        raise ColemanError(
            f"No BuildId of the changes, such as {unknown_labels[0]!r}, is a build's label. Check --changes."
        )
    if unknown_labels:
        progress.report_message(
            f"Changes that match no build are skipped: {len(unknown_labels):,} labels, such as {unknown_labels[0]}."
        )


def _select_new_changes(
    changes: Mapping[str, Changes], new_labels: pl.Series, stored_jobs: pl.DataFrame
) -> dict[str, Changes]:
    selected_labels = set(new_labels)
    listed_jobs = stored_jobs.select(BUILD_LABEL, "changes").filter(pl.nth(0).is_in(list(changes)))
    for label, stored_changes in listed_jobs.iter_rows():
        if stored_changes is None or set(changes[label]) - {ChangedPath(*row.values()) for row in stored_changes}:
            selected_labels.add(label)
    return {label: paths for label, paths in changes.items() if label in selected_labels}


def _stage_function_map(staged_path: Path, path: str) -> SourceFile:
    if not Path(path).is_file():
        raise ColemanError(f"{path} is not a regular file. Check --function-map.")
    return describe_staged_file(shutil.copyfile(path, staged_path), "function_map", "function map")
