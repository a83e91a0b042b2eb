"""Fault comparisons, as a kind of stored artifact."""

from collections.abc import Iterator
from pathlib import Path

from coleman_core.evidence.coverage.repository import get_coverage_directory
from coleman_core.evidence.repository import get_cell_directory
from coleman_core.fault_comparison.repository import IDENTITY_RULE, ROOT_DIRECTORY, read_fault_comparison
from coleman_core.fault_comparison.validation import TABLE_RULE, TEXT_RULE, validate_fault_comparison
from coleman_core.sources.cache import get_cache_path
from coleman_core.store.artifacts import ArtifactKind
from coleman_core.store.workspace import Workspace


def _list_references(workspace: Workspace, name: str) -> Iterator[Path]:
    key = read_fault_comparison(workspace.output / ROOT_DIRECTORY / name).manifest.subject
    yield from (get_cache_path(workspace, digest) for digest in key.cached_digests)
    yield from (get_cell_directory(workspace, each.trial, each.cell) for each in key.inputs)
    yield from (get_coverage_directory(workspace, each.trial) / each.cell for each in key.inputs if each.coverage)


FAULT_COMPARISONS = ArtifactKind(
    validate=lambda workspace, name: validate_fault_comparison(workspace, workspace.output / ROOT_DIRECTORY / name),
    rules=(IDENTITY_RULE, TABLE_RULE, TEXT_RULE),
    list_references=_list_references,
)
