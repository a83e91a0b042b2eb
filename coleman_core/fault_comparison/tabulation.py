"""Builds every table of a fault comparison. Each dependence group is one observation, however many cells it has."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs

from coleman_core.comparison.analysis import statistics
from coleman_core.comparison.analysis.block_jackknife import MeanEstimate
from coleman_core.comparison.analysis.schemas import Tables
from coleman_core.comparison.analysis.significance_tables import evaluate_significance
from coleman_core.fault_comparison import schemas
from coleman_core.fault_comparison.repository import FaultComparisonKey
from coleman_core.fault_comparison.selection import Selection
from coleman_core.fault_comparison.techniques import TECHNIQUES
from coleman_core.policies.array_types import FloatArray

# A t interval from fewer groups says more about its assumption than about the data.
MIN_GROUPS = 5
_SIGNIFICANT_DIGITS = 10

type GroupMeans = dict[str, FloatArray]  # By technique, with a value for each group.


class _TechniqueLabels(NamedTuple):
    sees_fix: bool | None
    summary: str


def build_tables(key: FaultComparisonKey, selection: Selection) -> Tables:
    labels = {name: _TechniqueLabels(each.sees_fix, each.summary) for name, each in TECHNIQUES.items()}
    for each in key.user_techniques:
        kind = "orders" if each.sees_fix is None else "technique"
        labels[each.name] = _TechniqueLabels(each.sees_fix, f"a user's own {kind}, SHA-256 {each.sha256[:12]}")
    cell_rows = list(_build_cell_rows(selection))
    scores = schemas.CellScoreRow.build_frame(
        schemas.CellScoreRow(
            row.cell, str(row.dependence_group), name, labels[name].sees_fix, row.tests, *result.scores[name]
        )
        for row, result in zip(cell_rows, selection.results, strict=True)
        if not row.left_out
        for name in selection.techniques
    )
    groups = (
        scores.group_by("dependence_group", "technique", maintain_order=True)
        .agg(cells=pl.len().cast(pl.Int64), apfd=pl.mean("apfd"), apfdc=pl.mean("apfdc"))
        .sort("dependence_group", maintain_order=True)
    )
    means = {metric: _collect_group_means(groups, metric) for metric in ("apfd", "apfdc")}
    metric = selection.metric
    secondary_metric = "apfd" if metric == "apfdc" else "apfdc"
    tables = {
        "techniques": schemas.TechniqueRow.build_frame(
            _build_technique_rows(means, metric, key.level, labels, scores["cell"].n_unique())
        ),
        "scores": scores,
        "groups": groups,
        "pairs": schemas.TechniquePairRow.build_frame(build_pair_rows(means[metric], metric, key.level)),
        "secondary_pairs": schemas.TechniquePairRow.build_frame(
            build_pair_rows(means[secondary_metric], secondary_metric, key.level)
        ),
        "cells": schemas.CellRow.build_frame(cell_rows),
        "trials": pl.DataFrame(
            [each.model_dump() for each in key.inputs],
            dict.fromkeys(("trial", "cell", "dataset", "coverage"), pl.String),
        ),
    }
    return {name: frame.with_columns(cs.float().round_sig_figs(_SIGNIFICANT_DIGITS)) for name, frame in tables.items()}


def estimate_group_mean(values: FloatArray) -> MeanEstimate:
    """Student's t over independent groups."""
    mean, count = round(float(values.mean()), statistics.TIE_DECIMALS), len(values)
    if count < MIN_GROUPS:
        return MeanEstimate(mean, count)
    return MeanEstimate(mean, count, round(float(values.std(ddof=1)), statistics.TIE_DECIMALS) / count**0.5, count - 1)


def build_pair_rows(means: GroupMeans, metric: str, level: float) -> Iterator[schemas.TechniquePairRow]:
    """Yield every pair of techniques. `technique` is the one with the higher mean."""
    pairs = list(combinations(_sort_by_mean(means), 2))
    differences = [estimate_group_mean(means[first] - means[second]) for first, second in pairs]
    for (first, second), difference, result in zip(
        pairs, differences, evaluate_significance(differences, level), strict=True
    ):
        yield schemas.TechniquePairRow(
            metric,
            first,
            second,
            difference.block_count,
            difference.mean,
            *difference.compute_interval(level, -1.0, 1.0),
            result.p,
            result.p_holm,
            result.verdict,
            *statistics.count_wins_ties_losses(means[first], means[second]),
            statistics.compute_a12(means[first], means[second]),
        )


def _collect_group_means(groups: pl.DataFrame, metric: str) -> GroupMeans:
    """A cell has an APFDc under all techniques or under none, so the arrays are aligned."""
    partitions = groups.drop_nulls(metric).partition_by("technique")
    return {rows["technique"][0]: rows[metric].to_numpy() for rows in partitions}


def _sort_by_mean(means: GroupMeans) -> list[str]:
    return sorted(means, key=lambda name: -round(float(means[name].mean()), statistics.TIE_DECIMALS))


def _build_technique_rows(
    means: dict[str, GroupMeans], metric: str, level: float, labels: dict[str, _TechniqueLabels], cell_count: int
) -> Iterator[schemas.TechniqueRow]:
    names: Sequence[str] = _sort_by_mean(means[metric])
    mean_ranks = statistics.rank_policies(np.array([means[metric][name] for name in names]).T).mean(axis=0)
    for name, mean_rank in zip(names, mean_ranks, strict=True):
        apfd, apfdc = means["apfd"][name], means["apfdc"].get(name)
        yield schemas.TechniqueRow(
            name,
            *labels[name],
            cell_count,
            len(apfd),
            float(apfd.mean()),
            None if apfdc is None else float(apfdc.mean()),
            metric,
            *estimate_group_mean(means[metric][name]).compute_interval(level, 0.0, 1.0),
            float(mean_rank),
        )


def _build_cell_rows(selection: Selection) -> Iterator[schemas.CellRow]:
    for result in selection.results:
        fault = result.fault
        yield schemas.CellRow(
            result.cell,
            fault.project if fault else None,
            fault.fault if fault else None,
            (fault.dependence_group or fault.project) if fault else None,
            result.trial_count,
            result.test_count,
            result.trigger_count,
            result.flaky_trigger_count,
            result.unmeasured_count,
            selection.left_out.get(result.cell),
        )
