"""What the store holds for each partition of the fault evidence, and its metadata. This module only reads."""

from collections import Counter
from functools import partial
from pathlib import Path

import polars as pl

from coleman_assets.metadata import Metadata, build_table_metadata
from coleman_assets.partitions import parse_cell_key, parse_role_key
from coleman_assets.stored_asset import StoredResult
from coleman_assets.sync.fingerprints import cache_by_file
from coleman_core.evidence.captures import CAPTURE_MANIFEST, RESULT_DIRECTORY, read_capture
from coleman_core.evidence.datasets import DATASET_MANIFEST, DatasetManifest, get_dataset_directory
from coleman_core.evidence.index import TrialIndex, list_index_paths, load_index
from coleman_core.evidence.inputs import CellInputs, get_inputs_directory, read_inputs
from coleman_core.evidence.observations import list_observations
from coleman_core.evidence.plans import PLAN_MANIFEST, CellContext, TrialPlan, read_context, read_plan_directory
from coleman_core.evidence.queries import query_matrix
from coleman_core.evidence.repository import CaptureKey, compute_identity, get_trial_directory
from coleman_core.evidence.triggers import add_trigger_column, sort_by_relevance
from coleman_core.store.file_records import verify_file
from coleman_core.store.identifiers import list_visible_names
from coleman_core.store.workspace import Workspace

_MAX_DIAGNOSTIC_LENGTH = 1500

_read_plan = cache_by_file(read_plan_directory, PLAN_MANIFEST.name)


def load_plan(workspace: Workspace, trial: str) -> TrialPlan:
    """Every partition of a trial needs the plan, whose size grows with their number, so it is cached."""
    return _read_plan(get_trial_directory(workspace, trial))


def build_sources_result(workspace: Workspace, inputs: CellInputs) -> StoredResult:
    identity = compute_identity(inputs)
    path = get_inputs_directory(workspace, inputs.cell) / f"{identity}.json"

    def build_metadata() -> Metadata:
        rows = [(part, pinned.origin, pinned.sha256) for part, pinned in inputs.list_pins()]
        pins = pl.DataFrame(rows, ["part", "origin", "sha256"], orient="row")
        return {"sources": pins.height, "path": path} | build_table_metadata("pins", pins)

    return StoredResult(identity, path, build_metadata)


def list_sources_results(workspace: Workspace, cell: str) -> list[StoredResult]:
    directory = get_inputs_directory(workspace, cell)
    paths = sorted((directory / name for name in list_visible_names(directory)), key=lambda path: path.stat().st_mtime)
    return [build_sources_result(workspace, read_inputs(path)) for path in paths]


def list_plan_results(workspace: Workspace, trial: str) -> list[StoredResult]:
    plan, path = load_plan(workspace, trial), get_trial_directory(workspace, trial) / PLAN_MANIFEST.name
    metadata = {"cells": len(plan.cells), "imported": plan.imported, "path": path}
    return [StoredResult(compute_identity(plan), path, lambda: metadata)]


def _build_placeholder(workspace: Workspace, trial: str, status: str) -> StoredResult:
    """A partition with nothing to do is materialized, or its trial would never show as complete."""
    path = get_trial_directory(workspace, trial) / PLAN_MANIFEST.name
    return StoredResult(status.partition(":")[0], path, lambda: {"status": status, "path": path})


def list_capture_results(workspace: Workspace, key: str) -> list[StoredResult]:
    capture_key = CaptureKey(*parse_role_key(key))
    plan = load_plan(workspace, capture_key.trial)
    if capture_key.cell not in plan.cells:
        return [_build_placeholder(workspace, plan.trial, "unplanned: this trial's plan has no such cell")]
    if plan.imported:
        return [_build_placeholder(workspace, plan.trial, "imported: this trial's tests ran elsewhere")]
    directory = capture_key.get_directory(workspace) / RESULT_DIRECTORY
    if not directory.exists():
        return []
    identity = compute_identity(CAPTURE_MANIFEST.read(directory))
    return [StoredResult(identity, directory, partial(_build_capture_metadata, workspace, plan, capture_key))]


def _build_capture_metadata(workspace: Workspace, plan: TrialPlan, key: CaptureKey) -> Metadata:
    context = read_context(workspace, plan, key.cell)
    assert isinstance(context, CellContext)
    capture = read_capture(workspace, key, context)
    observations = list_observations(capture)
    metadata: Metadata = {"status": capture.status, "tests": len(observations), "path": capture.directory}
    metadata |= Counter(observation.outcome for observation in observations)
    if capture.execution:
        metadata["process seconds"] = capture.execution.process.elapsed_ns / 1e9
    if not capture.complete:
        metadata["output"] = capture.read_output()[-_MAX_DIAGNOSTIC_LENGTH:]
    rows = [
        (observation.test, observation.outcome, (observation.diagnostic or "")[-_MAX_DIAGNOSTIC_LENGTH:])
        for observation in observations
        if observation.outcome != "pass"
    ]
    if rows:
        metadata |= build_table_metadata(
            "not passed", pl.DataFrame(rows, ["test", "outcome", "diagnostic"], orient="row")
        )
    return metadata


def list_dataset_results(workspace: Workspace, key: str) -> list[StoredResult]:
    trial, cell = parse_cell_key(key)
    if cell not in load_plan(workspace, trial).cells:
        return [_build_placeholder(workspace, trial, "unplanned: this trial's plan has no such cell")]
    directory = get_dataset_directory(workspace, trial, cell)
    if not directory.exists():
        return []
    manifest = DATASET_MANIFEST.read(directory)
    return [
        StoredResult(
            compute_identity(manifest.summary), directory, partial(_build_dataset_metadata, directory, manifest)
        )
    ]


def _build_dataset_metadata(directory: Path, manifest: DatasetManifest) -> Metadata:
    pairs, observations = (
        pl.read_parquet(verify_file(directory / f"{name}.parquet", getattr(manifest.files, name)).read_bytes())
        for name in ("pairs", "observations")
    )
    pairs = sort_by_relevance(add_trigger_column(pairs, observations)).drop("trial", "cell")
    return {
        "triggers": pairs["trigger"].count(),
        **manifest.summary.counts.model_dump(),
        **manifest.summary.statuses,
        "dagster/row_count": manifest.summary.observations,
        "path": directory,
        **build_table_metadata("pairs", _drop_empty_columns(pairs)),
    }


def build_index_result(workspace: Workspace, index: TrialIndex) -> StoredResult:
    def build_metadata() -> Metadata:
        matrix = query_matrix(workspace, index.document.trial).drop("trial")
        return {
            "triggers": matrix["triggers"].sum(),
            "complete": index.complete,
            "dagster/row_count": matrix.height,
            **index.document.model_dump(include={"faults", "projects"}),
            "expected": matrix["expected"].sum(),
            "path": index.path,
            **build_table_metadata("matrix", _drop_empty_columns(matrix)),
        }

    return StoredResult(index.path.stem, index.path, build_metadata)


def list_index_results(workspace: Workspace, trial: str) -> list[StoredResult]:
    """Only the index with the most datasets is current."""
    indexes = [load_index(path) for path in list_index_paths(workspace, trial)]
    indexes.sort(key=lambda index: sum(entry.dataset is not None for entry in index.document.cells))
    return [build_index_result(workspace, index) for index in indexes[-1:]]


def _drop_empty_columns(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([column for column in frame if column.count() or frame.is_empty()])
