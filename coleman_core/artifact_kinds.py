"""The table of everything that the store holds. Validation, the audit and Dagster's sensor and checks iterate it."""

from pkgutil import resolve_name
from typing import NamedTuple

from coleman_core.sources import cache
from coleman_core.store import documents, file_records
from coleman_core.store.artifacts import ArtifactKind
from coleman_core.store.findings import Rule
from coleman_core.store.identifiers import list_identifiers, list_visible_names
from coleman_core.store.workspace import Workspace

# By directory of the output. A kind comes after those that it references, and is imported only when it is used.
ARTIFACT_KINDS = {
    "sources": "coleman_core.evidence.artifact_kind:CELL_SOURCES",
    "trials": "coleman_core.evidence.artifact_kind:TRIALS",
    "coverage": "coleman_core.evidence.artifact_kind:COVERAGE",
    "histories": "coleman_core.history.artifact_kind:HISTORIES",
    "replays": "coleman_core.replay.artifact_kind:REPLAYS",
    "comparisons": "coleman_core.comparison.artifact_kind:COMPARISONS",
    "fault-comparisons": "coleman_core.fault_comparison.artifact_kind:FAULT_COMPARISONS",
    "audits": "coleman_core.audit.artifact_kind:AUDITS",
}

_SHARED_RULES = (
    documents.MISSING_FILE,
    documents.UNREADABLE_DOCUMENT,
    documents.UNKNOWN_SCHEMA,
    documents.CHECKSUM_MISMATCH,
    documents.INVALID_DOCUMENT,
    file_records.CHANGED_FILE,
    cache.NOT_CACHED,
    cache.CACHE_CHANGED,
)


class StoreEntry(NamedTuple):
    """One artifact at the top level of the output, such as `trials/t1`."""

    directory: str
    name: str

    def __str__(self) -> str:
        return f"{self.directory}/{self.name}"


def load_artifact_kind(directory: str) -> ArtifactKind:
    kind: ArtifactKind = resolve_name(ARTIFACT_KINDS[directory])
    return kind


def list_store_entries(workspace: Workspace) -> list[StoreEntry]:
    """List the non-empty entries of every kind, in the table's order. No file is read."""
    return [
        StoreEntry(directory, name)
        for directory in ARTIFACT_KINDS
        for name in list_identifiers(workspace.output / directory)
        if list_visible_names(workspace.output / directory / name)
    ]


def list_rules() -> dict[str, Rule]:
    kind_rules = (rule for directory in ARTIFACT_KINDS for rule in load_artifact_kind(directory).rules)
    return {rule.id: rule for rule in (*_SHARED_RULES, *kind_rules)}
