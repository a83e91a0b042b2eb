"""Processes batches in the thread pool, with progress. Ctrl-C or one error cancels them all promptly."""

import os
import threading
from collections.abc import Callable, Iterable
from functools import partial

from coleman_core import progress
from coleman_core.concurrency import run_in_thread_pool
from coleman_core.simulation.backend import ProgressCallback, RunCancelledError


def process_in_parallel[T](
    description: str,
    total: int,
    process_item: Callable[[T, ProgressCallback], object],
    items: Iterable[T],
    thread_count: int | None = None,
) -> None:
    """The items' progress adds up to `total`. Their callback raises `RunCancelledError` after a cancellation."""
    cancelled = threading.Event()
    with progress.track_task(description, total) as advance:

        def report_progress(count: int) -> None:
            advance(count)
            if cancelled.is_set():
                raise RunCancelledError

        def run_task(item: T) -> None:
            try:
                with progress.use_reporter(None):  # The reporter displays one task at a time.
                    process_item(item, report_progress)
            except RunCancelledError:
                pass
            except BaseException:
                cancelled.set()
                raise

        # One extra thread keeps every core busy while a batch waits for the disk.
        thread_count = thread_count or 1 + (os.process_cpu_count() or 1)
        run_in_thread_pool((partial(run_task, item) for item in items), thread_count, cancelled)
