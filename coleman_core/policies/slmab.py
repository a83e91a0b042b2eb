"""The sliding multi-armed bandit, which discounts a test's statistics by the builds since its last play."""

import math

from coleman_core.policies import plays
from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.confidence_bounds import BONUS_WEIGHT
from coleman_core.policies.interface import Build, Outcome, Policy, PolicyState, StateShape
from coleman_core.policies.portable_math import compute_log
from coleman_core.policies.sliding_window import WINDOW

FIALHO_CITATION = "Fialho, Da Costa, Schoenauer and Sebag, Annals of Mathematics and Artificial Intelligence 2010"
COUNT, ESTIMATE, LAST_PLAY = range(3)


def score(state: PolicyState, build: Build, scores: FloatArray) -> None:
    total = 0.0
    for index in build.tests:
        total += state.per_test[index, COUNT]
    log_total = compute_log(max(total, 1.0))
    for i in range(len(scores)):
        test = state.per_test[build.tests[i]]
        bonus = state.parameters[0] * math.sqrt(2.0 * log_total / test[COUNT]) if test[COUNT] else math.inf
        scores[i] = test[ESTIMATE] + bonus


def learn(state: PolicyState, build: Build, outcome: Outcome) -> None:
    window, last_rank = state.parameters[1], plays.get_last_played_rank(outcome)
    for i in range(len(build.tests)):
        if outcome.ranks[i] <= last_rank:
            test = state.per_test[build.tests[i]]
            decay, step = window / (window + build.number - test[LAST_PLAY]), 1.0 / (test[COUNT] + 1.0)
            test[ESTIMATE] = test[ESTIMATE] * decay + outcome.rewards[i] * step
            test[COUNT] = test[COUNT] * (decay + step) if test[COUNT] else 1.0
            test[LAST_PLAY] = build.number


POLICY = Policy(
    summary="q + c·sqrt(2·ln Σn/n); a play gives q·d + reward/(n + 1) and n·(d + 1/(n + 1)), d = window/(window + gap)",
    source=FIALHO_CITATION,
    score=score,
    learn=learn,
    state_shape=StateShape(per_test=3),
    parameters=(BONUS_WEIGHT, WINDOW),
)
