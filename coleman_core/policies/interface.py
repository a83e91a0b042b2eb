"""The interface of a built-in policy: its functions, its state and its inputs.

`score`, `learn` and the functions that they call are plain Python that numba compiles. They operate on numbers and on
their array arguments: they cannot allocate an array or raise, and compiled code does not check indices.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from coleman_core.policies.array_types import BoolArray, FloatArray, FloatMatrix, IndexArray, IntArray, KeyArray

# Values of `Build.budget_mode`.
RATIO, SECONDS, TESTS = range(3)
# The columns of `Build.context` for a policy that uses changes. Both are -1 in a build whose changes are unknown, and
# there are no columns if no build's are known. simulation/change_features.py computes them.
OWN_FILE_CHANGED, PATH_SIMILARITY = range(2)
# With the parameter `previous`, the last column of `Build.context`. It is an outcome: only `learn` may read it, and
# only for a test that failed. No declared column can have this name.
ERROR_COUNT_COLUMN = "NumErrors"


class PolicyState(NamedTuple):
    """`per_test`, `shared` and `recent` start as zeros and form the checkpoint. Only `learn` may modify them."""

    parameters: FloatArray  # in the order of `Policy.parameters`
    per_test: FloatMatrix  # one row per test seen so far, including those of the current build
    shared: FloatArray
    recent: FloatMatrix  # each row is at least as long as the largest build so far
    scratch: FloatMatrix  # each row is at least as long as the current build; not preserved between calls
    first_occurrences: IndexArray  # for each row of `per_test`, the first row that has the same test name
    ranking_scratch: IntArray  # for `rank_rows`


class Build(NamedTuple):
    """What is known before a build runs. The arrays have one entry per test, in an arbitrary order."""

    number: int  # from 1
    learned_count: int  # builds passed to `learn` so far: number - 1, or fewer while a group's later jobs are scored
    tests: IndexArray  # row indices into `PolicyState.per_test`
    random_keys: KeyArray  # a hash of (seed, build, test), for breaking ties and for `draw_uniform`
    context: FloatMatrix
    budget_mode: int  # RATIO, SECONDS or TESTS. With full feedback it is RATIO, and `budget` is 1.0
    budget: float
    is_group_start: bool  # False for the later jobs of a group, which were ordered with the first one's state


class Outcome(NamedTuple):
    """What the policy observes after a build, aligned with `Build.tests`."""

    ranks: IndexArray  # from 0
    ran: BoolArray
    failed: BoolArray  # False for a test that did not run
    seconds: FloatArray  # 0 for a test that did not run
    rewards: FloatArray
    failure_count: int  # the sum of `failed`


class StateShape(NamedTuple):
    """The dimensions of the arrays of `PolicyState` that a policy chooses."""

    per_test: int = 0  # columns
    shared: int = 0  # length
    recent: int = 0  # rows
    scratch: int = 0  # rows
    scratch_length: int = 0  # the minimum length of a scratch row


@dataclass(frozen=True)
class Parameter:
    """The field names are keys of `coleman policies --json`, and `name` is part of a run's identity."""

    name: str
    default: float
    meaning: str
    low: float = 0.0
    high: float = 1e15
    whole: bool = False  # the value must be an integer
    by_reward: Mapping[str, float] = field(default_factory=dict)  # overrides `default`, by reward name
    optional: bool = False  # a run omits it at its default, so adding it to a policy changes no stored identity


@dataclass(frozen=True)
class Policy:
    summary: str
    source: str  # a citation
    score: Callable[[PolicyState, Build, FloatArray], None]  # fills the array; the highest score runs first
    # Without it, `score` must not read the budget, because one order serves every budget.
    learn: Callable[[PolicyState, Build, Outcome], None] | None = None
    # A function receives the parameter values and the number of context columns.
    state_shape: StateShape | Callable[[Mapping[str, float], int], StateShape] = field(default_factory=StateShape)
    parameters: tuple[Parameter, ...] = ()
    version: int = 1  # part of a run's identity: increment it with any change that can change an order
    contextual: bool = False  # `Build.context` holds the history's declared context columns
    native_columns: tuple[str, ...] = ()  # for a reference: the current build's columns that `Build.context` holds
    uses_changes: bool = False  # `Build.context` holds OWN_FILE_CHANGED and PATH_SIMILARITY
    # It is written with row_loops.py, so it is quick to interpret. If every test ran, `learn` must not read the ranks
    # or the rewards, and must read PATH_SIMILARITY only in a failing build: `coleman order` computes none of them.
    uses_row_loops: bool = False
