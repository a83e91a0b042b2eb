"""Stored coverage, as `coverage/TRIAL/CELL/`. It is outside the trial, so that it can be added to a complete one."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from coleman_core.evidence.captures import (
    OUTPUT_FILE,
    PACKET_FILE,
    CaptureExecution,
    CaptureToken,
    parse_capture_packet,
)
from coleman_core.evidence.coverage.records import LineBitmaps, parse_coverage_records
from coleman_core.evidence.harness_protocol import CaptureStatus, Packet
from coleman_core.evidence.plans import PLAN_MANIFEST
from coleman_core.evidence.repository import get_trial_directory
from coleman_core.sources.cache import verify_cached_file
from coleman_core.sources.spec import PinnedSource
from coleman_core.store.artifacts import ManifestFile
from coleman_core.store.documents import Document, Identifier, Sha256
from coleman_core.store.file_records import verify_file
from coleman_core.store.findings import Finding, Rule, collect_findings
from coleman_core.store.identifiers import list_identifiers, validate_identifier
from coleman_core.store.workspace import Workspace

_RECORD_ADVICE = "Move the cell's coverage directory out of the store, and run `coleman faults run --coverage` again."
MISPLACED_COVERAGE = Rule(
    "coverage.misplaced", "Coverage belongs to another trial, cell or context than its directory does.", _RECORD_ADVICE
)
INVALID_COVERAGE = Rule(
    "coverage.invalid-packet",
    "A coverage run's packet has an invalid record, or does not give the recorded status.",
    _RECORD_ADVICE,
)


class CoverageManifest(Document):
    trial: Identifier
    cell: Identifier
    context: Sha256
    # The runner may be newer than the trial's.
    harness: PinnedSource
    tools: list[PinnedSource]
    token: CaptureToken
    status: CaptureStatus
    execution: CaptureExecution

    @property
    def source_digests(self) -> set[str]:
        return {pinned.sha256 for pinned in (self.harness, *self.tools)}


COVERAGE_MANIFEST = ManifestFile("coverage.json", CoverageManifest)


@dataclass(frozen=True)
class CellCoverage:
    manifest: CoverageManifest
    packet: Packet
    # A test whose process crashed or timed out has no entry.
    lines_by_test: dict[str, LineBitmaps]


def get_coverage_directory(workspace: Workspace, trial: str) -> Path:
    return workspace.output / "coverage" / validate_identifier("trial ID", trial)


def list_covered_cells(workspace: Workspace, trial: str) -> list[str]:
    return list_identifiers(get_coverage_directory(workspace, trial))


def read_coverage_manifest(workspace: Workspace, trial: str, cell: str) -> CoverageManifest:
    return COVERAGE_MANIFEST.read(get_coverage_directory(workspace, trial) / validate_identifier("cell ID", cell))


def parse_coverage_run(data: bytes, token: str, packet: Packet) -> tuple[CaptureStatus, dict[str, LineBitmaps]]:
    """Return the run's status and its coverage. An invalid record voids all of them."""
    lines_by_test: dict[str, LineBitmaps] = {}
    try:
        for test, bitmaps in parse_coverage_records(data, token):
            known = lines_by_test.setdefault(test, {})  # A test that is repeated has several records.
            known |= {path: known.get(path, 0) | bitmap for path, bitmap in bitmaps.items()}
    except ValueError:
        return "malformed", {}
    # The tool failed if the tests ran, and none has a record.
    has_run_tests = any(verdict.outcome == "pass" for verdict in packet.verdicts.values())
    is_missing = packet.status == "complete" and has_run_tests and not lines_by_test
    return "crashed" if is_missing else packet.status, lines_by_test


def load_coverage(workspace: Workspace, trial: str, cell: str) -> CellCoverage:
    """Read and verify a cell's stored coverage. Nothing is executed."""
    directory, manifest = (
        get_coverage_directory(workspace, trial) / cell,
        read_coverage_manifest(workspace, trial, cell),
    )
    planned_context = PLAN_MANIFEST.read(get_trial_directory(workspace, trial)).cells.get(cell)
    MISPLACED_COVERAGE.require(
        (manifest.trial, manifest.cell, manifest.context) == (trial, cell, planned_context),
        directory / COVERAGE_MANIFEST.name,
        "the trial, the cell or the context differs from the plan's",
    )
    verify_file(directory / OUTPUT_FILE, manifest.execution.output)
    data = verify_file(directory / PACKET_FILE, manifest.execution.packet).read_bytes()
    packet = parse_capture_packet(data, manifest.token, manifest.execution.process)
    status, lines_by_test = parse_coverage_run(data, manifest.token, packet)
    message = f"the packet's status is {status}, but {manifest.status} was recorded"
    INVALID_COVERAGE.require(status == manifest.status, directory / PACKET_FILE, message)
    return CellCoverage(manifest, packet, lines_by_test)


def validate_coverage(workspace: Workspace, trial: str) -> list[Finding]:
    digests: set[str] = set()

    def verify_cell(cell: str) -> None:
        digests.update(load_coverage(workspace, trial, cell).manifest.source_digests)

    findings = collect_findings(*(partial(verify_cell, cell) for cell in list_covered_cells(workspace, trial)))
    return findings + collect_findings(*(partial(verify_cached_file, workspace, sha256) for sha256 in sorted(digests)))
