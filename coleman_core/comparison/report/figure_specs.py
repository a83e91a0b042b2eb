"""The caption, legend and panel data of each figure. plotting.py renders them; this module needs no matplotlib."""

from typing import NamedTuple

import polars as pl

from coleman_core.comparison.analysis.schemas import CONTESTANT, RankRow, Tables
from coleman_core.comparison.options import HINDSIGHT, RANDOM, RECORDED, ComparisonConfig
from coleman_core.comparison.report import formatting as fmt

FOREGROUND_COLOR, MUTED_COLOR = "#1a1a1a", "#767676"


class LineStyle(NamedTuple):
    color: str
    marker: str = ""  # a matplotlib marker code
    dashes: tuple[float, ...] = ()
    is_hollow: bool = False
    has_line: bool = True


# Okabe and Ito's palette. Each color has a distinct marker, so that curves can be distinguished without color.
_PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_CURVE_STYLES = [LineStyle(color, marker) for color, marker in zip(_PALETTE, "os^DvP", strict=True)]
_BASELINE_STYLES = {
    RANDOM: LineStyle(MUTED_COLOR, dashes=(1, 1.5)),
    RECORDED: LineStyle(MUTED_COLOR, dashes=(6, 2, 1, 2)),
    HINDSIGHT: LineStyle(FOREGROUND_COLOR, dashes=(4, 2)),
}
FILLED_MARKER = LineStyle(_PALETTE[0], "o", has_line=False)
HOLLOW_MARKER = FILLED_MARKER._replace(is_hollow=True)
VERDICT_LEGEND = {"different": FILLED_MARKER, "could be chance, or too little to tell": HOLLOW_MARKER}
FIRST_FAILURE_MARKER = LineStyle(_PALETTE[1], "D", has_line=False)


class FigureSpec(NamedTuple):
    title: str
    note: str
    axis_label: str
    legend: dict[str, LineStyle]
    panels: dict[str, pl.DataFrame]  # by panel title


class RenderedFigure(NamedTuple):
    svg: bytes
    pdf: bytes
    panel_svgs: list[bytes]


def build_figure_specs(tables: Tables, config: ComparisonConfig) -> dict[str, FigureSpec]:
    """Figures without data are omitted."""
    metric_label, confidence = fmt.format_metric(config), fmt.format_confidence(config.level)
    curve_styles = _assign_curve_styles(RankRow.read_frame(tables["ranks"]))
    truncation_note = " Only the best-ranked policies are drawn." if len(curve_styles) < len(tables["ranks"]) else ""
    best_pairs = tables["pairs"].filter(pl.col("policy") == pl.col("policy").first().over("history"))
    ranks = tables["ranks"].filter(pl.col("histories") > 1, role=CONTESTANT)
    specs = {
        "intervals": FigureSpec(
            f"{metric_label}, with {confidence} intervals.",
            "The band runs from a random order to hindsight. Intervals that overlap can still differ build by build: "
            "see the paired comparisons.",
            metric_label,
            {},
            fmt.partition_by_history(tables["intervals"], "builds"),
        ),
        "detection": FigureSpec(
            "Failures found against the share of time spent.",
            "Means over failing builds. Each point is a replay of its own, at a budget from 2% to 100%, so a curve can "
            "dip. The time spent is less than the budget where the next test does not fit." + truncation_note,
            "Failures found",
            curve_styles,
            fmt.partition_by_history(tables["detection"]),
        ),
        "over_time": FigureSpec(
            f"{metric_label}, over time.",
            "A moving mean over a sixth of the failing builds." + truncation_note,
            metric_label,
            curve_styles,
            fmt.partition_by_history(tables["over_time"]),
        ),
        "first_failures": FigureSpec(
            f"{metric_label}, for first failures and for repeats.",
            "In a repeat, some failing test also failed the last time that it ran. Running the latest failures first "
            "looks good on repeats, and says little about first failures.",
            metric_label,
            {"first failures": FIRST_FAILURE_MARKER, "repeats": HOLLOW_MARKER},
            {
                f"{label}: {_format_failure_counts(rows)}": rows
                for label, rows in fmt.partition_by_history(tables["first_failures"]).items()
            },
        ),
        "differences": FigureSpec(
            f"The lead of each history's best policy over the others, in {metric_label}.",
            f"Each line is a {confidence} interval for that pair alone. A filled point is a verdict, which is "
            "corrected for all pairs and so for picking the highest.",
            metric_label,
            VERDICT_LEGEND,
            {
                f"{label}: lead of {rows['policy'][0]}": rows
                for label, rows in fmt.partition_by_history(best_pairs).items()
            },
        ),
        "ranks": FigureSpec(
            f"Mean ranks by {metric_label}.",
            "The band is Nemenyi's critical difference, from the first policy.",
            metric_label,
            {},
            {f"{ranks['histories'][0]} histories": ranks} if len(ranks) else {},
        ),
    }
    return {name: spec for name, spec in specs.items() if spec.panels}


def _format_failure_counts(rows: pl.DataFrame) -> str:
    return f"{rows['first_builds'][0]:,} first, {fmt.format_count(rows['repeat_builds'][0], 'repeat')}"


def _assign_curve_styles(ranks: list[RankRow]) -> dict[str, LineStyle]:
    """Return a style for each baseline, and for as many of the best-ranked variants as the palette allows."""
    labels = (row.policy for row in ranks if row.policy not in _BASELINE_STYLES)
    baselines = (row for row in ranks if row.policy in _BASELINE_STYLES)
    styles = dict(zip(labels, _CURVE_STYLES, strict=False))
    return styles | {fmt.format_policy_label(row.policy, row.role): _BASELINE_STYLES[row.policy] for row in baselines}
