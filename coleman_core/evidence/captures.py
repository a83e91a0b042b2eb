"""A stored capture: its start marker, and the result directory with the sandbox's output."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import PositiveInt, StringConstraints

from coleman_core.errors import ColemanError
from coleman_core.evidence.harness_protocol import CRASH_PREFIX, CaptureStatus, Nanoseconds, Packet, parse_packet
from coleman_core.evidence.plans import CellContext, read_context, read_plan
from coleman_core.evidence.repository import MISPLACED, CaptureKey, compute_identity
from coleman_core.evidence.small_files import read_small_document, verify_small_file
from coleman_core.sandboxes.base import ProcessResult
from coleman_core.store.artifacts import ManifestFile
from coleman_core.store.documents import Document, Identifier, Model, Sha256
from coleman_core.store.file_records import FileRecord
from coleman_core.store.findings import Rule
from coleman_core.store.workspace import Workspace

MARKER_FILE, RESULT_DIRECTORY = "started.json", "result"
PACKET_FILE, OUTPUT_FILE = "packet.log", "output.log"

CaptureToken = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]

WRONG_START = Rule("evidence.wrong-start", "A capture does not match its start marker, or the marker its context.")
CONTRADICTION = Rule(
    "evidence.contradiction",
    "A capture's process record is inconsistent, such as a timeout with an elapsed time below the limit.",
)
UNSUPPORTED_STATUS = Rule(
    "evidence.unsupported-status", "Parsing a capture's packet does not give the recorded status."
)


class StartMarker(Document):
    trial: Identifier
    cell: Identifier
    role: str
    only: str | None
    context: Sha256
    token: CaptureToken
    started_ns: Nanoseconds
    parallel_roles: PositiveInt
    made_by: str


class CaptureExecution(Model):
    process: ProcessResult
    finished_ns: Nanoseconds
    packet: FileRecord
    output: FileRecord


class CaptureManifest(Document):
    marker: Sha256
    status: CaptureStatus
    execution: CaptureExecution | None


CAPTURE_MANIFEST = ManifestFile("capture.json", CaptureManifest)


@dataclass(frozen=True)
class Capture:
    """A verified capture. An interrupted one has no execution, and an empty packet."""

    key: CaptureKey
    directory: Path
    identity: str
    marker: StartMarker
    execution: CaptureExecution | None
    packet: Packet

    @property
    def status(self) -> CaptureStatus:
        return self.packet.status

    @property
    def complete(self) -> bool:
        return self.status == "complete"

    def read_output(self) -> str:
        """Return what the compilers and the tests printed."""
        path = self.directory / RESULT_DIRECTORY / OUTPUT_FILE
        return path.read_text("utf-8", "backslashreplace") if self.execution else ""


def load_capture(workspace: Workspace, trial: str, cell: str, role: str) -> Capture:
    """Read and verify a stored capture. Nothing is executed."""
    return read_capture(workspace, CaptureKey(trial, cell, role), read_collected_context(workspace, trial, cell))


def read_collected_context(workspace: Workspace, trial: str, cell: str) -> CellContext:
    context = read_context(workspace, read_plan(workspace, trial), cell)
    if not isinstance(context, CellContext):
        raise ColemanError(f"Trial {trial} was imported, so it has no roles to capture. Choose a new trial ID.")
    return context


def read_marker(workspace: Workspace, key: CaptureKey, context: CellContext, context_id: str = "") -> StartMarker:
    """`context_id` is the context's identity, if the caller knows it."""
    marker = read_small_document(name := f"{key.format_directory(workspace)}/{MARKER_FILE}", StartMarker)
    path, context_id = Path(name), context_id or compute_identity(context)
    matches_key = (marker.trial, marker.cell, marker.role, marker.only) == (key.trial, key.cell, key.role, key.only)
    MISPLACED.require(matches_key, path, f"the marker belongs to {marker.cell}/{marker.role} in trial {marker.trial}")
    WRONG_START.require(marker.context == context_id, path, "the role was started in another context")
    return marker


def read_capture(workspace: Workspace, key: CaptureKey, context: CellContext, context_id: str = "") -> Capture:
    marker, directory = read_marker(workspace, key, context, context_id), key.format_directory(workspace)
    prefix = f"{directory}/{RESULT_DIRECTORY}/"
    path, packet_path = Path(prefix + CAPTURE_MANIFEST.name), Path(prefix + PACKET_FILE)
    manifest = read_small_document(prefix + CAPTURE_MANIFEST.name, CaptureManifest)
    WRONG_START.require(
        manifest.marker == compute_identity(marker), path, "the capture belongs to another start marker"
    )
    interrupted = manifest.status == "interrupted"
    CONTRADICTION.require(interrupted == (manifest.execution is None), path, "only an interrupted role has no process")
    packet = Packet("interrupted")
    if execution := manifest.execution:
        _verify_process(execution, context, path)
        verify_small_file(prefix + OUTPUT_FILE, execution.output)
        data = verify_small_file(prefix + PACKET_FILE, execution.packet) or packet_path.read_bytes()
        packet = parse_capture_packet(data, marker.token, execution.process)
        reason = f" ({packet.problem:.200})" if packet.status == "malformed" else ""
        message = f"the packet's status is {packet.status}{reason}, but {manifest.status} was recorded"
        UNSUPPORTED_STATUS.require(packet.status == manifest.status, packet_path, message)
    return Capture(key, Path(directory), compute_identity(manifest), marker, manifest.execution, packet)


def parse_capture_packet(data: bytes, token: str, process: ProcessResult) -> Packet:
    """The two `exit_diagnostic` sentences are stored in datasets, and must not change."""
    limit = f", after it reached its {process.limit_reached} limit" if process.limit_reached else ""
    timed_out = process.limit_reached == "deadline"
    exit_diagnostic = (
        "The test was still running at the deadline."
        if timed_out
        else f"{CRASH_PREFIX}, with status {process.exit_status}{limit}."
    )
    return parse_packet(data, token, timed_out=timed_out, exit_diagnostic=exit_diagnostic)


def _verify_process(execution: CaptureExecution, context: CellContext, path: Path) -> None:
    process, guards = execution.process, context.recipe.guards
    reached_timeout = process.limit_reached != "deadline" or process.elapsed_ns >= guards.seconds * 1e9
    CONTRADICTION.require(reached_timeout, path, f"the role timed out before its limit of {guards.seconds:g} s")
    matches_guards = all(process.enforced.get(name) == getattr(guards, name) for name in ("seconds", "output_bytes"))
    CONTRADICTION.require(matches_guards, path, "the enforced timeout or output limit differs from the recipe's")
    retained_size = min(process.output_bytes, guards.output_bytes)
    CONTRADICTION.require(execution.output.size == retained_size, path, "the output's size does not match output_bytes")
