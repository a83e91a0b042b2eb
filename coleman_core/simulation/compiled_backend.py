"""Runs a built-in policy in machine code."""

from coleman_core.policies.interface import Policy
from coleman_core.policies.rewards import REWARDS
from coleman_core.simulation import kernel_state as ks
from coleman_core.simulation.backend import ProgressCallback
from coleman_core.simulation.build_arrays import BuildArrays
from coleman_core.simulation.jit import code_cache
from coleman_core.simulation.jit.code_cache import KernelStep

# Progress is reported, and cancellation is noticed, only between calls.
ROWS_PER_CALL = 500_000


def _list_steps(policy: Policy, reward: str) -> dict[int, KernelStep]:
    """Return the functions that the loop calls, by the register that holds their address."""
    steps = {ks.SCORE_ADDRESS: KernelStep(policy.score, ks.get_score_arguments)}
    if policy.learn:
        steps[ks.LEARN_ADDRESS] = KernelStep(policy.learn, ks.get_learn_arguments)
        steps[ks.REWARD_ADDRESS] = KernelStep(REWARDS[reward].assign, ks.get_reward_arguments)
    return steps


def is_compiled(policy: Policy, reward: str) -> bool:
    names = (step.name for step in _list_steps(policy, reward).values())
    return all(map(code_cache.is_cached, (code_cache.LOOP_NAME, *names)))


def load_step_addresses(policy: Policy, reward: str) -> dict[int, int]:
    """Load the loop and the steps, compiling those that are not cached. Return the steps' addresses by register."""
    code_cache.load_loop()
    return {register: code_cache.load_step(step) for register, step in _list_steps(policy, reward).items()}


class CompiledBackend:
    def __init__(self, policy: Policy, reward: str, arrays: BuildArrays) -> None:
        self._addresses, self._arrays = load_step_addresses(policy, reward), arrays

    def run_seed(self, kernel: ks.KernelState, report_progress: ProgressCallback) -> None:
        for register, address in self._addresses.items():
            kernel.registers[register] = address
        address_table = ks.build_address_table(kernel)
        for begin, end in self._arrays.split_builds(ROWS_PER_CALL):
            kernel.registers[ks.BEGIN_BUILD], kernel.registers[ks.END_BUILD] = begin, end
            code_cache.load_loop()(address_table.ctypes.data)
            report_progress(int(kernel.row_offsets[end] - kernel.row_offsets[begin]))
