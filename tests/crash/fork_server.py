"""A fork server: imports the product once, and forks a child for each command that it reads from stdin.

Starting a new interpreter would take ten times as long as most of these commands.
"""

import ctypes
import gc
import importlib
import json
import os
import pkgutil
import shutil
import signal
import sys
from pathlib import Path

import coleman_core
from coleman_cli.main import main
from coleman_core.replay.grid import expand_grid
from coleman_core.replay.options import ReplayOptions
from coleman_core.simulation.jit.code_cache import load_loop
from coleman_core.simulation.runner import precompile_policy
from coleman_core.store.documents import Model

# A child would deadlock on a thread pool that its parent had started. These two only free memory and files.
IDLE_THREADS = {"jemalloc_bg_thd", "polars-ooc-clea"}
TIMEOUT_SECONDS = 240


def warm_up():
    for package in ("evidence", "history", "replay", "simulation", "sources", "tables"):
        for module in pkgutil.iter_modules([f"{coleman_core.__path__[0]}/{package}"]):
            importlib.import_module(f"coleman_core.{package}.{module.name}")
    models = [Model]
    for model in models:
        models += model.__subclasses__()
        model.model_rebuild()
    load_loop()
    for config in expand_grid(ReplayOptions()):
        precompile_policy(config)


def list_other_threads():
    tasks = (task for task in Path("/proc/self/task").iterdir() if task.name != str(os.getpid()))
    return {(task / "comm").read_text().strip() for task in tasks}


def disable_atomic_publishing():
    """Replace link and rename with copies, a bug that the sweep must detect."""
    os.link = shutil.copyfile
    Path.rename = shutil.copytree


def run_child(request, log_prefix, barrier_reader):
    signal.alarm(TIMEOUT_SECONDS)
    os.environ.update(request["environment"])
    stdout_fd, stderr_fd, log_fd = (
        os.open(f"{log_prefix}.{name}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC) for name in ("out", "err", "log")
    )
    os.dup2(stdout_fd, 1)
    os.dup2(stderr_fd, 2)
    if request["non_atomic"]:
        disable_atomic_publishing()
    ctypes.CDLL(None).enable_fault_injection(
        request["environment"]["COLEMAN_HOME"].encode(), log_fd, request["kill_at"]
    )
    sys.argv[1:] = request["arguments"]
    os.read(barrier_reader, 1)
    try:
        main()
    except SystemExit as system_exit:
        sys.stdout.flush()
        return system_exit.code or 0


def handle_request(request):
    for module in request["imports"]:
        importlib.import_module(module)
    assert list_other_threads() <= IDLE_THREADS, list_other_threads()
    gc.freeze()
    barrier_reader, barrier_writer = os.pipe()
    child_pids = []
    for log_prefix in request["log_prefixes"]:
        if not (pid := os.fork()):
            status = 70
            try:
                os.close(barrier_writer)
                status = run_child(request, log_prefix, barrier_reader)
            except BaseException:
                sys.excepthook(*sys.exc_info())
            finally:
                os._exit(status)
        child_pids.append(pid)
    os.close(barrier_writer)  # Releases all children at once.
    os.close(barrier_reader)
    return [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in child_pids]


if __name__ == "__main__":
    del os.environ["LD_PRELOAD"]
    warm_up()
    for line in sys.stdin:
        print(json.dumps(handle_request(json.loads(line))), flush=True)
