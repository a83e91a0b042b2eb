"""The statistics that COLEMAN's bandits share: a test's value, and its attempts weighted by rank."""

from coleman_core.policies.interface import Build, Outcome, Parameter, PolicyState, StateShape

COLEMAN_CITATION = "Prado Lima and Vergilio, IEEE TSE 2022"
EXPLORATION = Parameter("c", 0.3, "the weight of exploration", high=1e6, by_reward={"timerank": 0.5})
MIN_WEIGHT = 1e-12

# Columns of `state.per_test`, then the one entry of `state.shared`.
VALUE, ATTEMPTS, LAST_BUILD = range(3)
TOTAL_ATTEMPTS = 0
STATE_SHAPE = StateShape(per_test=3, shared=1, scratch=1)


def compute_rank_weight(rank: int, test_count: int) -> float:
    """Decreases linearly from 1 for the first test to 1e-12 for the last."""
    return MIN_WEIGHT if 0 < rank == test_count - 1 else 1.0 - rank * ((1.0 - MIN_WEIGHT) / max(test_count - 1, 1))


def has_statistics(state: PolicyState, build: Build, test: int) -> bool:
    """The statistics of a test that was absent from the previous build are reset."""
    return bool((state.per_test[test, LAST_BUILD] == build.learned_count) & (build.learned_count > 0))


def compute_mean_reward(state: PolicyState, build: Build, test: int) -> float:
    mean: float = state.per_test[test, VALUE] / state.per_test[test, ATTEMPTS]
    return mean if has_statistics(state, build, test) else 0.0


def update_statistics(state: PolicyState, build: Build, outcome: Outcome, discount: float) -> None:
    total_attempts = 0.0
    for i in range(len(build.tests)):
        test = build.tests[i]
        decay = discount if has_statistics(state, build, test) else 0.0
        attempts = decay * state.per_test[test, ATTEMPTS] + compute_rank_weight(outcome.ranks[i], len(build.tests))
        state.per_test[test, VALUE] = decay * state.per_test[test, VALUE] + outcome.rewards[i]
        state.per_test[test, ATTEMPTS] = attempts
        state.per_test[test, LAST_BUILD] = build.number
        total_attempts += attempts
    state.shared[TOTAL_ATTEMPTS] = total_attempts


def learn(state: PolicyState, build: Build, outcome: Outcome) -> None:
    update_statistics(state, build, outcome, 1.0)
