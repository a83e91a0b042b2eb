"""Renders a report's files from its tables: the HTML page, and each table as CSV and LaTeX."""

import base64
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import jinja2

from coleman_core.comparison.analysis.block_jackknife import MAX_BLOCKS, MIN_BLOCKS
from coleman_core.comparison.analysis.schemas import Tables
from coleman_core.comparison.report import formatting
from coleman_core.comparison.report.escaping import escape_control_characters, escape_csv_formulas, escape_latex
from coleman_core.comparison.report.figure_specs import FigureSpec, RenderedFigure, build_figure_specs
from coleman_core.comparison.report.summary_text import ReportSummary, build_summary
from coleman_core.comparison.report.table_layout import TableView
from coleman_core.comparison.report.table_views import build_table_views
from coleman_core.comparison.repository import REPORT_FILENAME, ComparisonKey

_FIGURE_ONLY_TABLES = ("intervals", "detection", "over_time")
_MEDIA_TYPES = {"csv": "text/csv", "tex": "application/x-tex", "svg": "image/svg+xml", "pdf": "application/pdf"}
# A LaTeX table with more rows does not fit on a page, and is rendered as a `longtable`.
_MAX_FLOAT_ROWS = 48


class ReportContent(NamedTuple):
    """Everything that any kind of report shows."""

    template: str  # extends base.html
    variables: dict[str, Any]
    tables: Tables
    views: dict[str, TableView]
    figure_specs: dict[str, FigureSpec]


def build_policy_content(key: ComparisonKey, tables: Tables) -> tuple[ReportSummary, ReportContent]:
    config = key.question
    summary = build_summary(tables, config)
    variables = {
        "identity": key.identity,
        "config": config,
        "summary": summary,
        "histories": tables["histories"],
        "min_blocks": MIN_BLOCKS,
        "max_blocks": MAX_BLOCKS,
        "command": config.format_command([f"{history.name}:{history.version}" for history in key.inputs]),
    }
    views, specs = build_table_views(tables, config), build_figure_specs(tables, config)
    return summary, ReportContent("report.html", variables, tables, views, specs)


def render_files(content: ReportContent, figures: Mapping[str, RenderedFigure]) -> dict[str, bytes]:
    """Return the content of each file by its relative path."""
    files = {}
    for name, frame in content.tables.items():
        directory = "figures" if name in _FIGURE_ONLY_TABLES else "tables"
        files[f"{directory}/{name}.csv"] = escape_csv_formulas(frame).write_csv().encode()
    files |= {f"tables/{name}.tex": _render_latex_table(name, view) for name, view in content.views.items()}
    for name, figure in figures.items():
        files |= {f"figures/{name}.svg": figure.svg, f"figures/{name}.pdf": figure.pdf}
    template = _create_environment(is_latex=False).get_template(content.template)
    files[REPORT_FILENAME] = template.render(
        **content.variables,
        views=content.views,
        figure_specs=content.figure_specs,
        figures=figures,
        files=files,
        encode_data_url=_encode_data_url,
        formatting=formatting,
    ).encode()
    return files


def _render_latex_table(name: str, view: TableView) -> bytes:
    template = _create_environment(is_latex=True).get_template("table.tex")
    label = "tab:" + name.replace("_", "-")
    return template.render(view=view, label=label, is_float=view.row_count <= _MAX_FLOAT_ROWS).encode()


def _encode_data_url(extension: str, content: bytes) -> str:
    return f"data:{_MEDIA_TYPES[extension]};base64,{base64.b64encode(content).decode()}"


@cache
def _create_environment(*, is_latex: bool) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=not is_latex,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    if is_latex:
        environment = environment.overlay("<%", "%>", "<<", ">>", "<#", "#>")
    environment.filters |= {"escape_latex": escape_latex, "escape_control_characters": escape_control_characters}
    return environment
