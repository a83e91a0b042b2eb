"""Runs `coleman` commands through the fork server. Each process can be killed at a chosen file system call."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

DIRECTORY = Path(__file__).parent


class FileSystemCall(NamedTuple):
    kind: str
    path: Path
    source: Path
    size: int


class ProcessResult(NamedTuple):
    status: int
    stdout: str
    stderr: str
    calls: list[FileSystemCall]


@dataclass
class ForkClient:
    server: subprocess.Popen
    directory: Path

    def run_command(self, arguments, environment, lazy_imports=(), *, kill_at=-1, process_count=1, non_atomic=False):
        """Return the result of each process. A process receives SIGKILL at its call with the index `kill_at`."""
        log_prefixes = [f"{self.directory}/{index}" for index in range(process_count)]
        request = {
            "arguments": arguments,
            "environment": environment,
            "imports": lazy_imports,
            "log_prefixes": log_prefixes,
        }
        print(json.dumps(request | {"kill_at": kill_at, "non_atomic": non_atomic}, default=str), file=self.server.stdin)
        return list(map(_read_result, json.loads(self.server.stdout.readline()), log_prefixes, strict=True))


def _read_result(status, log_prefix):
    stdout, stderr, log = (Path(f"{log_prefix}.{name}").read_text() for name in ("out", "err", "log"))
    rows = (line.split("\t") for line in log.splitlines())
    return ProcessResult(
        status,
        stdout,
        stderr,
        [FileSystemCall(kind, Path(path), Path(source), int(size)) for kind, path, source, size in rows],
    )


@contextmanager
def start_fork_server(directory):
    library = directory / "fault_injector.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, DIRECTORY / "fault_injector.c", "-ldl"], check=True)
    environment = os.environ | {"LD_PRELOAD": str(library), "OPENBLAS_NUM_THREADS": "1"}
    command, pipe = [sys.executable, "-P", DIRECTORY / "fork_server.py"], subprocess.PIPE
    with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True, bufsize=1) as server:
        yield ForkClient(server, directory)
