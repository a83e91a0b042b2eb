"""UCB with exponentially discounted statistics."""

from coleman_core.policies import bandit, ucb
from coleman_core.policies.interface import Build, Outcome, Parameter, Policy, PolicyState


def learn(state: PolicyState, build: Build, outcome: Outcome) -> None:
    bandit.update_statistics(state, build, outcome, state.parameters[1])


POLICY = Policy(
    summary="as ucb; value and attempts are multiplied by gamma before each build is added",
    source="Garivier and Moulines, ALT 2011",
    score=ucb.score,
    learn=learn,
    state_shape=bandit.STATE_SHAPE,
    parameters=(bandit.EXPLORATION, Parameter("gamma", 0.95, "the discount factor per build", high=1)),
)
