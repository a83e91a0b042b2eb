"""The rows of the tables with significance tests: pairs, time saved and ranks.

Each family of tests is corrected as a whole, so its verdicts remain valid for a policy that is selected afterwards.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from math import inf
from typing import NamedTuple

import numpy as np

from coleman_core.comparison.analysis import statistics
from coleman_core.comparison.analysis.block_jackknife import MeanEstimate, estimate_mean
from coleman_core.comparison.analysis.provenance_tables import are_independent
from coleman_core.comparison.analysis.replay_data import ReplayData
from coleman_core.comparison.analysis.schemas import (
    BASELINE,
    CONTESTANT,
    INSUFFICIENT_DATA,
    NOT_SIGNIFICANT,
    REFERENCE,
    SIGNIFICANT,
    PairRow,
    RankRow,
    TimeSavedRow,
)
from coleman_core.comparison.analysis.statistics import TIE_DECIMALS, FriedmanResult
from coleman_core.comparison.options import FULL_BUDGET, RECORDED


class SignificanceResult(NamedTuple):
    """The fields are columns of `PairRow` and `TimeSavedRow`."""

    blocks: int
    p: float | None
    p_holm: float | None
    verdict: str


def evaluate_significance(family: Sequence[MeanEstimate], level: float) -> list[SignificanceResult]:
    """Test each estimate against 0, at the family-wise error rate `level`."""
    p_values = [estimate.p_value for estimate in family]
    adjusted = statistics.apply_holm_correction([1.0 if p_value is None else p_value for p_value in p_values])
    results = []
    for estimate, p_value, p_holm in zip(family, p_values, adjusted, strict=True):
        if estimate.min_p_value * len(family) > level:
            verdict = INSUFFICIENT_DATA
        else:
            verdict = SIGNIFICANT if p_holm <= level else NOT_SIGNIFICANT
        results.append(SignificanceResult(estimate.block_count, p_value, None if p_value is None else p_holm, verdict))
    return results


def build_pair_rows(data: ReplayData, metric: str) -> Iterator[PairRow]:
    """Yield every pair of contestants. `policy` is the one with the higher mean."""
    values, level = data.get_build_values(metric, data.focus_budget), data.config.level
    scores = values.by_variant
    if not scores:
        return
    labels = [variant.label for variant in data.contestants]
    labels.sort(key=lambda label: -round(float(scores[label].mean()), TIE_DECIMALS))
    pairs = list(combinations(labels, 2))
    differences = [estimate_mean(scores[first] - scores[second], values.episode_ids) for first, second in pairs]
    results = evaluate_significance(differences, level)
    build_means = [(scores[first].mean(axis=0), scores[second].mean(axis=0)) for first, second in pairs]
    wilcoxon_p_values = [statistics.compute_wilcoxon_p_value(*means) for means in build_means]
    wilcoxon_adjusted = statistics.apply_holm_correction(wilcoxon_p_values)
    for index, (first, second) in enumerate(pairs):
        low, high = differences[index].compute_interval(level, -1.0, 1.0)
        wins, ties, losses = statistics.count_wins_ties_losses(*build_means[index])
        a12 = statistics.compute_a12(*build_means[index])
        yield PairRow(
            *data.history_labels,
            metric=metric,
            budget=data.config.focus,
            policy=first,
            other=second,
            builds=len(values.builds),
            difference=differences[index].mean,
            low=low,
            high=high,
            **results[index]._asdict(),
            wins=wins,
            ties=ties,
            losses=losses,
            wilcoxon_p=wilcoxon_p_values[index],
            wilcoxon_p_holm=wilcoxon_adjusted[index],
            a12=a12,
            effect=statistics.classify_effect_size(a12),
        )


def build_time_saved_rows(data: ReplayData) -> Iterator[TimeSavedRow]:
    """Compare with `recorded` at `FULL_BUDGET`, where a policy observes every outcome and misses no failure."""
    if not data.has_durations:
        return
    values, level = data.get_build_values("wait_seconds", FULL_BUDGET), data.config.level
    waits = values.by_variant
    labels = [variant.label for variant in data.contestants if variant.label != RECORDED]
    savings = {label: estimate_mean(waits[RECORDED] - waits[label], values.episode_ids) for label in labels}
    results = dict(zip(labels, evaluate_significance(list(savings.values()), level), strict=True))
    recorded_seconds = float(waits[RECORDED].mean())
    for variant in data.variants:
        build_waits = waits[variant.label].mean(axis=0)
        wait_seconds = float(build_waits.mean())
        saved_seconds = round(recorded_seconds - wait_seconds, 9)
        row = TimeSavedRow(
            *data.get_labels(variant),
            builds=len(values.builds),
            median_wait_seconds=float(np.median(build_waits)),
            wait_seconds=wait_seconds,
            recorded_seconds=recorded_seconds,
            saved_share=saved_seconds / recorded_seconds if recorded_seconds else None,
            saved_seconds=saved_seconds,
        )
        if variant.label in savings:
            # Bonferroni intervals hold simultaneously, and therefore for whichever policy the summary quotes.
            low, high = savings[variant.label].compute_interval(level / len(savings), -inf, recorded_seconds)
            row = replace(row, low=low, high=high, **results[variant.label]._asdict())
        yield row


def build_rank_rows(datasets: Sequence[ReplayData]) -> Iterator[RankRow]:
    """Yield the contestants by ascending mean rank, then the baseline and the reference, which have no rank."""
    config = datasets[0].config
    datasets = [data for data in datasets if data.focus_scores.by_variant]
    if not datasets:
        return
    variants = sorted(datasets[0].variants, key=lambda variant: (CONTESTANT, BASELINE, REFERENCE).index(variant.role))
    summaries = [[data.get_summary(variant, data.focus_budget) for variant in variants] for data in datasets]
    scores = np.array([[getattr(summary, config.metric) for summary in row] for row in summaries])
    contestant_count = len(datasets[0].contestants)
    ranks = statistics.rank_policies(scores[:, :contestant_count])
    mean_ranks, mean_scores = ranks.mean(axis=0), scores.mean(axis=0).round(TIE_DECIMALS)
    is_testable = len(datasets) > 1 and are_independent(datasets)
    friedman = statistics.run_friedman_test(ranks, config.level) if is_testable else None
    rows = [RankRow(v.label, v.role, len(datasets), score) for v, score in zip(variants, mean_scores, strict=True)]
    order = np.lexsort((-mean_scores[:contestant_count], mean_ranks.round(TIE_DECIMALS)))
    for index in order:
        verdict = _get_rank_verdict(friedman, mean_ranks[index] - mean_ranks.min(), contestant_count, config.level)
        yield replace(
            rows[index],
            mean_rank=mean_ranks[index],
            highest_on=int((ranks[:, index] == 1).sum()),
            verdict=None if index == order[0] else verdict,
            friedman=friedman.statistic if friedman else None,
            friedman_p=friedman.p_value if friedman else None,
            critical_difference=friedman.critical_difference if friedman else None,
        )
    yield from rows[contestant_count:]


def _get_rank_verdict(friedman: FriedmanResult | None, rank_difference: float, policy_count: int, level: float) -> str:
    """`rank_difference` is a policy's mean rank minus the best mean rank."""
    if friedman is None or friedman.min_p_value > level or friedman.critical_difference > policy_count - 1:
        return INSUFFICIENT_DATA
    is_significant = friedman.p_value <= level and rank_difference >= friedman.critical_difference
    return SIGNIFICANT if is_significant else NOT_SIGNIFICANT
