"""Techniques that order by line coverage on the buggy revision."""

import heapq
from collections import defaultdict, deque
from collections.abc import Sequence

from coleman_core.evidence.coverage.records import LineBitmaps
from coleman_core.fault_comparison.techniques.interface import TechniqueInput, sort_descending


def order_by_total_coverage(suite: TechniqueInput) -> list[int]:
    return sort_descending([sum(map(int.bit_count, bitmaps.values())) for bitmaps in suite.coverage])


def order_by_additional_coverage(suite: TechniqueInput) -> list[int]:
    """Pick the test with the most lines that are not covered yet. When no test adds one, all count as new again."""
    # Of tests with the same lines, only the first can add one.
    queues: dict[int, deque[int]] = defaultdict(deque)
    for index, bitmap in enumerate(_concatenate_bitmaps(suite.coverage)):
        queues[bitmap].append(index)
    order, tests_without_lines = [], queues.pop(0, deque())
    remaining = list(queues.items())
    while remaining := [(bitmap, queue) for bitmap, queue in remaining if queue]:
        # A test's gain only shrinks, so a stale entry of the heap is an upper bound.
        heap, uncovered = [(-bitmap.bit_count(), queue[0], bitmap, queue) for bitmap, queue in remaining], -1
        heapq.heapify(heap)
        while heap:
            stale_gain, index, bitmap, queue = heapq.heappop(heap)
            if (gain := -(bitmap & uncovered).bit_count()) == stale_gain:
                order.append(queue.popleft())
                uncovered &= ~bitmap
            elif gain:
                heapq.heappush(heap, (gain, index, bitmap, queue))
    return [*order, *tests_without_lines]


def order_by_changed_coverage(suite: TechniqueInput) -> list[int]:
    """The lines of changed files break ties, because a changed line need not be executable."""
    masks = {path: sum(1 << line for line in lines) for path, lines in suite.changes.items()}

    def count_lines(bitmaps: LineBitmaps) -> tuple[int, int]:
        pairs = [(bitmaps.get(path, 0), mask) for path, mask in masks.items()]
        return sum((bitmap & mask).bit_count() for bitmap, mask in pairs), sum(
            bitmap.bit_count() for bitmap, _ in pairs
        )

    return sort_descending(list(map(count_lines, suite.coverage)))


def _concatenate_bitmaps(coverage: Sequence[LineBitmaps]) -> list[int]:
    """Return one bitmap for each test, over the lines of all files."""
    widths: dict[str, int] = {}
    for bitmaps in coverage:
        widths |= {path: max(widths.get(path, 0), bitmap.bit_length() // 8 + 1) for path, bitmap in bitmaps.items()}
    return [
        int.from_bytes(b"".join(bitmaps.get(path, 0).to_bytes(width) for path, width in widths.items()))
        for bitmaps in coverage
    ]
