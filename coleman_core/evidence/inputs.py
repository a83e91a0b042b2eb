"""The stored record of a cell's pinned sources."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from coleman_core.evidence.repository import MISPLACED, compute_identity
from coleman_core.sources.spec import PinnedSource
from coleman_core.store.documents import Document, Identifier, encode_document, read_document
from coleman_core.store.identifiers import list_visible_names, validate_identifier
from coleman_core.store.publish import publish_bytes
from coleman_core.store.workspace import Workspace

CheckoutPart = Literal["buggy", "fixed", "fixture"]


class CellInputs(Document):
    cell: Identifier
    buggy: PinnedSource
    fixed: PinnedSource
    fixture: PinnedSource
    dependencies: list[PinnedSource]
    framework: list[PinnedSource]
    harness: PinnedSource
    overlays: list[PinnedSource] = Field(default_factory=list)
    patches: list[PinnedSource] = Field(default_factory=list)
    build_dependencies: list[PinnedSource] = Field(default_factory=list)
    # For a source whose recipe pins its `root` alone: that root with the pytest configuration above it.
    configurations: dict[CheckoutPart, PinnedSource] = Field(default_factory=dict)
    # A trial resumes with the runner that it pinned. Runners of protocol 1 (release 0.1.0) expect the subject and the
    # fixture in separate read-only directories, and their datasets pair tests by exact ID.
    runner_protocol: Literal[1, 2] = 1

    @property
    def source_digests(self) -> set[str]:
        return {pinned.sha256 for _, pinned in self.list_pins()}

    def list_pins(self) -> list[tuple[str, PinnedSource]]:
        """List each pin with the name of its use."""
        return [
            ("buggy", self.buggy),
            ("fixed", self.fixed),
            ("fixture", self.fixture),
            *(("dependency", pinned) for pinned in self.dependencies),
            *(("build_dependency", pinned) for pinned in self.build_dependencies),
            *(("framework", pinned) for pinned in self.framework),
            *(("overlay", pinned) for pinned in self.overlays),
            *(("patch", pinned) for pinned in self.patches),
            *(("configuration", pinned) for pinned in self.configurations.values()),
            ("harness", self.harness),
        ]


def get_inputs_directory(workspace: Workspace, cell: str) -> Path:
    return workspace.output / "sources" / validate_identifier("cell ID", cell)


def list_inputs_paths(workspace: Workspace, cell: str) -> list[Path]:
    """List every set of pins that the cell was acquired with."""
    directory = get_inputs_directory(workspace, cell)
    return [directory / name for name in list_visible_names(directory)]


def publish_inputs(workspace: Workspace, inputs: CellInputs) -> None:
    path = get_inputs_directory(workspace, inputs.cell) / f"{compute_identity(inputs)}.json"
    if path.exists():
        read_inputs(path)
    else:
        publish_bytes(path, encode_document(inputs))


def read_inputs(path: Path) -> CellInputs:
    inputs = read_document(path, CellInputs)
    matches_path = (inputs.cell, compute_identity(inputs)) == (path.parent.name, path.stem)
    MISPLACED.require(matches_path, path, "the pins do not match the file's name or directory")
    return inputs
