"""What a technique is given, and what it declares. It never gets an outcome."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from coleman_core.evidence.changed_lines import ChangedLines
from coleman_core.evidence.coverage.records import LineBitmaps

Requirement = Literal["durations", "coverage", "changes"]


class TechniqueInput(NamedTuple):
    """The sequences are aligned, in the original order."""

    tests: Sequence[str]
    durations: Sequence[float | None]
    coverage: Sequence[LineBitmaps]
    changes: ChangedLines


class Technique(NamedTuple):
    summary: str
    # Returns every index of `tests`, in the order of execution. None stands for the mean over all orders.
    order_tests: Callable[[TechniqueInput], list[int]] | None
    requirements: tuple[Requirement, ...] = ()

    @property
    def sees_fix(self) -> bool:
        return "changes" in self.requirements


def sort_descending[K: (float, tuple[int, int])](scores: Sequence[K]) -> list[int]:
    """Ties keep the original order."""
    return sorted(range(len(scores)), key=scores.__getitem__, reverse=True)
