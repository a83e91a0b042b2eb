"""UCB that forgets a test's earlier plays when the mean of its latest rewards shifts."""

import math
from collections.abc import Mapping

from coleman_core.policies import plays
from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.confidence_bounds import BONUS_WEIGHT, Arm, score_arms
from coleman_core.policies.interface import Build, Outcome, Parameter, Policy, PolicyState, StateShape
from coleman_core.policies.plays import PLAYS, REWARD_SUM, TOTAL_PLAYS

# The columns from this one hold the test's latest rewards, newest first.
LATEST_REWARDS = plays.STATE_SHAPE.per_test


def compute_bound(arm: Arm) -> float:
    return float(arm.mean + arm.parameters[0] * math.sqrt(arm.log_total / arm.n))


def score(state: PolicyState, build: Build, scores: FloatArray) -> None:
    score_arms(state, build, scores, compute_bound)


def learn(state: PolicyState, build: Build, outcome: Outcome) -> None:
    plays.learn(state, build, outcome)
    window, threshold, last_rank = int(state.parameters[1]), state.parameters[2], plays.get_last_played_rank(outcome)
    older_count = window // 2
    newer_count = window - older_count
    for i in range(len(build.tests)):
        if outcome.ranks[i] > last_rank:
            continue
        test, reward, newer_sum, older_sum = state.per_test[build.tests[i]], outcome.rewards[i], 0.0, 0.0
        for age in range(window):
            newer_sum += reward if age < newer_count else 0.0
            older_sum += 0.0 if age < newer_count else reward
            reward, test[LATEST_REWARDS + age] = test[LATEST_REWARDS + age], reward
        if test[PLAYS] >= window and abs(newer_sum / newer_count - older_sum / older_count) > threshold:
            state.shared[TOTAL_PLAYS] -= test[PLAYS] - newer_count
            test[PLAYS], test[REWARD_SUM] = newer_count, newer_sum


def get_state_shape(parameters: Mapping[str, float], feature_count: int) -> StateShape:
    return plays.STATE_SHAPE._replace(per_test=LATEST_REWARDS + int(parameters["window"]))


POLICY = Policy(
    summary="mean + c·sqrt(ln N/n); if the halves of a test's window differ by over threshold, only the newer is kept",
    source="Liu, Lee and Shroff, AAAI 2018; Cao, Wen, Kveton and Xie, AISTATS 2019",
    score=score,
    learn=learn,
    state_shape=get_state_shape,
    parameters=(
        BONUS_WEIGHT,
        Parameter("window", 20, "the number of a test's plays that are compared", low=2, high=100_000, whole=True),
        Parameter("threshold", 0.25, "the difference of means that is a change", high=1),
    ),
)
