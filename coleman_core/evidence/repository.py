"""The paths of a trial's files, the identities of its documents, and listings that read no file.

Every ID is validated before it becomes part of a path.
"""

import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from coleman_core.errors import ColemanError
from coleman_core.evidence.recipe import ROLES
from coleman_core.harnesses.base import Role
from coleman_core.store.digests import digest_bytes, digest_json
from coleman_core.store.documents import Model
from coleman_core.store.findings import Rule
from coleman_core.store.identifiers import list_identifiers, validate_identifier
from coleman_core.store.workspace import Workspace

COMPLETION_FILE = "complete.json"

MISPLACED = Rule("evidence.misplaced", "A document belongs to another trial, cell or role than its directory does.")


# The release and a report's layout change no result, and an image's fingerprint follows from its ID.
_EXCLUDED_FROM_IDENTITY: dict[str, Any] = {
    "made_by": True,
    "report": True,
    "test_order": True,
    "runtime": {"image_fingerprint"},
}


def compute_identity(document: Model) -> str:
    """Fields at their defaults are excluded, so that adding a field changes no stored identity."""
    return digest_json(document.model_dump(mode="json", exclude=_EXCLUDED_FROM_IDENTITY, exclude_defaults=True))


def get_trial_directory(workspace: Workspace, trial: str) -> Path:
    return workspace.output / "trials" / validate_identifier("trial ID", trial)


@lru_cache(maxsize=16)
def _format_cell_path(trial: str, cell: str) -> str:
    return f"trials/{validate_identifier('trial ID', trial)}/cells/{validate_identifier('cell ID', cell)}"


def format_cell_directory(workspace: Workspace, trial: str, cell: str) -> str:
    """Joining and formatting a `Path` takes longer than reading a small file does."""
    return f"{workspace.output}/{_format_cell_path(trial, cell)}"


def get_cell_directory(workspace: Workspace, trial: str, cell: str) -> Path:
    return Path(format_cell_directory(workspace, trial, cell))


@dataclass(frozen=True)
class CaptureKey:
    """Identifies one capture: a role's whole suite or, if `only` is set, that one test run alone."""

    trial: str
    cell: str
    role: str
    only: str | None = None

    def __post_init__(self) -> None:
        validate_identifier("trial ID", self.trial)
        validate_identifier("cell ID", self.cell)
        if self.role not in ROLES:
            raise ColemanError(f"{self.role!r} is not a role: use buggy or fixed.")

    def __str__(self) -> str:
        return f"{self.cell}/{self.role}" + (f" ({self.only} alone)" if self.only else "")

    @property
    def relative_path(self) -> str:
        """From the cell's directory."""
        return f"alone/{digest_bytes(self.only.encode())[:32]}/{self.role}" if self.only else self.role

    def format_directory(self, workspace: Workspace) -> str:
        return f"{format_cell_directory(workspace, self.trial, self.cell)}/{self.relative_path}"

    def get_directory(self, workspace: Workspace) -> Path:
        return Path(self.format_directory(workspace))


@dataclass(frozen=True)
class TrialInventory:
    trial: str
    cells: list[str]
    captures: list[tuple[str, Role]]
    datasets: list[str]
    indexes: list[str]
    complete: bool


def list_trial_ids(workspace: Workspace) -> list[str]:
    return list_identifiers(workspace.output / "trials")


def is_trial_complete(workspace: Workspace, trial: str) -> bool:
    """A complete trial never changes again."""
    return (get_trial_directory(workspace, trial) / COMPLETION_FILE).exists()


def list_trial_inventory(workspace: Workspace, trial: str) -> TrialInventory:
    """List what a trial's directory contains. It reads no file, so a sensor can poll it."""
    directory, complete = get_trial_directory(workspace, trial), is_trial_complete(workspace, trial)
    cells, indexes = list_identifiers(directory / "cells"), list_identifiers(directory / "index", ".json")

    def has_path(relative_path: str) -> bool:
        return os.access(f"{directory}/cells/{relative_path}", os.F_OK)

    # Later stages first: whatever is listed then has its inputs listed too, even while a collector writes.
    datasets = [cell for cell in cells if has_path(f"{cell}/dataset")]
    captures = [(cell, role) for cell in cells for role in ROLES if has_path(f"{cell}/{role}/result")]
    return TrialInventory(trial, cells, captures, datasets, indexes, complete)
