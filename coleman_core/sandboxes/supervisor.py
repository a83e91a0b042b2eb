"""Runs a process sandbox's script under its limits, and kills all its descendants when it or the collector exits."""

import ctypes
import json
import os
import resource
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_POLL_INTERVAL_SECONDS = 0.1


def main(launch_config: dict[str, Any]) -> None:
    if sys.platform == "linux":  # A daemon that leaves its parent then becomes our child, not init's.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.write(launch_config["status_fd"], b"ready\n")
    if not (token := sys.stdin.buffer.readline()):
        return
    script = subprocess.Popen(
        ["/bin/sh", "-c", launch_config["script"]],
        stdin=subprocess.PIPE,
        env=launch_config["environment"],
        start_new_session=True,
        preexec_fn=partial(_apply_limits, launch_config),
    )
    exit_read_fd, exit_write_fd = os.pipe()

    def wait_for_script() -> None:
        script.communicate(token)
        os.close(exit_write_fd)

    threading.Thread(target=wait_for_script).start()
    limit = None
    try:
        # The collector closes our stdin on a timeout, and so does its exit.
        while not limit and not select.select([sys.stdin, exit_read_fd], [], [], _POLL_INTERVAL_SECONDS)[0]:
            limit = _find_exceeded_limit(launch_config)
    finally:
        _kill_process_tree(script)
    status = 128 - script.returncode if script.returncode < 0 else script.returncode
    with suppress(BrokenPipeError):
        os.write(launch_config["status_fd"], json.dumps([status, limit]).encode() + b"\n")


def _apply_limits(launch_config: dict[str, Any]) -> None:
    os.umask(0o022)
    # A collector that was started in the background inherits these as ignored, and so would the tests.
    for signal_number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(signal_number, signal.SIG_DFL)
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_FSIZE: launch_config["tmpfs_mib"] * 2**20}
    if sys.platform == "linux":  # Unlike RLIMIT_AS, it lets a JVM reserve addresses that it never uses.
        limits[resource.RLIMIT_DATA] = launch_config["memory_mib"] * 2**20
    for kind, limit in limits.items():
        with suppress(ValueError):  # The host's own limit is lower already.
            resource.setrlimit(kind, (limit, limit))


def _find_exceeded_limit(launch_config: dict[str, Any]) -> str | None:
    """RLIMIT_NPROC counts all of a user's processes and does not bind root, so the tree is counted instead."""
    tree, memory = psutil.Process().children(recursive=True), launch_config["memory_mib"] * 2**20
    if _sum_over_processes(tree, lambda process: process.status() != psutil.STATUS_ZOMBIE) > launch_config["pids"]:
        return "pids"
    # The first measure is cheap, but counts the pages that forked processes share once for each of them.
    measures = (lambda process: process.memory_info().rss, lambda process: process.memory_full_info().uss)
    return "memory" if all(_sum_over_processes(tree, measure) > memory for measure in measures) else None


def _sum_over_processes(tree: list[psutil.Process], measure: Callable[[psutil.Process], int]) -> int:
    total = 0
    for process in tree:
        with suppress(psutil.Error):
            total += measure(process)
    return total


def _kill_process_tree(script: subprocess.Popen[bytes]) -> None:
    descendants = psutil.Process().children(recursive=True)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(script.pid, signal.SIGKILL)
    script.wait()
    while descendants:
        for process in descendants:
            with suppress(psutil.Error):
                process.kill()
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        descendants = psutil.Process().children(recursive=True)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
