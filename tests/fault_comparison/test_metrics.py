from itertools import permutations
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coleman_core.fault_comparison.metrics import score_order, score_random_order


def test_score_order_counts_only_the_first_trigger():
    assert score_order([False, True, False, True], [1, 2, 3, 4]) == pytest.approx((2, 0.625, 0.8))


@pytest.mark.parametrize("durations", [[1, None], [0, 0]])
def test_score_order_has_no_apfdc_without_durations(durations):
    assert score_order([True, False], durations) == (1, 0.75, None)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 9)), max_size=5), st.integers(1, 9))
def test_score_random_order_is_the_mean_over_all_orders(tests, trigger_duration):
    tests = [*tests, (True, trigger_duration)]
    scores = [score_order(*zip(*order, strict=True)) for order in permutations(tests)]
    assert score_random_order(*zip(*tests, strict=True)) == pytest.approx([*map(fmean, zip(*scores, strict=True))])
