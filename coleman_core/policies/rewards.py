"""Reward functions, which map a build's outcome to a value per test. They are compiled, like policies."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from coleman_core.policies.array_types import FloatArray, IndexArray
from coleman_core.policies.interface import Parameter
from coleman_core.policies.portable_math import compute_log


class FoundFailures(NamedTuple):
    """The observed failures, in rank order. There is at least one."""

    ranks: IndexArray  # from 0
    apfdc_terms: FloatArray
    parameters: FloatArray


@dataclass(frozen=True)
class Reward:
    summary: str
    assign: Callable[[FoundFailures, FloatArray], None]  # fills zeros, one per test that ran, by rank
    parameters: tuple[Parameter, ...] = ()


def assign_rnfail(failures: FoundFailures, rewards: FloatArray) -> None:
    for rank in failures.ranks:
        rewards[rank] = 1.0


def assign_timerank(failures: FoundFailures, rewards: FloatArray) -> None:
    for i in range(len(failures.ranks)):
        end = failures.ranks[i + 1] if i + 1 < len(failures.ranks) else len(rewards)
        rewards[failures.ranks[i] : end] = (i + 1) / len(failures.ranks)
    assign_rnfail(failures, rewards)


def assign_apfdc(failures: FoundFailures, rewards: FloatArray) -> None:
    for i in range(len(failures.ranks)):
        rewards[failures.ranks[i]] = failures.apfdc_terms[i]


def assign_reciprocal_rank(failures: FoundFailures, rewards: FloatArray) -> None:
    for rank in failures.ranks:
        rewards[rank] = 1.0 / (rank + 1.0)


def assign_discounted(failures: FoundFailures, rewards: FloatArray) -> None:
    for rank in failures.ranks:
        rewards[rank] = compute_log(2.0) / compute_log(rank + 2.0)


def assign_top_k(failures: FoundFailures, rewards: FloatArray) -> None:
    k = failures.parameters[0]
    for rank in failures.ranks:
        rewards[rank] = 1.0 / k if rank < k else 0.0


REWARDS: dict[str, Reward] = {
    "rnfail": Reward("1 for a failure", assign_rnfail),
    "timerank": Reward(
        "1 for a failure; for a pass, the share of the found failures ranked before it", assign_timerank
    ),
    "apfdc": Reward("a failure's term of the APFDc sum", assign_apfdc),
    "reciprocal-rank": Reward("1/rank for a failure", assign_reciprocal_rank),
    "discounted": Reward("1/log2(rank + 1) for a failure", assign_discounted),
    "top-k": Reward(
        "1/k for a failure among the first k",
        assign_top_k,
        (Parameter("k", 6, "the number of rewarded ranks", low=1, whole=True),),
    ),
}
