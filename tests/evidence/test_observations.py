from hypothesis import given
from hypothesis import strategies as st

from coleman_core.evidence.observations import Observation, count_pairs, pair_observations

OUTCOMES = st.sampled_from(["pass", "fail", "error", "timeout", "skipped", None])


@given(st.lists(st.tuples(OUTCOMES, OUTCOMES)))
def test_pair_observations_puts_each_test_in_exactly_one_class(outcome_pairs):
    observations = [
        Observation(str(test), role, outcome, None, "unavailable", None, None, None)
        for test, outcomes in enumerate(outcome_pairs)
        for role, outcome in zip(("buggy", "fixed"), outcomes, strict=True)
        if outcome
    ]
    counts = count_pairs(pair_observations(observations, map(str, range(len(outcome_pairs))), {}))
    assert sum(counts.model_dump().values()) == len(outcome_pairs)
    conclusive_pairs = [("fail", "pass"), ("pass", "pass"), ("fail", "fail"), ("pass", "fail"), (None, None)]
    classes = [counts.expected, counts.both_pass, counts.both_fail, counts.reversed, counts.unobserved]
    assert classes == list(map(outcome_pairs.count, conclusive_pairs))
