"""A process tree on this machine, with a clean environment and limits. Neither network nor files are isolated."""

import json
import os
import platform
import selectors
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from coleman_core.errors import ColemanError
from coleman_core.sandboxes.base import (
    OUTPUT_STREAM,
    PACKET_STREAM,
    Guards,
    LaunchConfig,
    LimitName,
    Runtime,
    SandboxFailureError,
    SandboxProcess,
    format_platform,
)
from coleman_core.store.workspace import Workspace

_MIN_FREE_MIB = 128


def resolve_runtime(workspace: Workspace, image: str) -> Runtime:
    return Runtime(sandbox="process", platform=format_platform(platform.system(), platform.machine()))


@contextmanager
def start_sandbox(workspace: Workspace, launch: LaunchConfig) -> Iterator[SandboxProcess]:
    directory = launch.scratch_directory / "tmp"
    directory.mkdir()
    # A full disk would be stored permanently as a role that does not compile, or as a test's error.
    checkout_bytes = sum(path.lstat().st_size for path in launch.scratch_directory.glob("inputs/checkout/**/*"))
    required_mib = min(launch.guards.tmpfs_mib, _MIN_FREE_MIB) + checkout_bytes // 2**20
    if shutil.disk_usage(directory).free < required_mib * 2**20:
        raise ColemanError(
            f"{workspace.temporary} has less than {required_mib} MiB of space for a role. "
            "Free some, or set COLEMAN_TEMPORARY to another disk."
        )
    environment = launch.environment | _build_toolchain_variables() | {"HOME": str(directory), "TMPDIR": str(directory)}
    status_read_fd, status_write_fd = os.pipe()
    launch_config = {
        "script": launch.script,
        "environment": environment,
        "status_fd": status_write_fd,
    } | launch.guards.model_dump()
    with os.fdopen(status_read_fd, "rb") as status_pipe:
        with os.fdopen(status_write_fd, "wb"):
            # A new session, so that Ctrl-C reaches only the collector and is not recorded as a test's crash.
            supervisor = subprocess.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("supervisor.py")), json.dumps(launch_config)],
                cwd=directory,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[status_write_fd],
                start_new_session=True,
            )
        with supervisor:
            if not status_pipe.readline():
                reason = supervisor.communicate()[1].decode(errors="replace").strip().rpartition("\n")[2]
                raise SandboxFailureError(f"The process sandbox did not start: {reason}")
            yield _ProcessTree(supervisor, status_pipe, launch.guards)


def _build_toolchain_variables() -> dict[str, str]:
    """`python3` is the Python that runs coleman. As for Maven, `java` is that of JAVA_HOME if it names a JDK."""
    directories, variables = [str(Path(sys.executable).parent)], {}
    java_home = Path(os.environ.get("JAVA_HOME", ""))
    if java_home.is_absolute() and (java_home / "bin" / "javac").is_file():
        variables["JAVA_HOME"] = str(java_home)
        # A prefix such as /usr or a conda environment has its own `python3`, which must not come first.
        directories.insert(1 if (java_home / "bin" / "python3").exists() else 0, str(java_home / "bin"))
    return variables | {"PATH": os.pathsep.join([*directories, os.environ.get("PATH", os.defpath)])}


def remove_orphans(workspace: Workspace) -> None:
    """There are none: a supervisor kills its process tree as soon as its collector exits."""


@dataclass(frozen=True)
class _ProcessTree:
    supervisor: subprocess.Popen[bytes]
    status_pipe: IO[bytes]
    guards: Guards

    def write_stdin(self, line: bytes) -> None:
        cast(IO[bytes], self.supervisor.stdin).write(line)

    def read_chunks(self) -> Iterator[tuple[int, bytes]]:
        with selectors.DefaultSelector() as selector:
            selector.register(cast(IO[bytes], self.supervisor.stdout), selectors.EVENT_READ, PACKET_STREAM)
            selector.register(cast(IO[bytes], self.supervisor.stderr), selectors.EVENT_READ, OUTPUT_STREAM)
            while selector.get_map():
                # A process that escaped the supervisor may keep the pipes open indefinitely.
                has_exited = self.supervisor.poll() is not None
                ready = selector.select(0 if has_exited else 0.5)
                if has_exited and not ready:
                    return
                for key, _ in ready:
                    if data := os.read(key.fd, 2**16):
                        yield key.data, data
                    else:
                        selector.unregister(key.fd)

    def kill(self) -> None:
        with suppress(BrokenPipeError):
            cast(IO[bytes], self.supervisor.stdin).close()

    def get_exit_status(self) -> tuple[int, LimitName | None]:
        if not (line := self.status_pipe.readline()):
            raise SandboxFailureError("The process sandbox's supervisor was killed.")
        status, limit = json.loads(line)
        return status, limit

    def get_enforced_guards(self) -> dict[str, bool | int | float]:
        return {"pids": self.guards.pids, "memory_mib": self.guards.memory_mib, "file_mib": self.guards.tmpfs_mib}
