"""A bandit over four policies, which chooses the one that orders each group of jobs."""

import math
from collections.abc import Mapping

from coleman_core.policies import failure_rate, latest_failure_over_duration, quickest_first, random, run_statistics
from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.confidence_bounds import AUER_CITATION, BONUS_WEIGHT
from coleman_core.policies.interface import Build, Outcome, Parameter, Policy, PolicyState, StateShape
from coleman_core.policies.portable_math import compute_log
from coleman_core.policies.slmab import FIALHO_CITATION

CANDIDATE_COUNT = 4
# `state.shared` has the candidate of the current group, each candidate's uses, and each one's ring of latest payoffs.
ACTIVE, USES, PAYOFFS = 0, 1, 1 + CANDIDATE_COUNT


def select_candidate(state: PolicyState, build: Build) -> int:
    window, log_total = int(state.parameters[1]), compute_log(build.learned_count + 1.0)
    best, best_bound = 0, -1.0
    for candidate in range(CANDIDATE_COUNT):
        uses, total = state.shared[USES + candidate], 0.0
        if not uses:
            return candidate
        for payoff in state.shared[PAYOFFS + candidate * window : PAYOFFS + (candidate + 1) * window]:
            total += payoff
        bound = total / min(uses, window) + state.parameters[0] * math.sqrt(log_total / uses)
        if bound > best_bound:
            best, best_bound = candidate, bound
    return best


def score(state: PolicyState, build: Build, scores: FloatArray) -> None:
    candidate = select_candidate(state, build)
    if candidate == 0:
        latest_failure_over_duration.score(state, build, scores)
    elif candidate == 1:
        failure_rate.score(state, build, scores)
    elif candidate == 2:
        quickest_first.score(state, build, scores)
    else:
        random.score(state, build, scores)


def learn(state: PolicyState, build: Build, outcome: Outcome) -> None:
    if build.is_group_start:
        state.shared[ACTIVE] = select_candidate(state, build)
    candidate, window, payoff = int(state.shared[ACTIVE]), int(state.parameters[1]), 0.0
    for i in range(len(build.tests)):
        if outcome.failed[i]:
            payoff += (1.0 - (outcome.ranks[i] + 0.5) / len(build.tests)) / outcome.failure_count
    state.shared[PAYOFFS + candidate * window + int(state.shared[USES + candidate]) % window] = payoff
    state.shared[USES + candidate] += 1.0
    run_statistics.learn(state, build, outcome)


def get_state_shape(parameters: Mapping[str, float], feature_count: int) -> StateShape:
    return run_statistics.STATE_SHAPE._replace(shared=PAYOFFS + CANDIDATE_COUNT * int(parameters["window"]))


POLICY = Policy(
    summary="latest-failure-over-duration, failure-rate, quickest-first or random, by UCB on the observed APFD",
    source=f"{AUER_CITATION}; {FIALHO_CITATION}",
    score=score,
    learn=learn,
    state_shape=get_state_shape,
    parameters=(
        BONUS_WEIGHT,
        Parameter("window", 20, "the number of a candidate's uses that are averaged", low=1, high=100_000, whole=True),
    ),
)
