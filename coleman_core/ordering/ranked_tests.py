"""A test in an order, the reason for its position, and the groups that go before a policy's order."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from coleman_core.ordering.change_impact import Impact

_MIN_SECONDS = 0.002  # what a runner itself spends on a test


class Tier(IntEnum):
    """Only `adaptive` with a function map has tiers before OTHER."""

    LAST_FAILED = 0
    EDITED = 1
    NEW = 2
    ENTERED_CHANGED_FUNCTION = 3
    ENTERED_CHANGED_FILE = 4
    OTHER = 5
    SKIPPED = 6  # A policy never sees such a test run, and so would always take it for new.


class Evidence(NamedTuple):
    """What is known of the stored tests that one of the runner's names stands for."""

    failure_count: int = 0
    failed_last_run: bool = False
    is_new: bool = False
    has_run: bool = True
    is_skipped: bool = False
    has_changed_file: bool = False
    has_similar_path: bool = False
    impact: Impact | None = None

    def explain(self) -> tuple[Tier, str]:
        """The reason is the strongest evidence. A policy weighs all that it knows against the test's duration."""
        kind, _, target = self.impact or ("", 0.0, "")
        if self.is_skipped and kind != "edited":
            return Tier.SKIPPED, "it has been skipped"
        if self.failed_last_run:
            return Tier.LAST_FAILED, "it failed in its last run"
        if kind == "edited":
            return Tier.EDITED, "it was edited"
        if self.is_new:
            return Tier.NEW, "it is new"
        if kind:
            tier = Tier.ENTERED_CHANGED_FUNCTION if kind == "function" else Tier.ENTERED_CHANGED_FILE
            return tier, f"it entered {target}, which changed"
        if self.has_changed_file or self.has_similar_path:
            return Tier.OTHER, "its file changed" if self.has_changed_file else "its name resembles a changed path"
        if self.failure_count:
            return Tier.OTHER, f"it has failed {self.failure_count} time{'s' * (self.failure_count > 1)}"
        return Tier.OTHER, "it has never failed" if self.has_run else "it has never run"


class RankedTest(NamedTuple):
    name: str  # as the runner listed it
    seconds: float | None  # its last duration; None for a test that is not in the history
    failures: int  # in the entire history
    reason: str
    idle_builds: int | None = None  # since a build last listed it; None for a new test
    tier: Tier = Tier.OTHER
    impact_weight: float = 0.0

    def describe(self) -> dict[str, object]:
        """Return the keys of `coleman order --json`."""
        return {"name": self.name, "seconds": self.seconds, "failures": self.failures, "reason": self.reason}


def sort_by_tier(tests: Sequence[RankedTest], input_order: Sequence[str]) -> list[RankedTest]:
    """`tests` is the policy's order. A tier of changed code is sorted by weight per second instead."""
    positions = {name: position for position, name in enumerate(input_order)}
    tiers = {tier: [test for test in tests if test.tier == tier] for tier in Tier}
    for tier in (Tier.EDITED, Tier.ENTERED_CHANGED_FUNCTION, Tier.ENTERED_CHANGED_FILE):
        tiers[tier].sort(key=lambda test: -test.impact_weight / ((test.seconds or 0.0) + _MIN_SECONDS))
    # After a partial build, most of a suite can be new. That is weaker evidence than a few tests that entered a change.
    if len(tiers[Tier.NEW]) > len(tiers[Tier.ENTERED_CHANGED_FUNCTION]):
        tiers[Tier.NEW], tiers[Tier.ENTERED_CHANGED_FUNCTION] = tiers[Tier.ENTERED_CHANGED_FUNCTION], tiers[Tier.NEW]
    others = tiers.pop(Tier.OTHER) + tiers.pop(Tier.SKIPPED)
    return [test for members in tiers.values() for test in _restore_source_order(members, positions)] + others


def _restore_source_order(tests: list[RankedTest], positions: Mapping[str, int]) -> list[RankedTest]:
    """Fill each file's positions with its tests as written, because they often depend on each other."""
    tests_by_file = defaultdict[str, list[RankedTest]](list)
    for test in sorted(tests, key=lambda test: -positions[test.name]):
        tests_by_file[test.name.partition("::")[0]].append(test)
    return [tests_by_file[test.name.partition("::")[0]].pop() for test in tests]
