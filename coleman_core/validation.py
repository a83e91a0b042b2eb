"""Validates the whole store, or the trials, histories and paths that a user names. It only reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from coleman_core import progress
from coleman_core.artifact_kinds import StoreEntry, list_store_entries, load_artifact_kind
from coleman_core.errors import ColemanError
from coleman_core.sources.cache import validate_cache
from coleman_core.store.findings import Finding
from coleman_core.store.workspace import Workspace


@dataclass(frozen=True)
class ValidationResult:
    checked: list[str]
    findings: list[Finding]

    @property
    def ok(self) -> bool:
        return not self.findings


def validate_store(workspace: Workspace, targets: Sequence[str] = ()) -> ValidationResult:
    """A target is a trial ID, a history name or a path in the output. Without targets, the cache is validated too."""
    stored_entries = list_store_entries(workspace)
    selected = {entry for target in targets for entry in resolve_target(workspace, target, stored_entries)}
    entries = sorted(selected) or stored_entries
    findings = [] if targets else validate_cache(workspace)
    with progress.track_task("Validating", len(entries)) as advance:
        for entry in entries:
            findings += load_artifact_kind(entry.directory).validate(workspace, entry.name)
            advance(1)
    return ValidationResult(list(map(str, entries)), sorted(set(findings)))


def resolve_target(workspace: Workspace, target: str, entries: list[StoreEntry]) -> list[StoreEntry]:
    # Entries of `sources` are named after cells, which are not targets.
    if matches := [entry for entry in entries if entry.name == target and entry.directory != "sources"]:
        return matches
    path = Path(target).expanduser().resolve()
    if not path.exists():
        raise ColemanError(
            f"There is no trial, history or path {target!r}. See `coleman faults show` and `coleman history list`."
        )
    if matches := [entry for entry in entries if path.is_relative_to(workspace.output.joinpath(*entry))]:
        return matches
    raise ColemanError(f"{path} is not part of an artifact in {workspace.output}. Set COLEMAN_HOME to its workspace.")
