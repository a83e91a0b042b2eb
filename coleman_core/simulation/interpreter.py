"""Runs any policy in Python and NumPy, with bounds checks and without compiling. It mirrors jit/loop.py."""

import math
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from coleman_core.policies.array_types import FloatArray, IndexArray, IntArray, KeyArray
from coleman_core.policies.interface import RATIO, TESTS, Build, Outcome, PolicyState
from coleman_core.policies.portable_math import mix_splitmix64
from coleman_core.policies.rewards import REWARDS
from coleman_core.policies.user_policy import CaseKey, UserPolicy, UserPolicyAdapter
from coleman_core.simulation import kernel_state as ks
from coleman_core.simulation.backend import ProgressCallback
from coleman_core.simulation.build_arrays import BuildArrays
from coleman_core.simulation.metrics import compute_time_limit, record_metrics
from coleman_core.simulation.run_config import RunSpec

# Random keys are computed for about this many rows at once.
_CHUNK_ROWS = 50_000
# Threads do not speed up Python code, and a user's policy need not be thread-safe.
_user_code_lock = threading.Lock()

type _ScoreFunction = Callable[[PolicyState, Build, FloatArray], None]
type _LearnFunction = Callable[[PolicyState, Build, Outcome], None]


class _OrderedBuild(NamedTuple):
    state: PolicyState
    build: Build
    rows: slice  # in the arrays of the history
    order: IntArray  # indices into `build.tests`, first to last
    ranks: IndexArray  # the inverse of `order`


class InterpretedBackend:
    def __init__(self, spec: RunSpec, arrays: BuildArrays, context_columns: tuple[str, ...]) -> None:
        self._spec, self._arrays, self._context_columns = spec, arrays, context_columns
        self._assign_rewards = REWARDS[spec.config.reward].assign
        self._offsets: list[int] = arrays.row_offsets.tolist()

    def run_seed(self, kernel: ks.KernelState, report_progress: ProgressCallback) -> None:
        policy = self._spec.policy
        if not isinstance(policy, UserPolicy):
            with np.errstate(all="ignore"):  # Like compiled code, policies rely on wraparound and on infinities.
                is_ordering = math.isnan(kernel.total_seconds[-1]) and self._spec.config.feedback == "full"
                if is_ordering and policy.uses_row_loops and policy.learn:
                    self._learn_and_order_last_build(kernel, policy.score, policy.learn, report_progress)
                else:
                    self._replay_builds(kernel, policy.score, policy.learn, report_progress)
            return
        keys = {test: CaseKey(name, occurrence) for name, occurrence, test in self._arrays.test_names.iter_rows()}
        parameters, seed = self._spec.config.policy_parameters, int(kernel.registers[ks.SEED])
        with _user_code_lock, policy.isolate_run():
            policy.check_unchanged()
            adapter = UserPolicyAdapter(
                policy, parameters, seed, keys, self._context_columns, self._arrays.changed_paths
            )
            self._replay_builds(kernel, adapter.score, adapter.learn, report_progress)
            policy.check_unchanged()

    def _replay_builds(
        self,
        kernel: ks.KernelState,
        score: _ScoreFunction,
        learn: _LearnFunction | None,
        report_progress: ProgressCallback,
    ) -> None:
        offsets, registers = self._offsets, kernel.registers
        for begin, end in self._arrays.split_builds(_CHUNK_ROWS):
            chunk_keys, group_start = self._compute_random_keys(kernel, begin, end), begin
            while group_start < end:
                group = range(group_start, kernel.group_ends[group_start])
                registers[ks.GROUP_START] = group_start
                group_keys = chunk_keys[offsets[group_start] - offsets[begin] : offsets[group.stop] - offsets[begin]]
                ordered_builds = [self._order_build(kernel, index, group_start, group_keys, score) for index in group]
                if math.isnan(kernel.total_seconds[group_start]):  # The next build has not run yet.
                    return
                for index, ordered in zip(group, ordered_builds, strict=True):
                    registers[ks.BUILD_INDEX] = index
                    self._measure_build(kernel, index, ordered)
                    if learn:
                        build = ordered.build
                        if index != group_start:
                            build = build._replace(learned_count=self._arrays.build_offset + index)
                        learn(ordered.state, build, self._observe_outcome(kernel, ordered))
                    report_progress(len(ordered.order))
                group_start = group.stop

    def _learn_and_order_last_build(
        self, kernel: ks.KernelState, score: _ScoreFunction, learn: _LearnFunction, report_progress: ProgressCallback
    ) -> None:
        """The earlier builds are not ordered, so they have no metrics."""
        last_index, registers = self._arrays.build_count - 1, kernel.registers
        all_ran = np.ones(self._arrays.max_build_size, np.bool)
        for index in range(last_index):
            registers[ks.BUILD_INDEX] = registers[ks.LEARNED_COUNT] = registers[ks.GROUP_START] = index
            rows, size = ks.get_build_rows(kernel), ks.get_test_count(kernel)
            observed = all_ran[:size], kernel.failed[rows], kernel.seconds[rows]
            outcome = Outcome(kernel.ranks[:size], *observed, kernel.rewards[:size], kernel.failure_counts[index])
            learn(ks.get_policy_state(kernel), ks.get_build(kernel), outcome)
            report_progress(size)
        registers[ks.GROUP_START] = last_index
        self._order_build(
            kernel, last_index, last_index, self._compute_random_keys(kernel, last_index, last_index + 1), score
        )

    def _compute_random_keys(self, kernel: ks.KernelState, begin: int, end: int) -> KeyArray:
        numbers = np.arange(begin, end, dtype=np.uint64) + np.uint64(self._arrays.build_offset + 1)
        salts = mix_splitmix64(mix_splitmix64(np.full(1, kernel.registers[ks.SEED], np.uint64)) + numbers)
        test_keys = kernel.test_keys[kernel.tests[self._offsets[begin] : self._offsets[end]]]
        keys: KeyArray = mix_splitmix64(test_keys ^ salts.repeat(np.diff(kernel.row_offsets[begin : end + 1])))
        return keys

    def _order_build(
        self, kernel: ks.KernelState, index: int, group_start: int, group_keys: KeyArray, score: _ScoreFunction
    ) -> _OrderedBuild:
        kernel.registers[ks.BUILD_INDEX] = index
        start, stop, group_offset = self._offsets[index], self._offsets[index + 1], self._offsets[group_start]
        rows, group_rows = slice(start, stop), slice(start - group_offset, stop - group_offset)
        config, build_offset = self._spec.config, self._arrays.build_offset
        budget = (RATIO, 1.0) if config.feedback == "full" else (int(kernel.registers[ks.BUDGET_MODE]), config.budget)
        numbers = build_offset + index + 1, build_offset + group_start
        build = Build(
            *numbers, kernel.tests[rows], group_keys[group_rows], kernel.context[rows], *budget, index == group_start
        )
        state, scores, ranks = ks.get_policy_state(kernel), kernel.scores[: stop - start], kernel.ranks[group_rows]
        score(state, build, scores)
        order = np.lexsort((build.random_keys, -scores))
        ranks[order] = np.arange(len(order))
        if len(kernel.row_ranks):
            kernel.row_ranks[rows] = ranks
        return _OrderedBuild(state, build, rows, order, ranks)

    def _measure_build(self, kernel: ks.KernelState, index: int, ordered: _OrderedBuild) -> None:
        mode, budget, total = int(kernel.registers[ks.BUDGET_MODE]), kernel.budget[0], kernel.total_seconds[index]
        seconds = kernel.seconds[ordered.rows][ordered.order]
        end_times = np.add.accumulate(seconds)  # Sequential, so it rounds as the compiled loop does.
        if mode == TESTS:
            run_count = int(min(budget, len(seconds)))
        else:
            run_count = int(end_times.searchsorted(compute_time_limit(mode, budget, total), "right"))
        found_count = 0
        if failure_count := kernel.failure_counts[index]:
            (ranks,) = kernel.failed[ordered.rows][ordered.order].nonzero()
            start_times = end_times[ranks - 1] * (ranks > 0)
            remaining = np.maximum(total - start_times - seconds[ranks] / 2, 0.0)
            kernel.failure_ranks[:failure_count] = ranks
            kernel.apfdc_terms[:failure_count] = remaining / (total * failure_count) if total else 0.0
            kernel.metrics[ks.FIRST_RANK, index] = ranks[0] + 1
            kernel.metrics[ks.FIRST_SECONDS, index] = end_times[ranks[0]]
            found_count = int(ranks.searchsorted(run_count))
        record_metrics(kernel, run_count, end_times[run_count - 1] if run_count else 0.0, found_count)

    def _observe_outcome(self, kernel: ks.KernelState, ordered: _OrderedBuild) -> Outcome:
        ran = ordered.ranks < int(kernel.registers[ks.OBSERVED_TESTS])
        failure_count, rewards = int(kernel.registers[ks.OBSERVED_FAILURES]), np.zeros(len(ran))
        if failure_count:
            kernel.rewards_by_rank[: len(ran)] = 0.0
            self._assign_rewards(*ks.get_reward_arguments(kernel))
            rewards = kernel.rewards_by_rank[ordered.ranks]
        failed, seconds = ran & kernel.failed[ordered.rows], kernel.seconds[ordered.rows] * ran
        return Outcome(ordered.ranks, ran, failed, seconds, rewards, failure_count)
