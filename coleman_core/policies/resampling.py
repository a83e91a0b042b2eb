"""Policies that explore by randomizing a test's history of rewards."""

import math
from collections.abc import Mapping

from coleman_core.policies import plays
from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.interface import Build, Outcome, Parameter, Policy, PolicyState, StateShape
from coleman_core.policies.plays import PLAYS, REWARD_SUM
from coleman_core.policies.portable_math import draw_uniform
from coleman_core.policies.random_variates import draw_heads


def score_perturbed(state: PolicyState, build: Build, scores: FloatArray) -> None:
    for i in range(len(scores)):
        test = state.per_test[build.tests[i]]
        coin_count = math.ceil(state.parameters[0] * test[PLAYS])
        perturbed_sum = test[REWARD_SUM] + draw_heads(coin_count, build.random_keys[i])
        scores[i] = perturbed_sum / (test[PLAYS] + coin_count) if test[PLAYS] else math.inf


# A test's row has PLAYS and REWARD_SUM for each replicate in turn.
def score_bootstrapped(state: PolicyState, build: Build, scores: FloatArray) -> None:
    for i in range(len(scores)):
        index = int(draw_uniform(build.random_keys[i], 0) * state.parameters[0])
        replicate = state.per_test[build.tests[i], 2 * index :]
        scores[i] = (1.0 + replicate[REWARD_SUM]) / (2.0 + replicate[PLAYS])


def learn_bootstrapped(state: PolicyState, build: Build, outcome: Outcome) -> None:
    last_rank = plays.get_last_played_rank(outcome)
    for i in range(len(build.tests)):
        for index in range(int(state.parameters[0]) if outcome.ranks[i] <= last_rank else 0):
            is_included = draw_uniform(build.random_keys[i], 1 + index) < 0.5
            state.per_test[build.tests[i], 2 * index + PLAYS] += is_included
            state.per_test[build.tests[i], 2 * index + REWARD_SUM] += is_included * outcome.rewards[i]


def get_bootstrap_shape(parameters: Mapping[str, float], feature_count: int) -> StateShape:
    return StateShape(per_test=2 * int(parameters["replicates"]))


PHE = Policy(
    summary="the mean of a test's n rewards and of a·n fair coins",
    source="Kveton, Szepesvári, Ghavamzadeh and Boutilier, IJCAI 2019",
    score=score_perturbed,
    learn=plays.learn,
    state_shape=plays.STATE_SHAPE,
    parameters=(Parameter("a", 1, "the number of coins per play", high=100),),
)
BOOTSTRAPPED_THOMPSON = Policy(
    summary="(1 + Σreward)/(2 + n) in a random replicate, each of which has a random half of the plays",
    source="Eckles and Kaptein, arXiv:1410.4009",
    score=score_bootstrapped,
    learn=learn_bootstrapped,
    state_shape=get_bootstrap_shape,
    parameters=(Parameter("replicates", 8, "the number of bootstrap replicates", low=1, high=10_000, whole=True),),
)
