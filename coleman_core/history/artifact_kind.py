"""Histories, as a kind of stored artifact."""

from collections.abc import Iterator
from pathlib import Path

from coleman_core.history.native_view import UNLISTED_NATIVE_FILE
from coleman_core.history.repository import (
    MISPLACED_MANIFEST,
    WRONG_IDENTITY,
    get_declaration_path,
    get_history_directory,
    list_versions,
    read_declaration,
    read_version,
)
from coleman_core.history.validation import (
    COUNT_MISMATCH,
    MANIFEST_MISMATCH,
    ROW_MISMATCH,
    SOURCE_MISMATCH,
    validate_history,
)
from coleman_core.sources.cache import get_cache_path
from coleman_core.store.artifacts import ArtifactKind
from coleman_core.store.workspace import Workspace


def _list_references(workspace: Workspace, name: str) -> Iterator[Path]:
    if get_declaration_path(workspace, name).exists():
        yield from (get_cache_path(workspace, source.sha256) for source in read_declaration(workspace, name).sources)
    root = get_history_directory(workspace, name)
    for version in list_versions(root):
        yield from (get_cache_path(workspace, source.sha256) for source in read_version(root, version).manifest.sources)


HISTORIES = ArtifactKind(
    validate=validate_history,
    rules=(
        MANIFEST_MISMATCH,
        COUNT_MISMATCH,
        WRONG_IDENTITY,
        MISPLACED_MANIFEST,
        ROW_MISMATCH,
        SOURCE_MISMATCH,
        UNLISTED_NATIVE_FILE,
    ),
    list_references=_list_references,
)
