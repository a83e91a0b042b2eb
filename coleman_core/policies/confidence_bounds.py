"""The textbook upper confidence bounds. Each is a formula of one test's plays. An unplayed test goes first."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from coleman_core.policies import plays
from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.interface import Build, Parameter, Policy, PolicyState
from coleman_core.policies.plays import PLAYS, REWARD_SUM, SQUARE_SUM, TOTAL_PLAYS
from coleman_core.policies.portable_math import compute_exp, compute_log

AUER_CITATION = "Auer, Cesa-Bianchi and Fischer, Machine Learning 2002"
BONUS_WEIGHT = Parameter("c", 1, "the weight of exploration", high=1e6)
_BISECTION_STEPS = 32


class Arm(NamedTuple):
    n: float  # plays, above 0
    mean: float
    variance: float
    log_total: float  # ln of all tests' plays
    parameters: FloatArray
    build: Build


def score_arms(state: PolicyState, build: Build, scores: FloatArray, compute_bound: Callable[[Arm], float]) -> None:
    log_total = compute_log(max(state.shared[TOTAL_PLAYS], 1.0))
    for i in range(len(scores)):
        test = state.per_test[build.tests[i]]
        n = test[PLAYS]
        scores[i] = math.inf
        if n:
            mean = test[REWARD_SUM] / n
            variance = max(test[SQUARE_SUM] / n - mean * mean, 0.0)
            scores[i] = compute_bound(Arm(n, mean, variance, log_total, state.parameters, build))


def compute_ucb1(arm: Arm) -> float:
    return arm.mean + math.sqrt(2.0 * arm.log_total / arm.n)


def compute_ucb2(arm: Arm) -> float:
    c, growth = arm.parameters[0], 1.0 + arm.parameters[1]
    epoch = math.floor(compute_log(arm.n) / compute_log(growth) + 1e-9)
    tau = float(math.ceil(compute_exp(epoch * compute_log(growth)) * (1.0 - 1e-12)))
    return float(arm.mean + c * math.sqrt(growth * (1.0 + arm.log_total - compute_log(tau)) / (2.0 * tau)))


def compute_ucb_tuned(arm: Arm) -> float:
    variance_bound = min(0.25, arm.variance + math.sqrt(2.0 * arm.log_total / arm.n))
    return float(arm.mean + arm.parameters[0] * math.sqrt(arm.log_total / arm.n * variance_bound))


def compute_ucb_v(arm: Arm) -> float:
    c, b, ratio = arm.parameters[0], arm.parameters[1], arm.log_total / arm.n
    return float(arm.mean + c * math.sqrt(2.0 * arm.variance * ratio) + 3.0 * b * ratio)


def compute_moss(arm: Arm) -> float:
    return arm.mean + math.sqrt(max(arm.log_total - compute_log(len(arm.build.tests) * arm.n), 0.0) / arm.n)


def compute_combinatorial_ucb(arm: Arm) -> float:
    log_round = compute_log(arm.build.learned_count + 1.0)
    return float(arm.mean + arm.parameters[0] * math.sqrt(1.5 * log_round / arm.n))


def compute_kl_ucb(arm: Arm) -> float:
    limit = (arm.log_total + arm.parameters[0] * compute_log(max(arm.log_total, 1.0))) / arm.n
    p = arm.mean
    if p < 1e-12 or p > 1.0 - 1e-6:
        return float(1.0 - compute_exp(-limit)) if p < 0.5 else 1.0
    limit -= p * compute_log(p) + (1.0 - p) * compute_log(1.0 - p)
    low, high = p, 1.0
    for _ in range(_BISECTION_STEPS):
        q = (low + high) / 2
        low, high = (q, high) if -p * compute_log(q) - (1.0 - p) * compute_log(1.0 - q) <= limit else (low, q)
    return low


def score_ucb1(state: PolicyState, build: Build, scores: FloatArray) -> None:
    score_arms(state, build, scores, compute_ucb1)


def score_ucb2(state: PolicyState, build: Build, scores: FloatArray) -> None:
    score_arms(state, build, scores, compute_ucb2)


def score_ucb_tuned(state: PolicyState, build: Build, scores: FloatArray) -> None:
    score_arms(state, build, scores, compute_ucb_tuned)


def score_ucb_v(state: PolicyState, build: Build, scores: FloatArray) -> None:
    score_arms(state, build, scores, compute_ucb_v)


def score_moss(state: PolicyState, build: Build, scores: FloatArray) -> None:
    score_arms(state, build, scores, compute_moss)


def score_combinatorial_ucb(state: PolicyState, build: Build, scores: FloatArray) -> None:
    score_arms(state, build, scores, compute_combinatorial_ucb)


def score_kl_ucb(state: PolicyState, build: Build, scores: FloatArray) -> None:
    score_arms(state, build, scores, compute_kl_ucb)


_create_policy = partial(Policy, learn=plays.learn, state_shape=plays.STATE_SHAPE)
UCB1 = _create_policy("mean + sqrt(2·ln N/n), over a test's n plays of N", AUER_CITATION, score_ucb1, version=2)
UCB2 = _create_policy(
    "mean + c·sqrt((1 + alpha)·ln(e·N/τ)/(2τ)), where τ is the test's plays when its epoch began",
    AUER_CITATION,
    score_ucb2,
    parameters=(BONUS_WEIGHT, Parameter("alpha", 0.2, "the growth of an epoch", low=1e-6, high=1)),
)
UCB_TUNED = _create_policy(
    "mean + c·sqrt(ln N/n · min(1/4, variance + sqrt(2·ln N/n)))",
    AUER_CITATION,
    score_ucb_tuned,
    parameters=(BONUS_WEIGHT,),
)
UCB_V = _create_policy(
    "mean + c·sqrt(2·variance·ln N/n) + 3b·ln N/n",
    "Audibert, Munos and Szepesvári, Theoretical Computer Science 2009",
    score_ucb_v,
    parameters=(BONUS_WEIGHT, Parameter("b", 1, "the range of a reward", high=1e6)),
)
MOSS = _create_policy("mean + sqrt(max(ln(N/(tests·n)), 0)/n)", "Audibert and Bubeck, COLT 2009", score_moss)
COMBINATORIAL_UCB = _create_policy(
    "mean + c·sqrt(3·ln(build number)/(2n))",
    "Chen, Wang and Yuan, ICML 2013",
    score_combinatorial_ucb,
    parameters=(BONUS_WEIGHT,),
)
KL_UCB = _create_policy(
    "the largest q with n·KL(mean, q) ≤ ln N + c·ln ln N",
    "Garivier and Cappé, COLT 2011",
    score_kl_ucb,
    parameters=(Parameter("c", 3, "the weight of ln ln N", high=1e6),),
)
