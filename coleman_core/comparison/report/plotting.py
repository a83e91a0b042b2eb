"""Renders figures with matplotlib: as one SVG and one PDF for papers, and as one SVG per panel for the HTML page."""

import io
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import polars as pl
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator, PercentFormatter

from coleman_core.comparison.analysis.schemas import CONTESTANT, REFERENCE, SIGNIFICANT
from coleman_core.comparison.options import HINDSIGHT, RANDOM
from coleman_core.comparison.report.figure_specs import (
    FILLED_MARKER,
    FIRST_FAILURE_MARKER,
    FOREGROUND_COLOR,
    HOLLOW_MARKER,
    MUTED_COLOR,
    FigureSpec,
    LineStyle,
    RenderedFigure,
)
from coleman_core.comparison.report.formatting import list_policy_labels

# In inches. A panel is as wide as one column of a two-column paper.
_PANEL_WIDTH, _PLOT_HEIGHT, _ROW_HEIGHT, _LEGEND_ROW_HEIGHT = 3.45, 1.8, 0.21, 0.17
_TOP_MARGIN, _BOTTOM_MARGIN, _RIGHT_MARGIN = 0.26, 0.42, 0.16
_FONT_SIZE = 7.5
_BAND_COLOR = "#e8eef4"
_UNIT_AXIS_LIMITS = (-0.03, 1.03)
_RC_PARAMS = {
    "font.size": _FONT_SIZE,
    "text.color": FOREGROUND_COLOR,
    "text.parse_math": False,  # the filename of a user's policy can contain `$`
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#555555",
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#dddddd",
    "grid.linewidth": 0.4,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "lines.linewidth": 1.1,
    "svg.hashsalt": "coleman",  # makes element IDs deterministic
    "pdf.fonttype": 42,  # publishers reject Type 3 fonts
}
_DETERMINISTIC_METADATA = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}


def render_figure(name: str, spec: FigureSpec) -> RenderedFigure:
    with style.context(["default", _RC_PARAMS]):
        figure = _build_figure(name, spec, list(spec.panels), with_legend=True)
        panels = (_build_figure(name, spec, [title], with_legend=False) for title in spec.panels)
        panel_svgs = [_encode_figure(panel, "svg") for panel in panels]
        return RenderedFigure(_encode_figure(figure, "svg"), _encode_figure(figure, "pdf"), panel_svgs)


def _build_figure(name: str, spec: FigureSpec, titles: Sequence[str], *, with_legend: bool) -> Figure:
    """Position the axes explicitly, which takes half the time of matplotlib's layout engines."""
    row_labels = {title: _list_row_labels(name, frame) for title, frame in spec.panels.items()}
    label_lines = [line for labels in row_labels.values() for label in labels for line in label.splitlines()]
    left_margin = _measure_text_width(label_lines) + 0.12 if label_lines else 0.55
    plot_height = max(map(len, row_labels.values())) * _ROW_HEIGHT + 0.1 if label_lines else _PLOT_HEIGHT
    panel_width = max(_PANEL_WIDTH, left_margin + 1.6, _measure_text_width(spec.panels, "bold") + 0.2)
    panel_height = plot_height + _TOP_MARGIN + _BOTTOM_MARGIN
    plot_width = panel_width - left_margin - _RIGHT_MARGIN
    column_count = min(len(titles), 2)
    legend_columns = max(int(column_count * panel_width / (_measure_text_width(spec.legend) + 0.45)), 1)
    legend_rows = math.ceil(len(spec.legend) / legend_columns) if with_legend else 0
    legend_height = legend_rows * _LEGEND_ROW_HEIGHT + 0.08 if legend_rows else 0
    width, height = column_count * panel_width, math.ceil(len(titles) / column_count) * panel_height + legend_height
    figure = Figure((width, height))
    for index, title in enumerate(titles):
        left, top = index % column_count * panel_width, height - index // column_count * panel_height
        origin = (left + left_margin) / width, (top - _TOP_MARGIN - plot_height) / height
        axes = figure.add_axes((*origin, plot_width / width, plot_height / height))
        figure.text((left + 0.04) / width, (top - 0.17) / height, title, weight="bold")
        _PANEL_PLOTTERS[name](axes, spec.panels[title], spec)
        if label_lines:
            _set_row_labels(axes, row_labels[title])
    if legend_rows:
        handles = [Line2D([], [], **_get_line_properties(line_style)) for line_style in spec.legend.values()]
        figure.legend(
            handles,
            spec.legend,
            loc="lower center",
            ncols=legend_columns,
            frameon=False,
            columnspacing=1.2,
            handlelength=2.4,
        )
    # A ligature would embed a second subset of its font in the PDF, which takes as long as drawing a panel.
    for text in figure.findobj(Text):
        text.set_fontfeatures(["-liga"])
    return figure


def _list_row_labels(name: str, frame: pl.DataFrame) -> list[str]:
    """Return the categorical y-axis labels. A figure of curves has none."""
    if name in ("detection", "over_time"):
        return []
    if name == "differences":
        return [f"over {other}" for other in frame["other"]]
    return [label.replace(f" ({REFERENCE})", f"\n({REFERENCE})") for label in list_policy_labels(frame)]


def _set_row_labels(axes: Axes, labels: list[str]) -> None:
    axes.set_yticks(range(len(labels)), labels, linespacing=0.9)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.yaxis.grid(False)
    axes.spines["left"].set_visible(False)


def _measure_text_width(lines: Iterable[str], weight: str = "normal") -> float:
    """Return the width of the widest line, in inches."""
    font = FontProperties(size=_FONT_SIZE, weight=weight)
    widths = (text_to_path.get_text_width_height_descent(line, font, False)[0] for line in set(lines))
    return max(widths, default=0) / 72


def _encode_figure(figure: Figure, file_format: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=file_format, metadata=_DETERMINISTIC_METADATA[file_format])
    return buffer.getvalue()


def _get_line_properties(line_style: LineStyle) -> dict[str, Any]:
    return {
        "color": line_style.color,
        "marker": line_style.marker,
        "markersize": 3 if line_style.has_line else 3.5 if line_style.marker == "D" else 4.5,
        "markerfacecolor": "white" if line_style.is_hollow else line_style.color,
        "linestyle": (0, line_style.dashes) if line_style.has_line else "",
    }


def _plot_intervals(axes: Axes, frame: pl.DataFrame, spec: FigureSpec) -> None:
    scores = dict(frame.select("policy", "score").rows())
    if HINDSIGHT in scores:
        axes.axvspan(scores[RANDOM], scores[HINDSIGHT], color=_BAND_COLOR, linewidth=0, zorder=0)
    else:
        axes.axvline(scores[RANDOM], color=MUTED_COLOR, linewidth=0.7, zorder=0)
    muted_marker = FILLED_MARKER._replace(color=MUTED_COLOR)
    markers = [FILLED_MARKER if role == CONTESTANT else muted_marker for role in frame["role"]]
    _plot_estimates(axes, frame, "score", markers)
    axes.set(xlim=_UNIT_AXIS_LIMITS, xlabel=spec.axis_label)


def _plot_differences(axes: Axes, frame: pl.DataFrame, spec: FigureSpec) -> None:
    axes.axvline(0, color=FOREGROUND_COLOR, linewidth=0.7)
    markers = [FILLED_MARKER if verdict == SIGNIFICANT else HOLLOW_MARKER for verdict in frame["verdict"]]
    _plot_estimates(axes, frame, "difference", markers)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.set(xlabel=f"Difference in {spec.axis_label.split()[0]}")


def _plot_estimates(axes: Axes, frame: pl.DataFrame, column: str, markers: Sequence[LineStyle]) -> None:
    """Plot each row's `column` as a point, on its interval from `low` to `high`."""
    for index, (value, low, high) in enumerate(frame.select(column, "low", "high").iter_rows()):
        if low is not None:
            axes.plot([low, high], [index, index], color=markers[index].color, linewidth=1)
        axes.plot(value, index, **_get_line_properties(markers[index]))


def _plot_ranks(axes: Axes, frame: pl.DataFrame, spec: FigureSpec) -> None:
    best_rank, critical_difference = frame["mean_rank"][0], frame["critical_difference"][0]
    if critical_difference is not None:
        axes.axvspan(best_rank, best_rank + critical_difference, color=_BAND_COLOR, linewidth=0, zorder=0)
    axes.plot(frame["mean_rank"], range(len(frame)), **_get_line_properties(FILLED_MARKER))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set(xlim=(0.8, len(frame) + 0.2), xlabel="Mean rank (1 is best)")


def _plot_first_failures(axes: Axes, frame: pl.DataFrame, spec: FigureSpec) -> None:
    first_scores, repeat_scores = frame["first_score"].to_numpy(), frame["repeat_score"].to_numpy()
    positions = range(len(frame))
    axes.hlines(positions, first_scores, repeat_scores, color="#b0b0b0", linewidth=1)
    axes.plot(repeat_scores, positions, **_get_line_properties(HOLLOW_MARKER))
    axes.plot(first_scores, positions, **_get_line_properties(FIRST_FAILURE_MARKER))
    axes.set(xlim=_UNIT_AXIS_LIMITS, xlabel=spec.axis_label)


def _plot_detection(axes: Axes, frame: pl.DataFrame, spec: FigureSpec) -> None:
    _plot_curves(axes, frame, spec, "time_spent", "failures_found", marker_step=1)
    axes.set(xlim=_UNIT_AXIS_LIMITS, xlabel="Share of the build's time spent")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))


def _plot_moving_means(axes: Axes, frame: pl.DataFrame, spec: FigureSpec) -> None:
    marker_step = max(frame["failing_build"].n_unique() // 8, 1)
    _plot_curves(axes, frame, spec, "failing_build", "score", marker_step)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    axes.set(xlabel="Failing builds so far")


def _plot_curves(
    axes: Axes, frame: pl.DataFrame, spec: FigureSpec, x_column: str, y_column: str, marker_step: int
) -> None:
    curves = {list_policy_labels(rows.head(1))[0]: rows for rows in frame.partition_by("policy")}
    # Reversed, so that the best-ranked curve is on top.
    for label, line_style in reversed(spec.legend.items()):
        rows = curves[label]
        axes.plot(rows[x_column], rows[y_column], markevery=marker_step, **_get_line_properties(line_style))
    axes.set(ylim=_UNIT_AXIS_LIMITS, ylabel=spec.axis_label.partition(" at ")[0])


_PANEL_PLOTTERS: dict[str, Callable[[Axes, pl.DataFrame, FigureSpec], None]] = {
    "intervals": _plot_intervals,
    "detection": _plot_detection,
    "over_time": _plot_moving_means,
    "first_failures": _plot_first_failures,
    "differences": _plot_differences,
    "ranks": _plot_ranks,
}
