"""Runs one configuration over a history, one seed at a time, in the backend that suits its policy."""

import numpy as np

from coleman_core.errors import ColemanError
from coleman_core.policies.array_types import IndexArray
from coleman_core.policies.interface import ERROR_COUNT_COLUMN, StateShape
from coleman_core.policies.linear_model import PREVIOUS
from coleman_core.policies.rewards import REWARDS
from coleman_core.policies.user_policy import UserPolicy
from coleman_core.simulation import kernel_state as ks
from coleman_core.simulation.backend import Backend, ProgressCallback
from coleman_core.simulation.build_arrays import CHANGE_COLUMNS, BuildArrays
from coleman_core.simulation.checkpoints import RunState
from coleman_core.simulation.compiled_backend import CompiledBackend, is_compiled, load_step_addresses
from coleman_core.simulation.interpreter import InterpretedBackend
from coleman_core.simulation.run_config import BUDGET_MODE_CODES, RunSpec

MAX_STATE_BYTES = 2**30
# Interpreting this many rows takes less time than compiling a policy and the loop: without row loops, and with them.
MAX_INTERPRETED_ROWS, MAX_VECTORIZED_ROWS = 100_000, 20_000_000
# Interpreting this many builds with row loops takes less time than loading compiled code.
_MAX_BUILDS_WITHOUT_LOADING = 20

# By seed, the rank of each row under a policy that does not learn. Its first run fills them in, and its runs with other
# budgets and rewards only measure them.
type SharedRanks = dict[int, IndexArray]


def get_context_columns(spec: RunSpec, declared_columns: tuple[str, ...]) -> tuple[str, ...]:
    """Return the native columns that the policy receives as `Build.context`."""
    if isinstance(spec.policy, UserPolicy):
        return declared_columns
    if spec.policy.uses_changes:
        return CHANGE_COLUMNS
    if spec.config.policy_parameters.get(PREVIOUS.name):
        return *declared_columns, ERROR_COUNT_COLUMN
    if spec.policy.contextual and not declared_columns:
        raise ColemanError(
            f"{spec.config.policy} requires context columns, and this history declares none. "
            "Pass --param previous=1 to use each test's last run, or add it again under another name, with --context."
        )
    return declared_columns if spec.policy.contextual else spec.policy.native_columns


def _get_state_shape(spec: RunSpec, context_columns: tuple[str, ...]) -> StateShape:
    shape = StateShape() if isinstance(spec.policy, UserPolicy) else spec.policy.state_shape
    return shape if isinstance(shape, StateShape) else shape(spec.config.policy_parameters, len(context_columns))


def compute_state_bytes(spec: RunSpec, context_columns: tuple[str, ...], arrays: BuildArrays) -> int:
    """Return the size of one run's state. Raise if it exceeds `MAX_STATE_BYTES`."""
    shape = _get_state_shape(spec, context_columns)
    size = 8 * (shape.per_test * len(arrays.case_index.keys) + shape.shared + shape.recent * arrays.max_build_size)
    if size > MAX_STATE_BYTES:
        raise ColemanError(
            f"{spec.config.policy} requires {size / 2**30:,.1f} GiB of state per run on this history, which exceeds "
            "the limit of 1 GiB. Choose a shorter window or fewer context columns."
        )
    return size


def precompile_policy(spec: RunSpec) -> None:
    if not isinstance(spec.policy, UserPolicy):
        load_step_addresses(spec.policy, spec.config.reward)


def is_interpreter_faster(spec: RunSpec, arrays: BuildArrays) -> bool:
    """Return whether a single run over `arrays` ends sooner if nothing is compiled for it."""
    policy = spec.policy
    if isinstance(policy, UserPolicy):
        return True
    if policy.uses_row_loops and arrays.build_count <= _MAX_BUILDS_WITHOUT_LOADING:
        return True
    max_row_count = MAX_VECTORIZED_ROWS if policy.uses_row_loops else MAX_INTERPRETED_ROWS
    return len(arrays.tests) <= max_row_count and not is_compiled(policy, spec.config.reward)


class Runner:
    """Not thread-safe. Each run overwrites the metrics and the ranks of the previous one."""

    def __init__(
        self, spec: RunSpec, arrays: BuildArrays, context_columns: tuple[str, ...] = (), *, interpret: bool = False
    ) -> None:
        compute_state_bytes(spec, context_columns, arrays)
        self._arrays, self._shape = arrays, _get_state_shape(spec, context_columns)
        self._backend: Backend = (
            InterpretedBackend(spec, arrays, context_columns)
            if interpret or isinstance(spec.policy, UserPolicy)
            else CompiledBackend(spec.policy, spec.config.reward, arrays)
        )
        self.kernel = _allocate_kernel_state(spec, arrays, context_columns, self._shape)

    def run_seed(
        self,
        seed: int,
        initial_state: RunState | None = None,
        report_progress: ProgressCallback = lambda count: None,
        shared_ranks: SharedRanks | None = None,
    ) -> RunState:
        if shared_ranks is not None:
            self.kernel.registers[ks.REUSES_RANKS] = seed in shared_ranks
            row_ranks = shared_ranks.setdefault(seed, np.empty(len(self._arrays.tests), np.uint32))
            self.kernel = self.kernel._replace(row_ranks=row_ranks)
        state = self._allocate_run_state(initial_state)
        self.kernel = self.kernel._replace(**state._asdict())
        self.kernel.registers[ks.SEED] = seed
        self._backend.run_seed(self.kernel, report_progress)
        return state

    def get_last_ranks(self) -> IndexArray:
        return self.kernel.ranks[ks.get_group_rows(self.kernel)]

    def _allocate_run_state(self, initial_state: RunState | None) -> RunState:
        """Return zeros, or a copy of `initial_state` that is padded with zeros for new tests and larger builds."""
        shape, arrays = self._shape, self._arrays
        max_build_size = max(arrays.max_build_size, initial_state.recent.shape[1] if initial_state else 0)
        state = RunState(
            per_test=np.zeros((len(arrays.case_index.keys), shape.per_test)),
            shared=np.zeros(shape.shared),
            recent=np.zeros((shape.recent, max_build_size)),
        )
        if initial_state:
            for source, destination in zip(initial_state, state, strict=True):
                destination[tuple(map(slice, source.shape))] = source
        return state


def _allocate_kernel_state(
    spec: RunSpec, arrays: BuildArrays, context_columns: tuple[str, ...], shape: StateShape
) -> ks.KernelState:
    config, build_size = spec.config, arrays.max_build_size
    registers = np.zeros(ks.REGISTER_COUNT, np.int64)
    registers[ks.BUDGET_MODE] = BUDGET_MODE_CODES[config.budget_mode]
    registers[ks.FULL_FEEDBACK], registers[ks.BUILD_OFFSET] = config.feedback == "full", arrays.build_offset
    group_size = int((arrays.row_offsets[arrays.group_ends] - arrays.row_offsets[:-1]).max())
    return ks.KernelState(
        registers=registers,
        budget=np.array([config.budget]),
        policy_parameters=np.array(
            [config.policy_parameters.get(p.name, p.default) for p in spec.policy.parameters], np.float64
        ),
        reward_parameters=np.array([config.reward_parameters[p.name] for p in REWARDS[config.reward].parameters]),
        row_offsets=arrays.row_offsets,
        group_ends=arrays.group_ends,
        known_test_counts=arrays.known_test_counts,
        failure_counts=arrays.failure_counts,
        total_seconds=arrays.total_seconds,
        tests=arrays.tests,
        seconds=arrays.seconds,
        failed=arrays.failed,
        context=arrays.contexts[context_columns],
        test_keys=arrays.case_index.keys,
        first_occurrences=arrays.first_occurrences,
        per_test=np.zeros((0, 0)),
        shared=np.zeros(0),
        recent=np.zeros((0, 0)),
        scratch=np.zeros((shape.scratch, max(build_size, shape.scratch_length))),
        random_keys=np.zeros(group_size, np.uint64),
        ranks=np.zeros(group_size, np.uint32),
        scores=np.zeros(build_size),
        observed_ran=np.zeros(build_size, np.bool),
        observed_failed=np.zeros(build_size, np.bool),
        observed_seconds=np.zeros(build_size),
        rewards=np.zeros(build_size),
        seconds_by_rank=np.zeros(build_size),
        failed_by_rank=np.zeros(build_size, np.bool),
        rewards_by_rank=np.zeros(build_size),
        failure_ranks=np.zeros(build_size, np.uint32),
        apfdc_terms=np.zeros(build_size),
        ranking_scratch=np.zeros(8 * (build_size + ks.LANES), np.int64),
        metrics=np.full((ks.METRIC_COUNT, arrays.build_count), np.nan),
        row_ranks=np.zeros(len(arrays.tests) if config.top_k else 0, np.uint32),
    )
