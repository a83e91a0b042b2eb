"""Progress on stderr: a bar on a terminal, occasional lines in a log, and nothing for quick work."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from coleman_cli.output import escape_control_characters
from coleman_core.progress import AdvanceCallback

_DISPLAY_DELAY_SECONDS = 0.7
_LOG_INTERVAL_SECONDS = 5


class StderrReporter:
    def __init__(self) -> None:
        self._terminal_lock = threading.Lock()

    def report_message(self, message: str) -> None:
        print(escape_control_characters(message), file=sys.stderr, flush=True)

    @contextmanager
    def track_task(self, description: str, total: int | None) -> Iterator[AdvanceCallback]:
        increments: deque[int] = deque()
        finished = threading.Event()
        completed_count = 0

        def get_count() -> int:
            nonlocal completed_count
            while increments:
                completed_count += increments.popleft()
            return completed_count

        display_thread = threading.Thread(
            target=self._display_progress,
            args=(escape_control_characters(description), total, get_count, finished),
            daemon=True,
        )
        display_thread.start()
        try:
            yield increments.append
        finally:
            finished.set()
            display_thread.join()

    def _display_progress(
        self, description: str, total: int | None, get_count: Callable[[], int], finished: threading.Event
    ) -> None:
        if finished.wait(_DISPLAY_DELAY_SECONDS):
            return
        if not sys.stderr.isatty():
            while not finished.is_set():
                self.report_message(f"{description}: {get_count() / total:.0%}" if total else f"{description}...")
                finished.wait(_LOG_INTERVAL_SECONDS)
        elif self._terminal_lock.acquire(blocking=False):  # Of nested tasks, the outermost has the bar.
            _show_bar(description, total, get_count, finished)
            self._terminal_lock.release()


def _show_bar(description: str, total: int | None, get_count: Callable[[], int], finished: threading.Event) -> None:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task_id = bar.add_task(escape(description), total=total)
        while not finished.wait(0.1):
            bar.update(task_id, completed=get_count())
