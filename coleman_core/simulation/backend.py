"""The interface of the two implementations of the replay loop, which give bit-identical results."""

from collections.abc import Callable
from typing import Protocol

from coleman_core.simulation.kernel_state import KernelState

# Receives the number of rows just replayed. It may raise `RunCancelledError`.
type ProgressCallback = Callable[[int], None]


class RunCancelledError(Exception):
    """Abandons the current run. A batch keeps the runs that it has finished."""


class Backend(Protocol):
    def run_seed(self, kernel: KernelState, report_progress: ProgressCallback) -> None:
        """Replay every build of `kernel`, and update its policy state, ranks and metrics in place."""
