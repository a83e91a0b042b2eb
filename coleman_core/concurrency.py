"""The thread pool that replays, collections and validation share."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context

# Under the signal handler that Polars installs, Ctrl-C does not end a wait that has no timeout.
_WAIT_TIMEOUT_SECONDS = 0.05


def run_in_thread_pool(tasks: Iterable[Callable[[], object]], thread_count: int, cancelled: threading.Event) -> None:
    """Run `tasks` in the caller's context, and raise the error of the first one that failed.

    After an error no further task starts, and the running ones finish. Ctrl-C also sets `cancelled`, which tasks poll.
    """
    failed = threading.Event()

    def run_task(task: Callable[[], object]) -> None:
        try:
            if not failed.is_set() and not cancelled.is_set():
                task()
        except BaseException:
            failed.set()
            raise

    with ThreadPoolExecutor(thread_count) as pool:
        try:
            futures = [pool.submit(copy_context().run, run_task, task) for task in tasks]
            for future in futures:
                while not future.done():
                    wait([future], timeout=_WAIT_TIMEOUT_SECONDS)
        except BaseException:
            cancelled.set()
            raise
    for future in futures:
        future.result()
