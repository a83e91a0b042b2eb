"""The displayed tables and figures of a fault comparison, which `comparison.report` renders."""

from collections.abc import Callable
from typing import Any, NamedTuple

import polars as pl

from coleman_core.comparison.analysis.schemas import CONTESTANT, Tables
from coleman_core.comparison.report import formatting as fmt
from coleman_core.comparison.report.figure_specs import VERDICT_LEGEND, FigureSpec
from coleman_core.comparison.report.renderer import ReportContent
from coleman_core.comparison.report.table_layout import TableColumn, TableView, build_view
from coleman_core.comparison.report.table_views import VERDICT_COLUMN, build_interval_column
from coleman_core.fault_comparison import schemas
from coleman_core.fault_comparison.options import METRIC_NAMES
from coleman_core.fault_comparison.repository import FaultComparisonKey
from coleman_core.fault_comparison.selection import Selection
from coleman_core.fault_comparison.summary_text import build_technique_labels, format_lead, list_cautions
from coleman_core.fault_comparison.tabulation import MIN_GROUPS

type Labels = dict[str, str]


class FaultSummary(NamedTuple):
    lead: str
    cautions: tuple[str, ...]


def build_report_content(
    key: FaultComparisonKey, selection: Selection, tables: Tables
) -> tuple[FaultSummary, ReportContent]:
    labels, metric = build_technique_labels(tables), selection.metric
    views = {
        "techniques": _build_techniques_view(tables["techniques"], labels, key.level),
        "groups": _build_pivot_view(tables["groups"], "dependence_group", "Group", labels, metric),
        "scores": _build_pivot_view(tables["scores"], "cell", "Cell", labels, metric),
        **{
            name: _build_pairs_view(tables[name], labels, key.level)
            for name in ("pairs", "secondary_pairs")
            if len(tables[name])
        },
        "cells": _build_cells_view(tables["cells"]),
    }
    summary = FaultSummary(format_lead(tables), tuple(list_cautions(tables, selection)))
    variables = {
        "identity": key.identity,
        "summary": summary,
        "trials": key.trials,
        "level": key.level,
        "metric_name": METRIC_NAMES[metric],
        "min_groups": MIN_GROUPS,
        "command": key.format_command(),
    }
    return summary, ReportContent(
        "faults.html", variables, tables, views, _build_figure_specs(tables, labels, key.level)
    )


def _build_figure_specs(tables: Tables, labels: Labels, level: float) -> dict[str, FigureSpec]:
    best = schemas.TechniqueRow.read_frame(tables["techniques"])[0]
    metric_name, confidence = METRIC_NAMES[best.metric], fmt.format_confidence(level)
    intervals = tables["techniques"].select(
        "low", "high", policy=pl.col("technique").replace_strict(labels), role=pl.lit(CONTESTANT), score=best.metric
    )
    pairs = tables["pairs"].filter(technique=best.technique).with_columns(pl.col("other").replace_strict(labels))
    return {
        "intervals": FigureSpec(
            f"{metric_name}, with {confidence} intervals over dependence groups.",
            f"The line is a random order. An interval needs {MIN_GROUPS} groups. Intervals that overlap can still "
            "differ group by group: see the paired comparisons.",
            metric_name,
            {},
            {f"{fmt.format_count(best.cells, 'cell')}, {fmt.format_count(best.groups, 'group')}": intervals},
        ),
        "differences": FigureSpec(
            f"The lead of the best technique over the others, in {metric_name}.",
            f"Each line is a {confidence} interval for that pair alone. A filled point is a verdict, which is "
            "corrected for all pairs and so for picking the highest.",
            metric_name,
            VERDICT_LEGEND,
            {f"Lead of {labels[best.technique]}": pairs},
        ),
    }


def _build_techniques_view(frame: pl.DataFrame, labels: Labels, level: float) -> TableView:
    metric_name = METRIC_NAMES[frame["metric"][0]]
    columns: list[TableColumn[schemas.TechniqueRow]] = [
        TableColumn("Technique", lambda row: labels[row.technique], kind="name"),
        TableColumn("Orders by", lambda row: row.summary, kind="prose"),
        TableColumn("APFD", lambda row: fmt.format_number(row.apfd)),
        TableColumn("APFDc", lambda row: fmt.format_number(row.apfdc)),
        build_interval_column(level, lambda bound: fmt.format_number(bound, 2), metric_name),
        TableColumn("Mean rank", lambda row: fmt.format_number(row.mean_rank, 2), metric_name),
    ]
    note = "Means of the dependence groups' means, so a project with many faults counts once."
    return build_view("Scores by technique.", note, columns, {"": schemas.TechniqueRow.read_frame(frame)})


def _build_pivot_view(frame: pl.DataFrame, key_column: str, title: str, labels: Labels, metric: str) -> TableView:
    """One row for each value of `key_column`, and one column for each technique, numbered to keep the table narrow."""
    scores: dict[str, dict[str, float]] = {}
    for name, technique, score in frame.select(key_column, "technique", metric).rows():
        scores.setdefault(name, {})[technique] = score

    def build_column(number: int, technique: str) -> TableColumn[str]:
        return TableColumn(
            f"T{number}",
            lambda name: fmt.format_number(scores[name][technique]),
            is_bold=lambda name: scores[name][technique] == max(scores[name].values()),
        )

    columns = [TableColumn[str](title, str, kind="name"), *(build_column(*each) for each in enumerate(labels, 1))]
    legend = "; ".join(f"T{number}: {label}" for number, label in enumerate(labels.values(), 1))
    note = f"{legend}. Bold marks the best score, and is no verdict."
    return build_view(f"{METRIC_NAMES[metric]} by {title.lower()}.", note, columns, {"": list(scores)})


def _build_pairs_view(frame: pl.DataFrame, labels: Labels, level: float) -> TableView:
    columns: list[TableColumn[schemas.TechniquePairRow]] = [
        TableColumn("A", lambda row: labels[row.technique], kind="name"),
        TableColumn("B", lambda row: labels[row.other], kind="name"),
        TableColumn("A − B", lambda row: fmt.format_number(row.difference)),
        build_interval_column(level, lambda bound: fmt.format_number(bound, 2), ""),
        TableColumn("p", lambda row: fmt.format_p_value(row.p_holm)),
        VERDICT_COLUMN,
        TableColumn("A12", lambda row: fmt.format_number(row.a12, 2)),
        TableColumn("W/T/L", lambda row: f"{row.wins}/{row.ties}/{row.losses}"),
    ]
    return build_view(
        f"Paired comparisons of {METRIC_NAMES[frame['metric'][0]]}.",
        f"Over {fmt.format_count(frame['groups'][0], 'dependence group')}. The interval is for one pair; each p is "
        "after Holm's correction over all pairs. A12 is Vargha and Delaney's; W/T/L counts the groups that A wins, "
        "ties and loses.",
        columns,
        {"": schemas.TechniquePairRow.read_frame(frame)},
    )


def _build_cells_view(frame: pl.DataFrame) -> TableView:
    def format_field(name: str) -> Callable[[Any], str]:
        return lambda row: fmt.format_number(getattr(row, name), 0)

    counts = {"Trials": "trials", "Tests": "tests", "Triggers": "triggers", "Flaky triggers": "flaky_triggers"}
    columns: list[TableColumn[schemas.CellRow]] = [
        TableColumn("Cell", lambda row: row.cell, kind="name"),
        TableColumn("Group", lambda row: row.dependence_group or fmt.MISSING_VALUE, kind="name"),
        *(TableColumn(title, format_field(name)) for title, name in counts.items()),
        TableColumn("Left out for", lambda row: row.left_out or fmt.MISSING_VALUE, kind="text"),
    ]
    note = "Tests are those that ran on the buggy revision, without the flaky triggers."
    return build_view("The cells.", note, columns, {"": schemas.CellRow.read_frame(frame)})
