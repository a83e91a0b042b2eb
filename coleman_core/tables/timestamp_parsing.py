"""Parses dates and times, which are used only to order builds."""

from contextlib import suppress
from datetime import UTC, datetime

import polars as pl

from coleman_core import progress
from coleman_core.tables.conventions import Conventions
from coleman_core.tables.encoded_column import EncodedColumn

TIMESTAMP_DTYPE = pl.Datetime("us")

_SECONDS_PER_DAY = 86_400
_SPREADSHEET_DAYS_TO_1970 = 25_569
_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S%.f %#z")
# These apply to the result of `_normalize_date_text`.
_UNAMBIGUOUS_DATE_FORMATS = ("%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y")
_FORMATS_BY_DATE_ORDER = {"day-first": ("%d/%m/%Y", "%d/%m/%y"), "month-first": ("%m/%d/%Y", "%m/%d/%y")}
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DAY, _YEAR, _SEPARATOR = r"\d\d?(?:st|nd|rd|th)?", r"(?:19|20)\d\d", "[ ,./_-]"
_DATE_SHAPES = (
    rf"{_YEAR}(?:-\d\d?-|/\d\d?/)\d\d?",
    # `1.2.10` is a version, and does not match.
    rf"\d\d?(?:\.\d\d?\.|/\d\d?/|-\d\d?-){_YEAR}|\d\d?/\d\d?/\d\d",
    rf"{_DAY}{_SEPARATOR}*\p{{L}}{{3,}}{_SEPARATOR}*(?:{_YEAR}|\d\d)",
    rf"\p{{L}}{{3,}}{_SEPARATOR}*{_DAY}{_SEPARATOR}+{_YEAR}",
    rf"{_YEAR}{_SEPARATOR}*\p{{L}}{{3,}}{_SEPARATOR}*{_DAY}",
    rf"{_MONTH}[a-z]*{_SEPARATOR}*{_YEAR}",
)
_DATED_LABEL = rf"(?i)^\D*?((?:{'|'.join(_DATE_SHAPES)})(?:,?[T ]\d\d?:\d\d.*)?)\D*$"


def extract_label_dates(labels: pl.Series) -> pl.Series | None:
    """Return the date in each of `labels`, such as `nightly-5-Jan-2026`, or None unless they are all dated."""
    dates = labels.str.extract(_DATED_LABEL)
    if dates.has_nulls():
        return None
    # `12-linux-24` has the shape of a date. So has a month in another language, which is rejected beside a valid one.
    return dates if any(reading.count() for reading in _parse_in_each_order(dates).values()) else None


def parse_iso_timestamp(text: str) -> datetime | None:
    """Parse ISO 8601, and convert to UTC if `text` has a time zone. Return None if it is invalid."""
    with suppress(ValueError, OverflowError):
        timestamp = datetime.fromisoformat(text.removesuffix(" UTC"))
        return timestamp.astimezone(UTC).replace(tzinfo=None) if timestamp.tzinfo else timestamp
    return None


def parse_timestamps(column: EncodedColumn, date_order: str | None, conventions: Conventions) -> pl.Series:
    """Return one timestamp per distinct value."""
    values = column.values
    if values.is_empty():
        return pl.Series(dtype=TIMESTAMP_DTYPE)
    if values.str.contains(r"^([0-9]{5}|[0-9]{9,10}|[0-9]{12,13})([.,][0-9]+)?$").all():
        return _convert_numeric_timestamps(values.str.replace(",", ".", literal=True).cast(pl.Float64))
    readings = _parse_in_each_order(values)
    day_first, month_first = readings.values()
    column.reject_values(
        day_first.is_null() & month_first.is_null(), "is not a timestamp. Write it as 2024-01-31 09:30:00."
    )
    date_order = date_order or conventions.get("date_order")
    if date_order is None and not (day_first.has_nulls() or month_first.has_nulls()):
        return _read_ambiguous_dates(column, day_first, month_first, conventions)
    date_order = date_order or min(readings, key=lambda order: readings[order].null_count())
    column.reject_values(
        readings[date_order].is_null(),
        f"is not a {date_order} date, as the history's other dates are. Correct it, or pass --date-order.",
    )
    conventions["date_order"] = date_order
    return readings[date_order]


def _read_ambiguous_dates(
    column: EncodedColumn, day_first: pl.Series, month_first: pl.Series, conventions: Conventions
) -> pl.Series:
    """Accept dates that have the same order in both readings, among themselves and after those of earlier tables."""
    is_ambiguous = day_first != month_first
    latest = pl.Series([conventions.get("latest_date")], dtype=pl.String).drop_nulls()
    day_ranks, month_ranks = (
        pl.concat(parts).rank("dense")
        for parts in zip((day_first, month_first), _parse_in_each_order(latest).values(), strict=True)
    )
    if not day_ranks.equals(month_ranks):
        column.reject_values(
            is_ambiguous if is_ambiguous.any() else ~is_ambiguous,
            "is an ambiguous date, or follows one, and the build order depends on it. "
            "Pass --date-order day-first or --date-order month-first.",
        )
    conventions["latest_date"] = pl.concat([column.values, latest]).filter(day_ranks == day_ranks.max()).sort()[0]
    if is_ambiguous.any():
        progress.report_message(
            f"{column.values.filter(is_ambiguous)[0]} may be day-first or month-first, with the same build order. "
            "The earlier reading is stored; --date-order selects one."
        )
    for order, dates in zip(
        _FORMATS_BY_DATE_ORDER,
        (day_first.filter(day_first < month_first), month_first.filter(month_first < day_first)),
        strict=True,
    ):
        if len(dates):
            key = f"assumed:{order}"
            conventions[key] = " ".join(sorted({*conventions.get(key, "").split(), *dates.dt.strftime("%F")}))
    # The earlier reading precedes every later build, whichever date order that build reveals.
    return day_first.zip_with(day_first < month_first, month_first)


def correct_assumed_dates(started: pl.Expr, conventions: Conventions) -> pl.Expr:
    """Swap the day and the month of the stored times that were read in another date order than the known one.

    While the date order is unknown, that gives the later reading of each.
    """
    wrong_orders = _FORMATS_BY_DATE_ORDER.keys() - {conventions.get("date_order")}
    dates = [date for order in wrong_orders for date in conventions.get(f"assumed:{order}", "").split()]
    if not dates:
        return started
    swapped = started.dt.strftime("%Y-%d-%m %T%.f").str.to_datetime("%F %T%.f", time_unit="us", strict=False)
    return pl.when(started.dt.strftime("%F").is_in(dates)).then(swapped).otherwise(started)


def _parse_in_each_order(values: pl.Series) -> dict[str, pl.Series]:
    timestamps = pl.Series(list(map(parse_iso_timestamp, values)), dtype=TIMESTAMP_DTYPE)
    texts = _normalize_date_text(values) if timestamps.has_nulls() else values
    timestamps = _fill_unparsed_timestamps(timestamps, texts, _UNAMBIGUOUS_DATE_FORMATS)
    return {
        order: _fill_unparsed_timestamps(timestamps, texts, formats)
        for order, formats in _FORMATS_BY_DATE_ORDER.items()
    }


def _normalize_date_text(values: pl.Series) -> pl.Series:
    """Rewrite `Mon, 5th January 2026` and `05-JAN-2026` as `5 jan 2026`, and `5-1-2026` as `5/1/2026`."""
    return (
        values.str.to_lowercase()
        .str.replace(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", "")
        .str.replace(r"\s*(?:utc|gmt|z)$", "")
        .str.replace(r"(\d)(?:st|nd|rd|th)\b(?: of)?", "$1")
        .str.replace(rf"(^|\d){_SEPARATOR}*({_MONTH})[a-z]*{_SEPARATOR}*", "$1 $2 ")
        .str.replace(rf"^( {_MONTH} \d\d?){_SEPARATOR}+", "$1 ")
        .str.replace(rf"^ ({_MONTH} {_YEAR})$", "1 $1")
        .str.replace(r"^(\d+)-(\d+)-", "$1/$2/")
        .str.replace_all(r",?\s+", " ")
        .str.strip_chars()
    )


def _convert_numeric_timestamps(numbers: pl.Series) -> pl.Series:
    """Convert a spreadsheet's day numbers, or Unix time in seconds or milliseconds."""
    number = pl.lit(numbers)
    seconds = (
        pl.when(number < 1e5)
        .then((number - _SPREADSHEET_DAYS_TO_1970) * _SECONDS_PER_DAY)
        .when(number < 1e11)
        .then(number)
        .otherwise(number / 1000)
    )
    return pl.select((seconds * 1e6).round().cast(pl.Int64).cast(TIMESTAMP_DTYPE)).to_series()


def _fill_unparsed_timestamps(timestamps: pl.Series, texts: pl.Series, date_formats: tuple[str, ...]) -> pl.Series:
    for date_format in date_formats:
        for time_format in _TIME_FORMATS:
            if not timestamps.has_nulls():
                return timestamps
            parsed = texts.str.to_datetime(date_format + time_format, time_unit="us", strict=False)
            parsed = parsed.dt.replace_time_zone(None)
            # `%Y` also accepts the two digits of a day or a short year.
            timestamps = timestamps.fill_null(pl.select(pl.when(parsed.dt.year() >= 1900).then(parsed)).to_series())
    return timestamps
