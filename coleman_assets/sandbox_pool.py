"""Makes Dagster's pool `sandbox` bound sandboxes, and not only runs: one run may capture many roles at once."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import dagster as dg

from coleman_assets.deployment.instance import is_cluster_instance
from coleman_core.store.locks import LockHeldError, acquire_lock

SANDBOX_POOL = "sandbox"
_POLL_INTERVAL_SECONDS = 0.02


def get_pool_limit(instance: dg.DagsterInstance) -> int | None:
    """The limit set in the UI or, failing that, the default in dagster.yaml. A cluster has neither."""
    limits = {pool.name: pool.limit for pool in instance.event_log_storage.get_pool_limits() if not pool.from_default}
    return limits.get(SANDBOX_POOL, instance.get_concurrency_config().pool_config.default_pool_limit)


def get_thread_count(instance: dg.DagsterInstance) -> int:
    """On a cluster, a run has one of its worker's slots."""
    return 1 if is_cluster_instance() else max(1, min(get_pool_limit(instance) or 1, os.process_cpu_count() or 1))


@contextmanager
def acquire_sandbox_slot(instance: dg.DagsterInstance) -> Iterator[None]:
    """Wait for one of the pool's lock files. The kernel frees the slot of a run that is killed."""
    with ExitStack() as stack:
        if (limit := get_pool_limit(instance)) is not None:
            directory = Path(instance.root_directory, "sandbox-slots")
            while not any(_try_lock(stack, directory / f"{slot}.lock") for slot in range(max(limit, 1))):
                time.sleep(_POLL_INTERVAL_SECONDS)
        yield


def _try_lock(stack: ExitStack, path: Path) -> bool:
    with suppress(LockHeldError):
        stack.enter_context(acquire_lock(path, error_if_held="The slot is in use."))
        return True
    return False
