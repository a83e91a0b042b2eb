"""What commands print on stdout."""

import json
import re
from collections.abc import Iterable, Sequence

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def escape_control_characters(text: str) -> str:
    """Test names and test output stay text: a terminal would obey the escape sequences in them."""
    return _CONTROL_CHARACTER.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def print_text(text: str = "") -> None:
    print(escape_control_characters(text))


def print_json(value: dict[str, object]) -> None:
    print(json.dumps(value, default=str, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns of numbers align right. Nothing is cut to the terminal's width."""
    values = list(rows)
    lines = [list(header), *([_format_cell(value) for value in row] for row in values)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    is_numeric = [any(type(row[i]) in (int, float) for row in values) for i in range(len(header))]
    for line in lines:
        cells = zip(line, widths, is_numeric, strict=True)
        print(
            "  ".join(
                text.rjust(width) if is_number else text.ljust(width) for text, width, is_number in cells
            ).rstrip()
        )


def _format_cell(value: object) -> str:
    if value is None:
        return "-"
    if type(value) is int:
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.3f}"
    return escape_control_characters(str(value)).replace("\n", "\\n")
