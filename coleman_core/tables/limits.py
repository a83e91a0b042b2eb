"""The documented size limits of a table."""

from coleman_core.errors import ColemanError

MAX_ROWS = 100_000_000
MAX_LINE_BYTES = 2**20


def check_row_count(row_count: int, origin: str) -> None:
    if row_count > MAX_ROWS:
        raise ColemanError(f"{origin} exceeds the limit of {MAX_ROWS:,} rows. Split it into smaller parts.")
