"""Dagster's Celery launcher, extended to detect a lost worker."""

from dagster import DagsterRun
from dagster._core.launcher import CheckRunHealthResult, WorkerStatus  # Every launcher's types; not re-exported.
from dagster_celery.launcher import CeleryRunLauncher
from dagster_celery.tags import DAGSTER_CELERY_TASK_ID_TAG

_PING_TIMEOUT_SECONDS = 15


class PingingCeleryRunLauncher(CeleryRunLauncher):
    def check_run_worker_health(self, run: DagsterRun) -> CheckRunHealthResult:
        """A worker that is killed outright leaves its task "started" for ever, and the backfill would never end."""
        health = super().check_run_worker_health(run)
        if health.status != WorkerStatus.RUNNING:
            return health
        details = self.celery.AsyncResult(run.tags[DAGSTER_CELERY_TASK_ID_TAG]).info
        # Only a running task's details name its worker, and this one may have ended just now.
        worker = details.get("hostname") if isinstance(details, dict) else None
        if worker and not self.celery.control.ping([worker], timeout=_PING_TIMEOUT_SECONDS):
            return CheckRunHealthResult(WorkerStatus.FAILED, f"The worker {worker} does not answer.")
        return health
