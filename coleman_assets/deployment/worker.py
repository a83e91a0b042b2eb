"""A Celery worker that executes Dagster's runs."""

import os
import uuid

from coleman_assets.deployment.instance import activate_instance
from coleman_core.store.workspace import Workspace


def run_worker(workspace: Workspace, slot_count: int) -> None:
    activate_instance(workspace, cluster=True)
    from dagster_celery.app import app  # Only now is the extra known to be installed.

    app.conf.update(
        broker_url=os.environ["COLEMAN_REDIS_URL"],
        result_backend=os.environ["COLEMAN_REDIS_URL"],
        # A run that waits in a busy worker's memory would be lost with that worker.
        worker_disable_prefetch=True,
        # Definitions list the workspace's cells as they load, so each run needs a fresh process.
        worker_max_tasks_per_child=1,
    )
    # A restarted worker must not answer the pings that are meant for the one that died.
    name = f"coleman-{uuid.uuid4().hex[:8]}@%h"
    app.worker_main(["--quiet", "worker", f"--hostname={name}", f"--concurrency={slot_count}", "--loglevel=INFO"])
