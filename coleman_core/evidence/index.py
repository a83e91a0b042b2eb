"""A trial's matrix index, and `complete.json`, which records that every role was collected."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import NonNegativeInt

from coleman_core.evidence.datasets import (
    Dataset,
    DatasetSummary,
    EvidenceClaims,
    format_dataset_directory,
    get_dataset_directory,
    iter_valid_datasets,
    read_dataset,
)
from coleman_core.evidence.plans import CellContext, ImportedContext, TrialPlan, read_context, read_plan
from coleman_core.evidence.repository import COMPLETION_FILE, compute_identity, get_trial_directory, is_trial_complete
from coleman_core.sources.cache import verify_cached_file
from coleman_core.store.documents import Document, Identifier, Model, Sha256, encode_document, read_document
from coleman_core.store.findings import Rule, RuleViolationError
from coleman_core.store.identifiers import list_visible_names
from coleman_core.store.publish import publish_bytes
from coleman_core.store.workspace import Workspace

WRONG_INDEX = Rule("evidence.wrong-index", "An index does not match the plan and the datasets, or is misnamed.")
NOT_COMPLETE = Rule("evidence.not-complete", "complete.json exists although a role was not collected.")


class IndexEntry(Model):
    cell: Identifier
    project: str
    fault: str
    dependence_group: str
    # All three are empty for a cell that had no dataset when the index was made.
    dataset: Sha256 | None
    packets: dict[str, Sha256]
    summary: DatasetSummary | None


class IndexDocument(Document, EvidenceClaims):
    trial: Identifier
    plan: Sha256
    cells: list[IndexEntry]
    # Cells that repeat a fault, and tests, are not counted as more faults or projects.
    faults: NonNegativeInt
    projects: NonNegativeInt
    dependence_groups: NonNegativeInt

    @property
    def all_collected(self) -> bool:
        return all(entry.summary and entry.summary.complete for entry in self.cells)


class CompletionMarker(Document):
    index: Sha256


@dataclass(frozen=True)
class TrialIndex:
    path: Path
    document: IndexDocument
    complete: bool


class TrialVerifier:
    """Verifies a trial's cells and cached sources, each once."""

    def __init__(self, workspace: Workspace, plan: TrialPlan) -> None:
        self.workspace, self.plan = workspace, plan
        self.directory = get_trial_directory(workspace, plan.trial)
        self._verified_digests: set[str] = set()
        self._indexes: dict[Path, IndexDocument] = {}
        self._entries: dict[tuple[str, bool], IndexEntry] = {}

    def verify_sources(self, context: CellContext | ImportedContext) -> None:
        for sha256 in sorted(context.source_digests - self._verified_digests):
            verify_cached_file(self.workspace, sha256)
            self._verified_digests.add(sha256)

    def has_dataset(self, cell: str) -> bool:
        return self.is_verified(cell) or os.access(
            format_dataset_directory(self.workspace, self.plan.trial, cell), os.F_OK
        )

    def is_verified(self, cell: str) -> bool:
        return (cell, True) in self._entries

    def add_dataset(self, dataset: Dataset) -> None:
        self.verify_sources(dataset.context)
        self._entries[dataset.summary.cell, True] = _build_entry(dataset.context, dataset)

    def add_valid_datasets(self) -> None:
        """Verify the stored datasets ahead of `verify_cell`, which is slower, and reports the invalid ones."""
        cells = [cell for cell in self.plan.cells if not self.is_verified(cell) and self.has_dataset(cell)]
        for dataset in iter_valid_datasets(self.workspace, self.plan, cells):
            with suppress(RuleViolationError):
                self.add_dataset(dataset)

    def verify_cell(self, cell: str, with_dataset: bool) -> IndexEntry:
        if (cell, with_dataset) not in self._entries:
            dataset = read_dataset(self.workspace, self.plan, cell) if with_dataset else None
            context = dataset.context if dataset else read_context(self.workspace, self.plan, cell)
            self.verify_sources(context)
            self._entries[cell, with_dataset] = _build_entry(context, dataset)
        return self._entries[cell, with_dataset]

    def compute_index(self, with_dataset: Mapping[str, bool]) -> IndexDocument:
        entries = [self.verify_cell(cell, with_dataset.get(cell, False)) for cell in sorted(self.plan.cells)]
        return IndexDocument(
            trial=self.plan.trial,
            plan=compute_identity(self.plan),
            cells=entries,
            faults=len({(entry.project, entry.fault) for entry in entries}),
            projects=len({entry.project for entry in entries}),
            dependence_groups=len({entry.dependence_group for entry in entries}),
        )

    def verify_index(self, path: Path) -> IndexDocument:
        if path in self._indexes:
            return self._indexes[path]
        stored = read_document(path, IndexDocument)
        expected = self.compute_index({entry.cell: entry.dataset is not None for entry in stored.cells})
        matches = stored == expected and path.stem == compute_identity(expected)
        WRONG_INDEX.require(matches, path, "the index differs from the one recomputed from the plan and the datasets")
        return self._indexes.setdefault(path, stored)

    def verify_completion(self) -> None:
        path = self.directory / COMPLETION_FILE
        if path.exists():
            index = self.verify_index(self.directory / "index" / f"{read_document(path, CompletionMarker).index}.json")
            NOT_COMPLETE.require(index.all_collected, path, "not every role of the plan was collected")


def _build_entry(context: CellContext | ImportedContext, dataset: Dataset | None) -> IndexEntry:
    fault, captures = context.recipe, dataset.captures[:2] if dataset else []
    return IndexEntry(
        cell=fault.id,
        project=fault.project,
        fault=fault.fault,
        dependence_group=fault.dependence_group or fault.project,
        dataset=dataset.identity if dataset else None,
        packets={capture.key.role: capture.execution.packet.sha256 for capture in captures if capture.execution},
        summary=dataset.summary if dataset else None,
    )


def list_index_paths(workspace: Workspace, trial: str) -> list[Path]:
    """List the trial's indexes: one for each stage at which it was indexed."""
    directory = get_trial_directory(workspace, trial) / "index"
    return [directory / name for name in list_visible_names(directory)]


def publish_index(workspace: Workspace, trial: str, datasets: Iterable[Dataset] = ()) -> TrialIndex:
    """Validate the whole trial and index it. A cell without a dataset gets an empty entry.

    `datasets` were just published or verified by the caller, and are not computed again.
    """
    verifier = TrialVerifier(workspace, read_plan(workspace, trial))
    for dataset in datasets:
        verifier.add_dataset(dataset)
    verifier.add_valid_datasets()
    for path in list_index_paths(workspace, trial):
        verifier.verify_index(path)
    verifier.verify_completion()
    index = verifier.compute_index({cell: verifier.has_dataset(cell) for cell in verifier.plan.cells})
    path = verifier.directory / "index" / f"{compute_identity(index)}.json"
    if not path.exists():
        publish_bytes(path, encode_document(index))
    if index.all_collected and not (completion_path := verifier.directory / COMPLETION_FILE).exists():
        publish_bytes(completion_path, encode_document(CompletionMarker(index=compute_identity(index))))
    return TrialIndex(path, index, index.all_collected)


def load_index(path: Path) -> TrialIndex:
    """Read a stored index and verify its checksum. `TrialVerifier` compares it with the datasets."""
    document = read_document(path, IndexDocument)
    return TrialIndex(path, document, document.all_collected)


def was_dataset_published(workspace: Workspace, trial: str, cell: str) -> bool:
    """Whether the cell's dataset exists, or `complete.json` or an index depends on it."""
    if get_dataset_directory(workspace, trial, cell).exists() or is_trial_complete(workspace, trial):
        return True
    entries = (entry for path in list_index_paths(workspace, trial) for entry in load_index(path).document.cells)
    return any(entry.cell == cell and entry.dataset is not None for entry in entries)
