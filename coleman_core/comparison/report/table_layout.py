"""The format-independent layout of a displayed table, which both the HTML and the LaTeX template render."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal, NamedTuple

import polars as pl

from coleman_core.comparison.analysis.schemas import CONTESTANT, TableRow
from coleman_core.comparison.report.formatting import format_policy_label, partition_by_history

# Also the CSS class of a cell. "name" wraps only if necessary, "prose" wraps at spaces, and "code" wraps anywhere.
CellKind = Literal["number", "text", "name", "prose", "code"]


class TableColumn[R](NamedTuple):
    title: str
    format_cell: Callable[[R], str]
    group: str = ""  # a heading that spans adjacent columns
    kind: CellKind = "number"
    is_bold: Callable[[R], bool] = lambda row: False


class TableCell(NamedTuple):
    text: str
    kind: CellKind
    is_bold: bool


class DisplayRow(NamedTuple):
    cells: list[TableCell]
    is_muted: bool  # true for the baseline and the reference


@dataclass(frozen=True)
class TableView:
    title: str
    note: str
    columns: Sequence[TableColumn[Any]]
    sections: dict[str, list[DisplayRow]]  # by heading, which may be ""

    @property
    def column_groups(self) -> list[tuple[str, int]]:
        """Each group heading with its column span. Empty if no column has a group."""
        spans = [(group, len(list(members))) for group, members in groupby(column.group for column in self.columns)]
        return spans if any(group for group, _ in spans) else []

    @property
    def row_count(self) -> int:
        """Includes the section headings."""
        return sum(len(rows) + bool(heading) for heading, rows in self.sections.items())


POLICY_COLUMN: TableColumn[Any] = TableColumn(
    "Policy", lambda row: format_policy_label(row.policy, row.role), kind="name"
)


def read_sections[R: TableRow](
    row_type: type[R], frame: pl.DataFrame, build_count_column: str | None = None
) -> dict[str, list[R]]:
    """Return one section of rows per history."""
    partitions = partition_by_history(frame, build_count_column)
    return {heading: row_type.read_frame(partition) for heading, partition in partitions.items()}


def build_view[R](
    title: str, note: str, columns: Sequence[TableColumn[R]], sections: Mapping[str, Sequence[R]]
) -> TableView:
    def format_row(row: R) -> DisplayRow:
        cells = [TableCell(column.format_cell(row), column.kind, column.is_bold(row)) for column in columns]
        return DisplayRow(cells, is_muted=getattr(row, "role", CONTESTANT) != CONTESTANT)

    formatted = {heading: list(map(format_row, rows)) for heading, rows in sections.items() if rows}
    return TableView(title, note, columns, formatted)
