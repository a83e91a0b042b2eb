"""A ring buffer of the latest builds in `PolicyState.recent`, so that a policy can subtract a build when it expires.

A build's slot is a block of rows: its tests, then the policy's values. `PolicyState.shared` ends with the slots' sizes.
"""

from coleman_core.policies.array_types import FloatMatrix
from coleman_core.policies.interface import Build, Parameter, PolicyState

WINDOW = Parameter("window", 100, "the number of builds in the window", low=1, high=100_000, whole=True)


def get_window_slot(state: PolicyState, build: Build, window: int) -> tuple[FloatMatrix, int]:
    """Return this build's slot, and the test count of the expired build that it still holds."""
    row_count, index = len(state.recent) // window, build.number % window
    return state.recent[index * row_count : (index + 1) * row_count], int(state.shared[len(state.shared) - 1 - index])


def store_build_tests(state: PolicyState, build: Build, window: int) -> None:
    tests = get_window_slot(state, build, window)[0][0]
    for i in range(len(build.tests)):
        tests[i] = build.tests[i]
    state.shared[len(state.shared) - 1 - build.number % window] = len(build.tests)
