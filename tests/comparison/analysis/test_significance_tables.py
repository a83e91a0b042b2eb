import pytest
from scipy import stats

from coleman_core.comparison.analysis.block_jackknife import MeanEstimate
from coleman_core.comparison.analysis.significance_tables import evaluate_significance


def test_evaluate_significance_corrects_for_family_size():
    weak, strong = (MeanEstimate(stats.t.isf(p / 2, 7), 16, 1.0, 7) for p in (0.03, 0.001))
    assert [result.verdict for result in evaluate_significance([weak], 0.05)] == ["different"]
    family = evaluate_significance([weak, strong, weak], 0.05)
    assert [result.p_holm for result in family] == pytest.approx([0.06, 0.003, 0.06])
    assert [result.verdict for result in family] == ["could be chance", "different", "could be chance"]
    # With eight blocks the minimum p-value is 1/128, which exceeds 0.05 / 10.
    assert evaluate_significance([MeanEstimate(9, 8, 0.001, 3.5)] * 10, 0.05)[0].verdict == "too little to tell"
