"""The caption, columns and rows of the displayed tables of histories, policies and source files."""

from typing import NamedTuple

import polars as pl

from coleman_core.comparison.analysis.schemas import HistoryRow, PolicyRow, SourceRow
from coleman_core.comparison.report.formatting import MISSING_VALUE, format_history_label
from coleman_core.comparison.report.table_layout import POLICY_COLUMN, TableColumn, TableView, build_view, read_sections

_MAX_LISTED_SOURCES = 5


class _DigestRow(NamedTuple):
    source: str
    sha256: str


def build_histories_view(frame: pl.DataFrame) -> TableView:
    columns: list[TableColumn[HistoryRow]] = [
        TableColumn("History", lambda row: format_history_label(row.history, row.generated), kind="name"),
        TableColumn("Version", lambda row: f"{row.version:,}"),
        TableColumn("Observed", lambda row: f"{row.observed:,}", "Executions"),
        TableColumn("Replayed", lambda row: f"{row.replayable:,}", "Executions"),
        TableColumn("All", lambda row: f"{row.builds:,}", "Builds"),
        TableColumn("Failing", lambda row: f"{row.failing_builds:,}", "Builds"),
        TableColumn("Breakages", lambda row: f"{row.breakages:,}"),
        TableColumn("Blocks", lambda row: f"{row.blocks:,}"),
        TableColumn("Job groups", lambda row: "used" if row.grouped else "none", kind="text"),
    ]
    note = "A breakage begins when some test newly fails, and lasts until the next begins."
    return build_view("The histories.", note, columns, {"": HistoryRow.read_frame(frame)})


def build_policies_view(frame: pl.DataFrame) -> TableView:
    columns: list[TableColumn[PolicyRow]] = [
        POLICY_COLUMN,
        TableColumn("Orders by", lambda row: row.summary, kind="prose"),
        TableColumn("Parameters", lambda row: row.parameters or MISSING_VALUE, kind="prose"),
        TableColumn("Reward", lambda row: row.reward or MISSING_VALUE, kind="text"),
        TableColumn("Version", lambda row: row.version[:12]),
    ]
    return build_view("The policies.", "", columns, {"": PolicyRow.read_frame(frame)})


def build_sources_view(sources: pl.DataFrame, histories: pl.DataFrame) -> TableView:
    histories_by_label = {row.history: row for row in HistoryRow.read_frame(histories)}
    sections = {
        heading: _list_digests(rows, histories_by_label[rows[0].history])
        for heading, rows in read_sections(SourceRow, sources).items()
    }
    columns: list[TableColumn[_DigestRow]] = [
        TableColumn("Source", lambda row: row.source or MISSING_VALUE, kind="prose"),
        TableColumn("SHA-256", lambda row: row.sha256, kind="code"),
    ]
    return build_view("Source digests.", "", columns, sections)


def _list_digests(sources: list[SourceRow], history: HistoryRow) -> list[_DigestRow]:
    rows = [_DigestRow(row.source, row.sha256) for row in sources[-_MAX_LISTED_SOURCES:]]
    if omitted_count := len(sources) - len(rows):
        rows.insert(0, _DigestRow(f"{omitted_count:,} earlier sources", "in sources.csv"))
    return [*rows, _DigestRow("history identity", history.identity), _DigestRow("replay identity", history.replay)]
