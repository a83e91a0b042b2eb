"""Dagster's webserver and daemons in one process, on loopback only, because the UI has no login."""

import logging
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg
import uvicorn
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import WorkspaceFileTarget
from dagster_webserver.app import create_app_from_workspace_process_context

from coleman_assets.cell_keys import list_cell_keys
from coleman_assets.deployment.daemon import run_daemons
from coleman_assets.deployment.fork_launcher import ForkRunLauncher, start_fork_server
from coleman_assets.deployment.instance import TEMPLATE_DIRECTORY, activate_instance
from coleman_assets.deployment.report_route import create_report_routes
from coleman_assets.deployment.run_processes import find_run_process, list_runs_in_progress, report_dead_runs
from coleman_assets.launchpad import save_start_directory
from coleman_core import progress
from coleman_core.errors import ColemanError
from coleman_core.store.locks import acquire_lock
from coleman_core.store.workspace import Workspace

HOST = "127.0.0.1"
_LOCATION_NAME = "coleman"
_POLL_INTERVAL_SECONDS = 1


def serve_ui(workspace: Workspace, port: int, *, cluster: bool) -> None:
    start_directory = Path.cwd()
    # A shell starts background jobs with SIGINT ignored. Both signals must unwind the stack below.
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, signal.default_int_handler)
    with suppress(KeyboardInterrupt), _listen_on_port(port) as listener:
        directory = activate_instance(workspace, cluster=cluster)
        message = "`coleman ui` already runs on this workspace. Use that one, or stop it."
        with acquire_lock(directory / ".ui.lock", error_if_held=message), dg.DagsterInstance.get() as instance:
            progress.report_message(f"Starting Dagster at http://{HOST}:{port}. Ctrl-C stops it.")
            save_start_directory(instance, start_directory)
            _serve_instance(workspace, instance, listener)


def _listen_on_port(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        raise ColemanError(f"Port {port} is not free. Choose another with --port.") from error


def _serve_instance(workspace: Workspace, instance: dg.DagsterInstance, listener: socket.socket) -> None:
    loaded_cell_keys = list_cell_keys(workspace)
    load_target = WorkspaceFileTarget(paths=[str(TEMPLATE_DIRECTORY / "workspace.yaml")])
    with (
        _own_local_runs(instance),
        WorkspaceProcessContext(instance, load_target, dg.__version__, code_server_log_level="WARNING") as context,
        run_daemons(context),
    ):
        app = create_app_from_workspace_process_context(context)
        app.router.routes[:0] = create_report_routes(workspace)
        stopped = threading.Event()
        poller = threading.Thread(target=_poll_for_changes, args=(workspace, context, loaded_cell_keys, stopped))
        poller.start()
        try:
            uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)).run([listener])
        finally:
            stopped.set()
            poller.join()


@contextmanager
def _own_local_runs(instance: dg.DagsterInstance) -> Iterator[None]:
    """Fail the runs that an earlier, killed UI left behind, and terminate this one's runs on exit."""
    if not isinstance(instance.run_launcher, ForkRunLauncher):
        yield
        return
    start_fork_server()
    report_dead_runs(instance, include_untagged=True)
    try:
        yield
    finally:
        for run in list_runs_in_progress(instance):
            if run.remote_job_origin and (process := find_run_process(run)):
                instance.run_launcher.terminate(run.run_id)
                process.wait()


def _poll_for_changes(
    workspace: Workspace, context: WorkspaceProcessContext, loaded_cell_keys: object, stopped: threading.Event
) -> None:
    while not stopped.wait(_POLL_INTERVAL_SECONDS):
        try:
            report_dead_runs(context.instance)
            # Cells are static partitions, which are read when the definitions load.
            if (cell_keys := list_cell_keys(workspace)) != loaded_cell_keys:
                context.reload_code_location(_LOCATION_NAME)
                loaded_cell_keys = cell_keys
        except Exception:  # Such as a locked database. The next poll tries again.
            logging.getLogger(__name__).exception("Could not poll the runs and the cells.")
