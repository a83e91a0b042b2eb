"""The statistics of the textbook bandits: each test's plays, and the sum and the sum of squares of their rewards.

A test is played if it ran, or was the first that did not fit the budget. That one earns 0: if it stayed unplayed, its
exploration bonus would keep it in front, and nothing would ever run.
"""

from coleman_core.policies.interface import Build, Outcome, PolicyState, StateShape

# Columns of `state.per_test`, then the one entry of `state.shared`.
PLAYS, REWARD_SUM, SQUARE_SUM = range(3)
TOTAL_PLAYS = 0
STATE_SHAPE = StateShape(per_test=3, shared=1)


def get_last_played_rank(outcome: Outcome) -> int:
    run_count = 0
    for ran in outcome.ran:
        run_count += int(ran)
    return run_count


def learn(state: PolicyState, build: Build, outcome: Outcome) -> None:
    last_rank = get_last_played_rank(outcome)
    for i in range(len(build.tests)):
        test, reward = state.per_test[build.tests[i]], outcome.rewards[i]
        test[PLAYS] += outcome.ranks[i] <= last_rank
        test[REWARD_SUM] += reward
        test[SQUARE_SUM] += reward * reward
    state.shared[TOTAL_PLAYS] += min(last_rank + 1, len(build.tests))
