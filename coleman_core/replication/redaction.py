"""Removes the paths of the author's machine from a trial. Its digests change, and its verdicts and times do not."""

import json
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

from coleman_core.evidence.captures import (
    CAPTURE_MANIFEST,
    MARKER_FILE,
    OUTPUT_FILE,
    PACKET_FILE,
    RESULT_DIRECTORY,
    CaptureExecution,
    StartMarker,
)
from coleman_core.evidence.coverage.repository import COVERAGE_MANIFEST, get_coverage_directory, list_covered_cells
from coleman_core.evidence.datasets import get_dataset_directory, publish_dataset
from coleman_core.evidence.index import list_index_paths, publish_index
from coleman_core.evidence.plans import CellContext, TrialPlan, publish_plan, read_context, read_plan
from coleman_core.evidence.repository import CaptureKey, compute_identity, get_cell_directory, get_trial_directory
from coleman_core.sources.spec import SourceSpec
from coleman_core.store.documents import encode_document, read_document
from coleman_core.store.file_records import compute_file_record
from coleman_core.store.workspace import Workspace

_PLACEHOLDER = "<local>"
# It sorts where an absolute path does, which keeps the order of the dependencies.
_LOCAL_SOURCE_PREFIX = "./~local"
_SOURCE_LISTS = ("dependencies", "build_dependencies", "framework")
# A role's directory, also of a workspace that has since been moved.
_SCRATCH_SUFFIX = rb"/\.staging/[0-9a-f]{32}/staged"


class PathRedactor:
    """Replaces the workspace's directories, the home directory, Python's and those of the recipes' local sources."""

    def __init__(self, workspace: Workspace, contexts: Iterable[CellContext]) -> None:
        directories = {workspace.home, workspace.cache, workspace.output, workspace.temporary}
        directories |= {Path.home(), Path(sys.prefix), Path(sys.base_prefix)}
        directories |= {
            Path(path.removeprefix("file://")) for context in contexts for path in _list_local_paths(context)
        }
        # A top-level directory, such as /root or /usr, also occurs in tests' own data.
        prefixes = {str(directory) for directory in directories if len(directory.parts) > 2}
        forms = {form for prefix in prefixes for form in (os.fsencode(prefix), json.dumps(prefix)[1:-1].encode())}
        alternatives = [re.escape(form) + rb"(?![\w-])" for form in sorted(forms, key=len, reverse=True)]
        alternatives += [re.escape(os.fsencode(Path.home())) + rb"(?=/\.\w)"] if Path.home().name else []
        self._pattern = re.compile(b"(?:%s)(?:%s)?" % (b"|".join(alternatives) or b"(?!)", _SCRATCH_SUFFIX))
        self._scratch_pattern = re.compile(rb"(?<![\w./>-])(?:/[\w.@+-]+)+" + _SCRATCH_SUFFIX)

    def redact_bytes(self, data: bytes) -> bytes:
        data = self._pattern.sub(_PLACEHOLDER.encode(), data)
        return self._scratch_pattern.sub(_PLACEHOLDER.encode(), data) if b"/.staging/" in data else data

    def redact_text(self, text: str) -> str:
        return self.redact_bytes(text.encode()).decode()


def list_collected_contexts(workspace: Workspace, trial: str) -> list[CellContext]:
    plan = read_plan(workspace, trial)
    contexts = (read_context(workspace, plan, cell) for cell in plan.cells)
    return [context for context in contexts if isinstance(context, CellContext)]


def needs_redaction(workspace: Workspace, trial: str, redactor: PathRedactor) -> bool:
    """An imported trial holds only its user's data, which is kept as it is."""
    contexts = list_collected_contexts(workspace, trial)
    roots = (get_trial_directory(workspace, trial), get_coverage_directory(workspace, trial))
    logs = (path.read_bytes() for root in roots for path in root.rglob("*.log"))
    return any(_redact_context(context, redactor) != context for context in contexts) or any(
        redactor.redact_bytes(data) != data for data in logs
    )


def write_redacted_trial(
    source: Workspace, target: Workspace, trial: str, redactor: PathRedactor, *, with_coverage: bool
) -> None:
    """The two workspaces share their cache. Datasets and the index are computed again from the redacted packets."""
    contexts = [_redact_context(context, redactor) for context in list_collected_contexts(source, trial)]
    plan = publish_plan(target, trial, contexts)
    for context in contexts:
        cell, limit = context.recipe.id, context.recipe.guards.output_bytes
        directory = get_cell_directory(source, trial, cell)
        for marker_path in (*directory.glob(f"*/{MARKER_FILE}"), *directory.glob(f"alone/*/*/{MARKER_FILE}")):
            _write_capture(marker_path.parent, target, plan, redactor, limit)
        if get_dataset_directory(source, trial, cell).exists():
            publish_dataset(target, plan, cell)
        if with_coverage and cell in list_covered_cells(source, trial):
            original, redacted = (get_coverage_directory(workspace, trial) / cell for workspace in (source, target))
            manifest = COVERAGE_MANIFEST.read(original)
            execution = _write_logs(original, redacted, manifest.execution, redactor, limit)
            manifest = manifest.model_copy(update={"context": plan.cells[cell], "execution": execution})
            (redacted / COVERAGE_MANIFEST.name).write_bytes(encode_document(manifest))
    if list_index_paths(source, trial):
        publish_index(target, trial)


def _write_capture(
    directory: Path, target: Workspace, plan: TrialPlan, redactor: PathRedactor, output_limit: int
) -> None:
    marker = read_document(directory / MARKER_FILE, StartMarker)
    only = marker.only and redactor.redact_text(marker.only)
    marker = marker.model_copy(update={"context": plan.cells[marker.cell], "only": only})
    destination = CaptureKey(plan.trial, marker.cell, marker.role, only).get_directory(target)
    destination.mkdir(parents=True)
    (destination / MARKER_FILE).write_bytes(encode_document(marker))
    original, redacted = directory / RESULT_DIRECTORY, destination / RESULT_DIRECTORY
    if original.exists():
        redacted.mkdir()
        manifest = CAPTURE_MANIFEST.read(original)
        execution = manifest.execution and _write_logs(original, redacted, manifest.execution, redactor, output_limit)
        manifest = manifest.model_copy(update={"marker": compute_identity(marker), "execution": execution})
        (redacted / CAPTURE_MANIFEST.name).write_bytes(encode_document(manifest))


def _write_logs(
    original: Path, redacted: Path, execution: CaptureExecution, redactor: PathRedactor, output_limit: int
) -> CaptureExecution:
    packet, output = (redactor.redact_bytes((original / name).read_bytes()) for name in (PACKET_FILE, OUTPUT_FILE))
    # A log that reached its limit must keep that size.
    is_truncated = execution.process.output_bytes > output_limit
    output_bytes = execution.process.output_bytes if is_truncated else len(output)
    redacted.mkdir(parents=True, exist_ok=True)
    (redacted / PACKET_FILE).write_bytes(packet)
    (redacted / OUTPUT_FILE).write_bytes(output.ljust(output_limit if is_truncated else 0)[:output_limit])
    return CaptureExecution(
        process=execution.process.model_copy(update={"output_bytes": output_bytes}),
        finished_ns=execution.finished_ns,
        packet=compute_file_record(redacted / PACKET_FILE),
        output=compute_file_record(redacted / OUTPUT_FILE),
    )


def _list_local_paths(context: CellContext) -> list[str]:
    locations = (source.path or source.git or "" for source, _ in context.pair_sources_with_pins())
    return sorted({location for location in locations if location.startswith(("/", "file:"))})


def _redact_context(context: CellContext, redactor: PathRedactor) -> CellContext:
    names = {
        path: f"{_LOCAL_SOURCE_PREFIX}/{index:04}/{PurePosixPath(path).name}"
        for index, path in enumerate(_list_local_paths(context))
    }
    body = _rename_locations(names, context.model_dump(mode="json"))
    for name in _SOURCE_LISTS:
        # A recipe sorts these, and their pins must follow.
        origins = [SourceSpec.model_validate(source).origin for source in body["recipe"][name]]
        if origins:
            body["inputs"][name] = [
                body["inputs"][name][index] for index in sorted(range(len(origins)), key=origins.__getitem__)
            ]
    return CellContext.model_validate_json(redactor.redact_bytes(json.dumps(body).encode()))


def _rename_locations(names: dict[str, str], value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _rename_locations(names, item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_rename_locations(names, item) for item in value]
    if key in ("path", "git", "origin") and isinstance(value, str):
        location = value if value in names else re.sub(r" at [0-9a-f]{40}$", "", value)
        return names.get(location, location) + value.removeprefix(location)
    return value
