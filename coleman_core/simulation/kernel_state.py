"""Every array that a backend reads or writes. Compiled code receives one pointer, to their addresses and shapes."""

from functools import cache
from typing import NamedTuple, get_args

import numpy as np

from coleman_core.policies.array_types import BoolArray, FloatArray, FloatMatrix, IndexArray, IntArray, KeyArray
from coleman_core.policies.interface import RATIO, Build, Outcome, PolicyState
from coleman_core.policies.rewards import FoundFailures

# Indices into `KernelState.registers`: the run's configuration, the addresses of its compiled functions, the range of
# builds to replay, the loop's position, and how much of the current build the policy observes.
SEED, BUDGET_MODE, FULL_FEEDBACK, BUILD_OFFSET = range(4)
SCORE_ADDRESS, LEARN_ADDRESS, REWARD_ADDRESS = range(4, 7)
BEGIN_BUILD, END_BUILD = range(7, 9)
BUILD_INDEX, GROUP_START, LEARNED_COUNT = range(9, 12)
OBSERVED_TESTS, OBSERVED_FAILURES = range(12, 14)
# If it is 1, the loop takes the ranks from `KernelState.row_ranks`, and does not call the policy.
REUSES_RANKS = 14
REGISTER_COUNT = 15
# Rows of `KernelState.metrics`. The FULL pair ignores the budget.
TESTS_RAN, SECONDS_SPENT, FAILURES_FOUND, FIRST_RANK, FIRST_SECONDS, NAPFD, APFDC, FULL_APFD, FULL_APFDC = range(9)
METRIC_COUNT = 9
# The vector width of the ranking, which reads and writes this many entries past the end of a build.
LANES = 8


class KernelState(NamedTuple):
    registers: IntArray
    budget: FloatArray  # one element
    policy_parameters: FloatArray
    reward_parameters: FloatArray
    # The history: see `BuildArrays` and `CaseIndex`.
    row_offsets: IntArray
    group_ends: IntArray
    known_test_counts: IntArray
    failure_counts: IntArray
    total_seconds: FloatArray
    tests: IndexArray
    seconds: FloatArray
    failed: BoolArray
    context: FloatMatrix
    test_keys: KeyArray
    first_occurrences: IndexArray
    # See `PolicyState`.
    per_test: FloatMatrix
    shared: FloatArray
    recent: FloatMatrix
    scratch: FloatMatrix
    # One entry per row of the current group.
    random_keys: KeyArray
    ranks: IndexArray
    # One entry per row of the current build.
    scores: FloatArray
    observed_ran: BoolArray
    observed_failed: BoolArray
    observed_seconds: FloatArray
    rewards: FloatArray
    seconds_by_rank: FloatArray
    failed_by_rank: BoolArray
    rewards_by_rank: FloatArray
    failure_ranks: IndexArray
    apfdc_terms: FloatArray
    ranking_scratch: IntArray
    # One column per build.
    metrics: FloatMatrix
    # One entry per row of the history, or none if the run need not keep its ranks.
    row_ranks: IndexArray


@cache
def get_field_types() -> list[tuple[np.dtype[np.generic], int]]:
    """Return each field's dtype and number of dimensions."""
    fields = map(get_args, KernelState.__annotations__.values())
    return [(np.dtype(get_args(dtype)[0]), len(get_args(shape))) for shape, dtype in fields]


def build_address_table(kernel: KernelState) -> IntArray:
    """Return three entries per field: address, rows and columns. They are valid only while `kernel` is alive."""
    entries: list[int] = []
    for (name, array), expected in zip(kernel._asdict().items(), get_field_types(), strict=True):
        if (array.dtype, array.ndim) != expected or not array.flags.c_contiguous:
            raise TypeError(f"KernelState.{name} does not have the memory layout that the compiled code expects")
        entries += array.ctypes.data, array.shape[0], array.shape[-1]
    return np.array(entries, np.int64)


def get_test_count(kernel: KernelState) -> int:
    index = kernel.registers[BUILD_INDEX]
    return int(kernel.row_offsets[index + 1] - kernel.row_offsets[index])


def get_build_rows(kernel: KernelState) -> slice:
    """Return the current build's rows in the arrays of the history."""
    index = kernel.registers[BUILD_INDEX]
    return slice(kernel.row_offsets[index], kernel.row_offsets[index + 1])


def get_group_rows(kernel: KernelState) -> slice:
    """Return the current build's rows in the arrays of its group."""
    start = kernel.row_offsets[kernel.registers[BUILD_INDEX]] - kernel.row_offsets[kernel.registers[GROUP_START]]
    return slice(start, start + get_test_count(kernel))


def get_policy_state(kernel: KernelState) -> PolicyState:
    known_count = kernel.known_test_counts[kernel.registers[BUILD_INDEX]]
    return PolicyState(
        kernel.policy_parameters,
        kernel.per_test[:known_count],
        kernel.shared,
        kernel.recent,
        kernel.scratch,
        kernel.first_occurrences[:known_count],
        kernel.ranking_scratch,
    )


def get_build(kernel: KernelState) -> Build:
    registers, rows = kernel.registers, get_build_rows(kernel)
    return Build(
        registers[BUILD_OFFSET] + registers[BUILD_INDEX] + 1,
        registers[BUILD_OFFSET] + registers[LEARNED_COUNT],
        kernel.tests[rows],
        kernel.random_keys[get_group_rows(kernel)],
        kernel.context[rows],
        RATIO if registers[FULL_FEEDBACK] else registers[BUDGET_MODE],
        1.0 if registers[FULL_FEEDBACK] else kernel.budget[0],
        registers[BUILD_INDEX] == registers[GROUP_START],
    )


def get_outcome(kernel: KernelState) -> Outcome:
    test_count = get_test_count(kernel)
    return Outcome(
        kernel.ranks[get_group_rows(kernel)],
        kernel.observed_ran[:test_count],
        kernel.observed_failed[:test_count],
        kernel.observed_seconds[:test_count],
        kernel.rewards[:test_count],
        kernel.registers[OBSERVED_FAILURES],
    )


def get_score_arguments(kernel: KernelState) -> tuple[PolicyState, Build, FloatArray]:
    return get_policy_state(kernel), get_build(kernel), kernel.scores[: get_test_count(kernel)]


def get_learn_arguments(kernel: KernelState) -> tuple[PolicyState, Build, Outcome]:
    return get_policy_state(kernel), get_build(kernel), get_outcome(kernel)


def get_reward_arguments(kernel: KernelState) -> tuple[FoundFailures, FloatArray]:
    count = kernel.registers[OBSERVED_FAILURES]
    failures = FoundFailures(kernel.failure_ranks[:count], kernel.apfdc_terms[:count], kernel.reward_parameters)
    return failures, kernel.rewards_by_rank[: kernel.registers[OBSERVED_TESTS]]
