"""The compiled replay loop: order every job of a group, then measure each one and learn from it."""

import math

import numpy as np

from coleman_core.policies.portable_math import mix_splitmix64
from coleman_core.simulation import kernel_state as ks
from coleman_core.simulation.jit.intrinsics import call_address, load_kernel_state
from coleman_core.simulation.jit.ranking import rank_tests
from coleman_core.simulation.metrics import measure_build


def replay_builds(table_address: int) -> None:
    kernel = load_kernel_state(table_address)
    registers = kernel.registers
    group_start = registers[ks.BEGIN_BUILD]
    while group_start < registers[ks.END_BUILD]:
        group_end = kernel.group_ends[group_start]
        registers[ks.GROUP_START] = registers[ks.LEARNED_COUNT] = group_start
        for index in range(group_start, group_end):
            registers[ks.BUILD_INDEX] = index
            _order_build(kernel, table_address)
        if math.isnan(kernel.total_seconds[group_start]):  # The next build has not run yet, so it is only ordered.
            return
        for index in range(group_start, group_end):
            registers[ks.BUILD_INDEX] = registers[ks.LEARNED_COUNT] = index
            measure_build(kernel)
            if registers[ks.LEARN_ADDRESS]:
                _copy_observed_outcomes(kernel, table_address)
                call_address(registers[ks.LEARN_ADDRESS], table_address)
        group_start = group_end


def _order_build(kernel: ks.KernelState, table_address: int) -> None:
    ranks, row_ranks = kernel.ranks[ks.get_group_rows(kernel)], kernel.row_ranks[ks.get_build_rows(kernel)]
    if kernel.registers[ks.REUSES_RANKS]:
        for i in range(len(ranks)):
            ranks[i] = row_ranks[i]
        return
    build = ks.get_build(kernel)
    salt = mix_splitmix64(mix_splitmix64(np.uint64(kernel.registers[ks.SEED])) + np.uint64(build.number))
    for i in range(len(build.tests)):
        build.random_keys[i] = mix_splitmix64(kernel.test_keys[build.tests[i]] ^ salt)
    call_address(kernel.registers[ks.SCORE_ADDRESS], table_address)
    rank_tests(kernel.scores[: len(build.tests)], build.random_keys, ranks, kernel.ranking_scratch)
    for i in range(len(row_ranks)):
        row_ranks[i] = ranks[i]


def _copy_observed_outcomes(kernel: ks.KernelState, table_address: int) -> None:
    """Copy only the outcomes of the tests that ran, so that no policy can read the others."""
    outcome, observed_count = ks.get_outcome(kernel), kernel.registers[ks.OBSERVED_TESTS]
    seconds, failed = kernel.seconds[ks.get_build_rows(kernel)], kernel.failed[ks.get_build_rows(kernel)]
    for i in range(len(seconds)):
        ran = outcome.ranks[i] < observed_count
        outcome.ran[i], outcome.failed[i], outcome.seconds[i] = ran, ran & failed[i], seconds[i] * ran
    if outcome.failure_count:
        kernel.rewards_by_rank[: len(seconds)] = 0.0
        call_address(kernel.registers[ks.REWARD_ADDRESS], table_address)
        for i in range(len(seconds)):
            outcome.rewards[i] = kernel.rewards_by_rank[outcome.ranks[i]]
    else:
        outcome.rewards[:] = 0.0
