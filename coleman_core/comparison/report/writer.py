"""Writes any kind of report to a staging directory: its page, tables, figures and frames."""

from pathlib import Path

from coleman_core import progress
from coleman_core.comparison.report.plotting import render_figure
from coleman_core.comparison.report.renderer import ReportContent, render_files
from coleman_core.comparison.repository import get_table_filename
from coleman_core.tables.parquet import write_parquet


def write_report(content: ReportContent, directory: Path) -> None:
    figures = {}
    with progress.track_task("Rendering the figures", len(content.figure_specs)) as advance:
        for name, spec in content.figure_specs.items():
            figures[name] = render_figure(name, spec)
            advance(1)
    files = render_files(content, figures)
    for filename in {*files, *map(get_table_filename, content.tables)}:
        (directory / filename).parent.mkdir(exist_ok=True)
    for filename, data in files.items():
        (directory / filename).write_bytes(data)
    for name, frame in content.tables.items():
        write_parquet(directory / get_table_filename(name), frame)
