"""The sandbox protocol, its resource limits, and the timeout that applies to every sandbox."""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, Protocol

from pydantic import Field, NonNegativeInt

from coleman_core.errors import ColemanError
from coleman_core.store.documents import Model
from coleman_core.store.publish import create_staging_directory
from coleman_core.store.settings import SandboxName
from coleman_core.store.workspace import Workspace

MAX_PACKET_BYTES = 128 * 2**20
PACKET_STREAM, OUTPUT_STREAM = 1, 2  # The script's stdout and stderr.
_WATCHDOG_INTERVAL_SECONDS = 0.05
_MACHINE_ALIASES = {"amd64": "x86_64", "aarch64": "arm64"}

LimitName = Literal["deadline", "memory", "pids", "tmpfs"]

_LIMIT_MESSAGES: dict[LimitName, tuple[bytes, ...]] = {
    "tmpfs": (b"No space left on device", b"File too large", b"File size limit exceeded"),
    "memory": (b" MemoryError\\n", b' MemoryError"', b"OutOfMemoryError: ", b"RuntimeError: can't start new thread"),
}


class Guards(Model):
    """These defaults are part of stored identities, and never change. A recipe file gets `DEFAULT_GUARDS`."""

    seconds: Annotated[float, Field(gt=0, le=86_400)] = 60.0
    output_bytes: Annotated[int, Field(ge=1024, le=2**30)] = 2**20
    cpus: Annotated[float, Field(ge=0.01)] = 2.0
    pids: Annotated[int, Field(ge=8, le=2**22)] = 64
    tmpfs_mib: Annotated[int, Field(ge=1, le=2**24)] = 128
    memory_mib: Annotated[int, Field(ge=32, le=2**24)] = 1024
    test_timeout_seconds: Annotated[float, Field(gt=0, le=86_400)] | None = None


DEFAULT_GUARDS = {"seconds": 3600.0, "test_timeout_seconds": 120.0, "pids": 4096, "tmpfs_mib": 2048, "memory_mib": 4096}


class Runtime(Model):
    sandbox: SandboxName
    platform: str
    image: str | None = None
    image_id: str | None = None
    # Finds the same image on an engine that gives it another ID.
    image_fingerprint: str | None = None
    toolchain: str = ""


class ProcessResult(Model):
    exit_status: int
    elapsed_ns: NonNegativeInt
    limit_reached: LimitName | None
    output_bytes: NonNegativeInt
    # The guards that were enforced, which may be fewer or lower than those requested.
    enforced: dict[str, bool | int | float]


class SandboxFailureError(ColemanError):
    """The sandbox itself failed or was cancelled, so nothing is known about the tests."""


@dataclass(frozen=True)
class LaunchConfig:
    """`sh -c script`, started in an empty temporary directory that has `inputs` beside it."""

    runtime: Runtime
    script: str
    scratch_directory: Path
    environment: dict[str, str]
    guards: Guards
    cancelled: threading.Event = field(default_factory=threading.Event)


class StreamBuffers:
    """Retains the start of each stream and counts the rest, so that excess output changes no verdict or disk usage."""

    def __init__(self, guards: Guards) -> None:
        self._limits = {PACKET_STREAM: MAX_PACKET_BYTES, OUTPUT_STREAM: guards.output_bytes}
        self.retained = {PACKET_STREAM: bytearray(), OUTPUT_STREAM: bytearray()}
        self.sizes = {PACKET_STREAM: 0, OUTPUT_STREAM: 0}

    def append_chunk(self, stream: int, data: bytes) -> None:
        self.sizes[stream] += len(data)
        self.retained[stream] += data[: self._limits[stream] - len(self.retained[stream])]


class SandboxProcess(Protocol):
    """A started sandbox, which waits for a line on its stdin before it runs the script."""

    def write_stdin(self, line: bytes) -> None: ...

    def read_chunks(self) -> Iterator[tuple[int, bytes]]:
        """Yield (stream, chunk) until the script and all its descendants have exited."""

    def kill(self) -> None: ...

    def get_exit_status(self) -> tuple[int, LimitName | None]: ...

    def get_enforced_guards(self) -> dict[str, bool | int | float]: ...


class Sandbox(Protocol):
    def resolve_runtime(self, workspace: Workspace, image: str) -> Runtime: ...

    def start_sandbox(self, workspace: Workspace, launch: LaunchConfig) -> AbstractContextManager[SandboxProcess]: ...

    def remove_orphans(self, workspace: Workspace) -> None: ...


@contextmanager
def create_scratch_directory(workspace: Workspace) -> Iterator[Path]:
    with create_staging_directory(workspace.temporary) as scratch_directory:
        (scratch_directory / "inputs").mkdir()
        yield scratch_directory


def run_script(
    sandbox_process: SandboxProcess, launch: LaunchConfig, token: str
) -> tuple[ProcessResult, StreamBuffers]:
    streams, exited, timed_out = StreamBuffers(launch.guards), threading.Event(), threading.Event()
    started_ns = time.monotonic_ns()

    def enforce_timeout() -> None:
        while not exited.wait(_WATCHDOG_INTERVAL_SECONDS):
            if time.monotonic_ns() - started_ns >= launch.guards.seconds * 1e9:
                timed_out.set()
            if timed_out.is_set() or launch.cancelled.is_set():
                sandbox_process.kill()

    watchdog = threading.Thread(target=enforce_timeout, daemon=True)
    watchdog.start()
    try:
        sandbox_process.write_stdin(f"{token}\n".encode())
        for stream, data in sandbox_process.read_chunks():
            streams.append_chunk(stream, data)
    finally:
        exited.set()
        watchdog.join()
    elapsed_ns = time.monotonic_ns() - started_ns
    if launch.cancelled.is_set():
        raise SandboxFailureError("The collection was cancelled.")
    status, limit = sandbox_process.get_exit_status()
    process = ProcessResult(
        exit_status=status,
        elapsed_ns=elapsed_ns,
        limit_reached="deadline" if timed_out.is_set() else limit or _infer_limit(streams),
        output_bytes=streams.sizes[OUTPUT_STREAM],
        enforced={"seconds": launch.guards.seconds, "output_bytes": launch.guards.output_bytes}
        | sandbox_process.get_enforced_guards(),
    )
    return process, streams


def _infer_limit(streams: StreamBuffers) -> LimitName | None:
    """A failed allocation or write leaves no trace in the sandbox, only the system's message in a test's diagnostic."""
    packet = streams.retained[PACKET_STREAM]
    return next((limit for limit, messages in _LIMIT_MESSAGES.items() if any(map(packet.__contains__, messages))), None)


def format_platform(system: str, machine: str) -> str:
    return f"{system.lower()}/{_MACHINE_ALIASES.get(machine, machine)}"
