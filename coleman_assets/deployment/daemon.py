"""Dagster's daemons, as threads of the UI's process."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._daemon import controller

# A backfill advances one level of the graph per interval. Dagster's is 30 s, and no setting changes it.
BACKFILL_INTERVAL_SECONDS = 0.5


@contextmanager
def run_daemons(process_context: WorkspaceProcessContext) -> Iterator[controller.DagsterDaemonController]:
    with ExitStack() as stack:
        daemons = controller.create_daemons_from_instance(process_context.instance)
        for daemon in daemons:
            stack.enter_context(daemon)
        # This is the only private value of Dagster that coleman sets. Now, only the backfill loop has yet to read it.
        controller.DEFAULT_DAEMON_INTERVAL_SECONDS = BACKFILL_INTERVAL_SECONDS  # type: ignore[assignment]
        yield stack.enter_context(controller.DagsterDaemonController(process_context, daemons))
