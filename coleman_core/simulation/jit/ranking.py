"""Ranks tests by descending score, then by random key.

Ranking dominates a replay's time, and a comparison sort would spend it on branch mispredictions. So a test's rank is
counted with vector instructions among the tests near it. A large build is first radix-partitioned into small buckets.
"""

import numpy as np

from coleman_core.policies.array_types import FloatArray, IndexArray, IntArray, KeyArray
from coleman_core.simulation.jit.intrinsics import count_preceding
from coleman_core.simulation.kernel_state import LANES

_MAX_UNPARTITIONED_TESTS = 128
_MAX_BUCKET_SIZE = 12


def rank_tests(scores: FloatArray, random_keys: KeyArray, ranks: IndexArray, scratch: IntArray) -> None:
    """Fill `ranks`. `scratch` must hold 8 * (len(scores) + LANES) integers."""
    n = len(scores)
    stride = n + LANES
    keys, ties, positions = scratch[:stride], scratch[stride : 2 * stride], scratch[2 * stride : 3 * stride]
    for i in range(n):
        # These integers sort like the negated scores. Adding 0.0 turns -0.0 into 0.0.
        bits = np.float64(scores[i] + 0.0).view(np.int64)
        keys[i] = ~(bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF))
        ties[i] = np.int64(random_keys[i] ^ np.uint64(1 << 63))
    if n <= _MAX_UNPARTITIONED_TESTS:
        for block in range((n + LANES - 1) // LANES):
            count_preceding(keys, ties, positions, block * LANES, 0, n)
        for i in range(n):
            ranks[i] = positions[i]
        return
    rows = scratch[3 * stride : 4 * stride]
    for i in range(n):
        rows[i] = i
    _partition_into_buckets(n, keys, ties, rows, positions, scratch[4 * stride :])
    for block in range((n + LANES - 1) // LANES):
        start = block * LANES
        count_preceding(
            keys,
            ties,
            positions,
            start,
            max(start - _MAX_BUCKET_SIZE + 1, 0),
            min(start + LANES + _MAX_BUCKET_SIZE - 1, n),
        )
    for i in range(n):
        ranks[np.uint64(rows[i])] = positions[i]


def _partition_into_buckets(
    n: int, keys: IntArray, ties: IntArray, rows: IntArray, counts: IntArray, scratch: IntArray
) -> None:
    """Permute `keys`, `ties` and `rows` into ordered buckets of at most `_MAX_BUCKET_SIZE` entries."""
    old_keys, old_ties, old_rows, pending = scratch[:n], scratch[n : 2 * n], scratch[2 * n : 3 * n], scratch[3 * n :]
    pending[0], pending[1], depth = 0, n, 2
    while depth:
        depth -= 2
        begin, end = pending[depth], pending[depth + 1]
        size = end - begin
        new_keys, new_ties, new_rows = keys[begin:end], ties[begin:end], rows[begin:end]
        minimum, span = _compute_minimum_and_span(new_keys)
        digits = old_keys
        if not span:
            minimum, span = _compute_minimum_and_span(new_ties)
            digits = old_ties
        if not span:
            continue
        for i in range(size):
            old_keys[i], old_ties[i], old_rows[i] = new_keys[i], new_ties[i], new_rows[i]
        # Each level removes at least two bits from the span, which bounds the depth.
        shift = np.uint64(max(_estimate_bit_length(span) - _estimate_bit_length(np.uint64(size)) + 1, 0))
        bucket_count = np.int64(span >> shift) + 1
        counts[:bucket_count] = 0
        for i in range(size):
            counts[(np.uint64(digits[i]) - minimum) >> shift] += 1
        start = 0
        for bucket in range(bucket_count):
            count, counts[bucket] = counts[bucket], start
            if count > _MAX_BUCKET_SIZE:
                pending[depth], pending[depth + 1] = begin + start, begin + start + count
                depth += 2
            start += count
        for i in range(size):
            digit = (np.uint64(digits[i]) - minimum) >> shift
            destination = np.uint64(counts[digit])
            counts[digit] += 1
            new_keys[destination], new_ties[destination], new_rows[destination] = old_keys[i], old_ties[i], old_rows[i]


def _compute_minimum_and_span(values: IntArray) -> tuple[np.uint64, np.uint64]:
    minimum = maximum = values[0]
    for i in range(len(values)):
        minimum, maximum = min(minimum, values[i]), max(maximum, values[i])
    return np.uint64(minimum), np.uint64(maximum) - np.uint64(minimum)


def _estimate_bit_length(value: np.uint64) -> int:
    """The result is one too high if a large `value` rounds up to a power of two."""
    return int(np.float64(value).view(np.int64) >> 52) - 1022
