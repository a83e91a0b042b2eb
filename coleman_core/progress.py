"""Progress reporting. The core emits messages and counts, and the caller's reporter decides how to display them."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Protocol

type AdvanceCallback = Callable[[int], None]


class ProgressReporter(Protocol):
    def report_message(self, message: str) -> None: ...

    def track_task(self, description: str, total: int | None) -> AbstractContextManager[AdvanceCallback]: ...


_current_reporter: ContextVar[ProgressReporter | None] = ContextVar("reporter", default=None)


@contextmanager
def use_reporter(reporter: ProgressReporter | None) -> Iterator[None]:
    """Send progress to `reporter` inside the block. None discards it."""
    with _current_reporter.set(reporter):
        yield


def report_message(message: str) -> None:
    if reporter := _current_reporter.get():
        reporter.report_message(message)


@contextmanager
def track_task(description: str, total: int | None = None) -> Iterator[AdvanceCallback]:
    """Yield a thread-safe callback that adds its argument to the task's completed count."""
    if reporter := _current_reporter.get():
        with reporter.track_task(description, total) as advance:
            yield advance
    else:
        yield lambda count: None
