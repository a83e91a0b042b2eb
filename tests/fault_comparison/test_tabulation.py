import numpy as np

from coleman_core.fault_comparison.tabulation import build_pair_rows


def compute_rejection_rate(group_count, advantage):
    """Scores are skewed towards 1, and share an effect of their group."""
    generator, rejection_count = np.random.default_rng(0), 0
    for _ in range(300):
        scores = (generator.beta(4, 1, (3, group_count)) + generator.random(group_count)) / 2
        scores[0] += advantage
        rows = build_pair_rows(dict(zip("abc", scores, strict=True)), "apfd", 0.05)
        rejection_count += any(row.verdict == "different" for row in rows)
    return rejection_count / 300


def test_build_pair_rows_keeps_the_level_and_finds_a_real_difference():
    assert compute_rejection_rate(12, 0.0) <= 0.06
    assert compute_rejection_rate(12, 0.2) >= 0.9


def test_build_pair_rows_gives_no_verdict_for_few_groups():
    rows = build_pair_rows({"a": np.full(5, 0.9), "b": np.full(5, 0.1)}, "apfd", 0.05)
    assert [row.verdict for row in rows] == ["too little to tell"]
