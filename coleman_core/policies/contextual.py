"""The contextual bandits: three ways to explore a linear model's estimates, each with or without a sliding window."""

from dataclasses import replace
from functools import partial

from coleman_core.policies import linear_model
from coleman_core.policies.array_types import FloatArray
from coleman_core.policies.interface import Build, Parameter, Policy, PolicyState
from coleman_core.policies.linear_model import PREVIOUS, predict_reward
from coleman_core.policies.random_variates import draw_for_build, draw_normal
from coleman_core.policies.sliding_window import WINDOW

_ALPHA = Parameter("alpha", 0.5, "the weight of exploration", high=1e6)


def score_upper_bound(state: PolicyState, build: Build, scores: FloatArray) -> None:
    for i in range(len(scores)):
        estimate, width = predict_reward(state, build, i)
        scores[i] = estimate + state.parameters[0] * width


def score_sample(state: PolicyState, build: Build, scores: FloatArray) -> None:
    """x'θ for θ drawn from N(A⁻¹b, alpha²·A⁻¹) is normal, so one draw suffices."""
    for i in range(len(scores)):
        estimate, width = predict_reward(state, build, i)
        scores[i] = estimate + state.parameters[0] * width * draw_normal(build.random_keys[i], 0)[0]


def score_epsilon_greedy(state: PolicyState, build: Build, scores: FloatArray) -> None:
    is_exploring = draw_for_build(build) < state.parameters[0]
    for i in range(len(scores)):
        scores[i] = 0.0 if is_exploring else predict_reward(state, build, i)[0]


def _add_window(name: str, policy: Policy) -> Policy:
    return replace(
        policy,
        summary=f"as {name}, over the window's builds",
        source=f"{policy.source}; Cheung, Simchi-Levi and Zhu, AISTATS 2019",
        learn=linear_model.learn_in_window,
        parameters=(*policy.parameters, WINDOW),
    )


_create_policy = partial(Policy, learn=linear_model.learn, state_shape=linear_model.get_state_shape, contextual=True)
LINUCB = _create_policy(
    "x'A⁻¹b + alpha·sqrt(x'A⁻¹x), with A = I + Σxx' and b = Σ reward·x over the test's runs",
    "Li, Chu, Langford and Schapire, WWW 2010",
    score_upper_bound,
    parameters=(_ALPHA, PREVIOUS),
    version=2,
)
LINTS = _create_policy(
    "x'θ, with θ drawn from N(A⁻¹b, alpha²·A⁻¹)",
    "Agrawal and Goyal, ICML 2013",
    score_sample,
    parameters=(_ALPHA, PREVIOUS),
)
EPSILON_GREEDY = _create_policy(
    "x'A⁻¹b; with probability epsilon the whole order is random",
    "Langford and Zhang, NIPS 2007",
    score_epsilon_greedy,
    parameters=(Parameter("epsilon", 0.1, "the probability of a random order", high=1), PREVIOUS),
)
SLIDING_WINDOW_LINUCB = _add_window("linucb", LINUCB)
SLIDING_WINDOW_LINTS = _add_window("lints", LINTS)
SLIDING_WINDOW_EPSILON_GREEDY = _add_window("contextual-epsilon-greedy", EPSILON_GREEDY)
