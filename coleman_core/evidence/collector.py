"""Runs a role at most once: its start marker is published before any of its code runs, and forbids a second run."""

import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from coleman_core import __version__, progress
from coleman_core.errors import ColemanError
from coleman_core.evidence.captures import (
    CAPTURE_MANIFEST,
    MARKER_FILE,
    OUTPUT_FILE,
    PACKET_FILE,
    RESULT_DIRECTORY,
    Capture,
    CaptureExecution,
    CaptureManifest,
    StartMarker,
    parse_capture_packet,
    read_capture,
    read_collected_context,
    read_marker,
)
from coleman_core.evidence.datasets import Dataset, get_dataset_directory, publish_dataset
from coleman_core.evidence.index import was_dataset_published
from coleman_core.evidence.planner import freeze_plan
from coleman_core.evidence.plans import CellContext, read_plan
from coleman_core.evidence.recipe import ROLES
from coleman_core.evidence.repository import CaptureKey, compute_identity
from coleman_core.evidence.runtimes import (
    ToolchainVersions,
    build_environment,
    compute_probe_cache_key,
    probe_toolchain,
)
from coleman_core.evidence.sandbox_inputs import write_sandbox_inputs
from coleman_core.sandboxes import load_sandbox
from coleman_core.sandboxes.base import (
    OUTPUT_STREAM,
    PACKET_STREAM,
    LaunchConfig,
    ProcessResult,
    SandboxFailureError,
    SandboxProcess,
    StreamBuffers,
    create_scratch_directory,
    run_script,
)
from coleman_core.sources.spec import PinnedSource
from coleman_core.store.artifacts import publish_artifact
from coleman_core.store.documents import encode_document
from coleman_core.store.file_records import compute_file_record
from coleman_core.store.locks import acquire_lock
from coleman_core.store.publish import publish_bytes
from coleman_core.store.workspace import Workspace

type SlotFactory = Callable[[], AbstractContextManager[object]]


def capture_role(workspace: Workspace, trial: str, cell: str, role: str) -> Capture:
    """The trial's first capture freezes its plan. Raise `LockHeldError` while another collector runs this role."""
    key = CaptureKey(trial, cell, role)
    freeze_plan(workspace, trial)
    return Collector(workspace).capture_role(key, read_collected_context(workspace, trial, cell))


def build_dataset(workspace: Workspace, trial: str, cell: str, collector: Collector | None = None) -> Dataset:
    """Publish the dataset of a cell whose roles were both started, running its triggers alone if the recipe says so."""
    plan = read_plan(workspace, trial)
    if cell in plan.cells and not plan.imported and not get_dataset_directory(workspace, trial, cell).exists():
        for key in (CaptureKey(trial, cell, role) for role in ROLES):
            if not (key.get_directory(workspace) / MARKER_FILE).exists():
                raise ColemanError(f"{key} has not been captured in trial {trial}. Capture it first.")
    return publish_dataset(workspace, plan, cell, (collector or Collector(workspace)).capture_role)


@dataclass(frozen=True)
class Collector:
    workspace: Workspace
    # The number of threads that call this collector. It is recorded in each start marker.
    parallel_roles: int = 1
    allow_parallel_processes: bool = False
    # Entered around every sandbox that runs a role, so that a caller can limit their number across collectors.
    acquire_slot: SlotFactory = nullcontext
    cancelled: threading.Event = field(default_factory=threading.Event)
    toolchains: ToolchainVersions = field(default_factory=dict)

    def capture_role(self, key: CaptureKey, context: CellContext) -> Capture:
        directory = key.get_directory(self.workspace)
        if not self._is_finished(key):
            lock_message = f"Another collector is running {key} in trial {key.trial}. Wait for it, then run again."
            with acquire_lock(directory.with_name(f".{key.role}.lock"), error_if_held=lock_message):
                if not (directory / MARKER_FILE).exists() and not self._is_finished(key):
                    # The slot comes first: a caller may already hold one when it waits for the host lock.
                    with self.acquire_slot(), self.acquire_host_lock(context):
                        self._execute_role(key, context)
                if not self._is_finished(key):  # This thread holds the lock, so the marker's writer has stopped.
                    load_sandbox(context.runtime.sandbox).remove_orphans(self.workspace)
                    self._publish_interruption(key, read_marker(self.workspace, key, context))
        return read_capture(self.workspace, key, context)

    def _is_finished(self, key: CaptureKey) -> bool:
        """A capture that later files depend on was made once. If it is missing, that is corruption to report."""
        result_directory = key.get_directory(self.workspace) / RESULT_DIRECTORY
        return result_directory.exists() or was_dataset_published(self.workspace, key.trial, key.cell)

    def acquire_host_lock(self, context: CellContext) -> AbstractContextManager[None]:
        """Roles outside containers share the host's ports and files, so they run serially by default."""
        if context.runtime.sandbox == "process" and not self.allow_parallel_processes:
            return acquire_lock(self.workspace.output / f".process-sandbox-{socket.gethostname()}.lock")
        return nullcontext()

    def _verify_host(self, key: CaptureKey, context: CellContext) -> None:
        """An image is immutable under its ID, but the host can change, or can be a different machine."""
        recipe, planned = context.recipe, context.runtime
        if (cache_key := compute_probe_cache_key(recipe, planned)) not in self.toolchains:
            self.toolchains[cache_key] = probe_toolchain(self.workspace, recipe, planned)
        actual = self.toolchains[cache_key], load_sandbox(planned.sandbox).resolve_runtime(self.workspace, "").platform
        if actual != (planned.toolchain, planned.platform):
            raise ColemanError(
                f"Trial {key.trial} was planned with {planned.toolchain} on {planned.platform}, "
                f"and this machine has {' on '.join(actual)}. Choose a new trial ID."
            )

    @contextmanager
    def start_role(
        self, key: CaptureKey, context: CellContext, coverage_tools: Sequence[PinnedSource] = ()
    ) -> Iterator[tuple[SandboxProcess, LaunchConfig]]:
        """Yield a sandbox that has the role's inputs. None of them runs before `run_script`."""
        recipe, runtime = context.recipe, context.runtime
        if not runtime.image_id:
            self._verify_host(key, context)
        with create_scratch_directory(self.workspace) as scratch_directory:
            script = write_sandbox_inputs(self.workspace, key, context, scratch_directory / "inputs", coverage_tools)
            launch = LaunchConfig(
                runtime, script, scratch_directory, build_environment(recipe), recipe.guards, self.cancelled
            )
            with load_sandbox(runtime.sandbox).start_sandbox(self.workspace, launch) as sandbox_process:
                yield sandbox_process, launch

    def _execute_role(self, key: CaptureKey, context: CellContext) -> None:
        try:
            with self.start_role(key, context) as (sandbox_process, launch):
                marker = self._publish_marker(key, context)
                self._publish_result(key, marker, *run_script(sandbox_process, launch, marker.token))
        except SandboxFailureError as error:
            if not (key.get_directory(self.workspace) / MARKER_FILE).exists():
                raise
            progress.report_message(f"{key}: {error}")

    def _publish_marker(self, key: CaptureKey, context: CellContext) -> StartMarker:
        if self.cancelled.is_set():
            raise SandboxFailureError("The collection was cancelled.")
        marker = StartMarker(
            trial=key.trial,
            cell=key.cell,
            role=key.role,
            only=key.only,
            context=compute_identity(context),
            token=secrets.token_hex(16),
            started_ns=time.time_ns(),
            parallel_roles=self.parallel_roles,
            made_by=__version__,
        )
        publish_bytes(key.get_directory(self.workspace) / MARKER_FILE, encode_document(marker))
        return marker

    def _publish_result(
        self, key: CaptureKey, marker: StartMarker, process: ProcessResult, streams: StreamBuffers
    ) -> None:
        def write_files(staging_directory: Path) -> CaptureManifest:
            execution = write_execution_files(staging_directory, process, streams)
            status = parse_capture_packet(bytes(streams.retained[PACKET_STREAM]), marker.token, process).status
            return CaptureManifest(marker=compute_identity(marker), status=status, execution=execution)

        publish_artifact(
            self.workspace, key.get_directory(self.workspace) / RESULT_DIRECTORY, CAPTURE_MANIFEST, write_files
        )

    def _publish_interruption(self, key: CaptureKey, marker: StartMarker) -> None:
        manifest = CaptureManifest(marker=compute_identity(marker), status="interrupted", execution=None)
        publish_artifact(
            self.workspace, key.get_directory(self.workspace) / RESULT_DIRECTORY, CAPTURE_MANIFEST, lambda _: manifest
        )


def write_execution_files(directory: Path, process: ProcessResult, streams: StreamBuffers) -> CaptureExecution:
    finished_ns = time.time_ns()
    (directory / PACKET_FILE).write_bytes(streams.retained[PACKET_STREAM])
    (directory / OUTPUT_FILE).write_bytes(streams.retained[OUTPUT_STREAM])
    packet, output = (compute_file_record(directory / name) for name in (PACKET_FILE, OUTPUT_FILE))
    return CaptureExecution(process=process, finished_ns=finished_ns, packet=packet, output=output)
