"""APFD and APFDc for one fault, which any of its triggers detects."""

from collections.abc import Sequence
from math import fsum
from typing import NamedTuple


class OrderScore(NamedTuple):
    # The first trigger's position, from 1.
    rank: float
    apfd: float
    # None if a duration is missing, or all are 0.
    apfdc: float | None


def score_order(is_trigger: Sequence[bool], durations: Sequence[float | None]) -> OrderScore:
    """Both sequences are in the order of execution."""
    index = is_trigger.index(True)
    return _build_score(index + 1, durations, [0.0] * index + [0.5] + [1.0] * (len(durations) - index - 1))


def score_random_order(is_trigger: Sequence[bool], durations: Sequence[float | None]) -> OrderScore:
    """Return the exact mean over all orders.

    Of k triggers, each is the first with probability 1/k. Another test follows the first with probability k/(k + 1).
    """
    count = sum(is_trigger)
    weights = [1 - 1 / (2 * count) if flag else count / (count + 1) for flag in is_trigger]
    return _build_score((len(is_trigger) + 1) / (count + 1), durations, weights)


def _build_score(rank: float, durations: Sequence[float | None], weights: Sequence[float]) -> OrderScore:
    """A test's weight is the share of its duration that follows the detection."""
    known = [duration for duration in durations if duration is not None]
    apfdc = None
    if len(known) == len(durations) and any(known):
        apfdc = fsum(duration * weight for duration, weight in zip(known, weights, strict=True)) / fsum(known)
    return OrderScore(rank, 1 - rank / len(durations) + 1 / (2 * len(durations)), apfdc)
