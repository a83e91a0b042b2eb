"""The line that says what the order did for a failing run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from coleman_pytest.journal import OutcomeRecorder


class OrderedTest(NamedTuple):
    """One row of the command's answer."""

    node_id: str
    seconds: float | None
    failure_count: int
    reason: str
    is_promoted: bool
    needs_trace: bool


def describe_first_failure(
    recorder: OutcomeRecorder, tests: Mapping[str, OrderedTest], order: Sequence[str], original_order: Sequence[str]
) -> str | None:
    """Both times are sums of the tests' own durations. A test that did not run counts with its last one."""

    def find_first_failure(node_ids: Sequence[str]) -> tuple[int, str, float] | None:
        durations = (max(recorder.seconds.get(node_id, tests[node_id].seconds or 0.0), 0.0) for node_id in node_ids)
        rows = zip(range(1, len(node_ids) + 1), node_ids, accumulate(durations), strict=True)
        return next((row for row in rows if recorder.outcomes.get(row[1]) == "failed"), None)

    if not ((ordered := find_first_failure(order)) and (original := find_first_failure(original_order))):
        return None
    position, node_id, seconds = ordered
    saving = original[2] - seconds
    # An earlier test that did not run might have failed too.
    is_bound = any(each not in recorder.outcomes for each in original_order[: original[0]])
    effect = f"{'up to ' * is_bound}{saving:.2f} s saved" if saving >= 0 else f"{-saving:.2f} s lost"
    return (
        f"The first failure, {node_id}, ran at position {position:,} of {len(order):,}: {tests[node_id].reason}. "
        f"In pytest's order the first known failure is at {original[0]:,}: {effect}."
    )
