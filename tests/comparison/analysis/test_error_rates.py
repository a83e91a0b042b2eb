"""The false positive rate of the block jackknife is at most the significance level, and it detects true differences."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy import signal

from coleman_core.comparison.analysis.block_jackknife import estimate_mean
from coleman_core.comparison.analysis.failure_episodes import assign_episodes, classify_failures
from coleman_core.comparison.analysis.significance_tables import evaluate_significance
from coleman_core.comparison.analysis.statistics import compute_wilcoxon_p_value
from coleman_core.replay.engine import replay_history
from coleman_core.replay.options import ReplayOptions
from tests.comparison.support import import_builds, make_random_episodes

LEVEL, TRIAL_COUNT = 0.05, 300


def has_significant_pair(scores, episode_ids):
    """`scores` has the shape (policies, seeds, builds)."""
    family = [estimate_mean(first - second, episode_ids) for first, second in combinations(scores, 2)]
    return any(result.verdict == "different" for result in evaluate_significance(family, LEVEL))


@pytest.mark.parametrize("policy", ["random", "ucb"])
def test_false_positive_rate_with_identical_policies_in_replays(workspace, policy):
    """A learning policy is the harder case: a seed's early random choices affect the entire history."""
    seed_count, verdicts = 3, []
    for index in range(4):
        history = import_builds(workspace, f"h{index}", make_random_episodes(index))
        episode_ids = assign_episodes(classify_failures(history.scan_native()))["episode_id"].to_numpy()
        result = replay_history(workspace, history.name, ReplayOptions(policies=[policy], seeds=250 * 2 * seed_count))
        scores = result.scan().filter(pl.col("failures") > 0).collect()["apfdc"].to_numpy()
        verdicts += [has_significant_pair(trial, episode_ids) for trial in scores.reshape(250, 2, seed_count, -1)]
    assert np.mean(verdicts) <= LEVEL


def simulate_equal_policies(rng, policy_count, lengths, correlation):
    """Each policy's score is constant within an episode, and AR(1) with `correlation` across episodes."""
    innovations = rng.normal(size=(policy_count, len(lengths))) * (1 - correlation**2) ** 0.5
    innovations[:, 0] = rng.normal(size=policy_count)
    episode_ids = np.arange(len(lengths)).repeat(lengths)
    scores = signal.lfilter([1], [1, -correlation], innovations)[:, episode_ids]
    return np.stack([scores, scores], axis=1), episode_ids


SCENARIOS = {
    "episodes": (lambda rng: rng.geometric(0.2, 20), 0),
    "a few very long episodes": (lambda rng: np.minimum(rng.zipf(1.8, 40), 200), 0),
    "correlated episodes": (lambda rng: rng.geometric(0.2, 50), 0.8),
    "slow drift": (lambda rng: np.ones(100, int), 0.9),
    "slower drift": (lambda rng: np.ones(300, int), 0.95),
}


@pytest.mark.parametrize("policy_count", [2, 4])
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_false_positive_rate_with_dependent_builds(scenario, policy_count):
    rng, (sample_lengths, correlation) = np.random.default_rng(7), SCENARIOS[scenario]
    trials = [simulate_equal_policies(rng, policy_count, sample_lengths(rng), correlation) for _ in range(TRIAL_COUNT)]
    assert np.mean([has_significant_pair(*trial) for trial in trials]) <= LEVEL
    # Control: a test that assumes independent builds has many times the nominal false positive rate.
    wilcoxon_p_values = np.array([compute_wilcoxon_p_value(*scores[:2, 0]) for scores, _ in trials[:40]])
    assert np.mean(wilcoxon_p_values <= LEVEL) > 5 * LEVEL


def test_power_with_true_difference():
    rng, detections = np.random.default_rng(7), []
    for _ in range(100):
        scores, episode_ids = simulate_equal_policies(rng, 4, rng.geometric(0.2, 100), 0)
        scores[0] += 1.5
        detections.append(has_significant_pair(scores, episode_ids))
    assert np.mean(detections) >= 0.9
