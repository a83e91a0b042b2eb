"""Comparison reports, as a kind of stored artifact."""

from collections.abc import Iterator
from pathlib import Path

from coleman_core.comparison.repository import IDENTITY_RULE, get_comparison_directory, read_comparison
from coleman_core.comparison.validation import TABLE_RULE, TEXT_RULE, validate_comparison
from coleman_core.history import repository as histories
from coleman_core.replay.successors import locate_replay
from coleman_core.store.artifacts import ArtifactKind
from coleman_core.store.findings import Finding
from coleman_core.store.workspace import Workspace


def _validate_entry(workspace: Workspace, name: str) -> list[Finding]:
    return validate_comparison(workspace, get_comparison_directory(workspace, name).with_name(name))


def _list_references(workspace: Workspace, name: str) -> Iterator[Path]:
    for each in read_comparison(get_comparison_directory(workspace, name)).manifest.subject.inputs:
        root = histories.get_history_directory(workspace, each.name)
        yield histories.get_version_directory(root, each.version)
        yield locate_replay(workspace, histories.read_version(root, each.version), each.replay)


COMPARISONS = ArtifactKind(
    validate=_validate_entry, rules=(IDENTITY_RULE, TABLE_RULE, TEXT_RULE), list_references=_list_references
)
