"""Parses integers, decimals and durations in the notations of different locales. Ambiguous values are rejected."""

from typing import Literal

import polars as pl

from coleman_core.tables.column_names import normalize_column_name
from coleman_core.tables.conventions import Conventions
from coleman_core.tables.duration_units import UNIT_BY_NAME, convert_to_seconds, parse_composite_duration
from coleman_core.tables.encoded_column import EncodedColumn

DURATION_STATUS_DTYPE = pl.Enum(["available", "missing", "negative"])

# The meaning of the dot in `1.234`:
# - "decimal": always a decimal point.
# - "infer": a decimal point, unless the column contains decimal commas.
# - "suspect_grouping": as "infer", but ambiguous if the column suggests dot grouping. For semicolon-separated files.
DotHandling = Literal["decimal", "infer", "suspect_grouping"]

# Digit grouping that can never be a decimal separator.
_GROUP_SEPARATOR = r"(\d)[ '\u2019](\d{3})"
_EXPONENT = r"(?:[eE][+-]?\d{1,3})?"
_POINT_DECIMAL = rf"^-?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:,[0-9]{{3}})+)(?:\.[0-9]*)?|\.[0-9]+){_EXPONENT}$"
_COMMA_DECIMAL = rf"^-?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:\.[0-9]{{3}})+)(?:,[0-9]*)?|,[0-9]+){_EXPONENT}$"
_INTEGER = r"^-?[0-9]+(?:[.,]0{1,2})?$"
_GROUPED_INTEGER = r"^-?[1-9][0-9]{0,2}(?:(?:,[0-9]{3})+|(?:\.[0-9]{3})+)$"


def _normalize_number_text(texts: pl.Series) -> pl.Series:
    if not texts.str.contains(r"[^0-9.,-]").any():
        return texts
    texts = texts.str.normalize("NFKC").str.replace(r"^\u2212", "-").str.strip_prefix("+")
    # Replace twice, because adjacent matches share a digit.
    return texts.str.replace_all(_GROUP_SEPARATOR, "$1$2").str.replace_all(_GROUP_SEPARATOR, "$1$2")


def normalize_integer_text(values: pl.Series) -> pl.Series:
    """Return the plain digits of each value that is an integer, and null for the others."""
    if values.str.contains("^[0-9]+$").all():
        return values
    text = pl.lit(_normalize_number_text(values))
    return pl.select(
        pl.when(text.str.contains(_INTEGER))
        .then(text.str.replace(r"[.,]0+$", ""))
        .when(text.str.contains(_GROUPED_INTEGER))
        .then(text.str.replace_all(r"[.,]", ""))
    ).to_series()


def reject_rounded_labels(column: EncodedColumn) -> None:
    rounded_mask = column.values.str.contains(r"^\d([.,]\d+)?E\+\d+$")
    if rounded_mask.any() and (normalize_integer_text(column.values).is_not_null() | rounded_mask).all():
        column.reject_values(
            rounded_mask, "has been rounded by a spreadsheet, and may represent several labels. Export it as text."
        )


def parse_counts(column: EncodedColumn) -> pl.Series:
    counts = normalize_integer_text(column.values).cast(pl.Int32, strict=False)
    column.reject_values(
        (counts.is_null() & ~column.missing_mask) | (counts < 0), "is not a count. Correct it, or leave it empty."
    )
    return column.expand_to_rows(counts.shrink_dtype())


def parse_positions(column: EncodedColumn) -> pl.Series:
    positions = normalize_integer_text(column.values).cast(pl.Int64, strict=False)
    column.reject_values(positions.is_null(), "is not an integer, which a position must be. Correct it.")
    return column.expand_to_rows(positions.shrink_dtype())


def parse_context_values(column: EncodedColumn, decimal: str | None, conventions: Conventions) -> pl.Series:
    texts = column.values.str.to_lowercase().replace({"true": "1", "false": "0"})
    numbers = _normalize_decimal_text(column, texts, decimal, "infer", conventions).cast(pl.Float64)
    column.reject_values(
        ~numbers.is_finite().fill_null(False), "is not a number, which a context value must be. Fill it in."
    )
    return column.expand_to_rows(numbers)


def parse_durations(
    column: EncodedColumn,
    unit: str | None,
    decimal: str | None,
    dot_handling: DotHandling = "infer",
    conventions: Conventions | None = None,
) -> pl.DataFrame:
    """Return one row per distinct value: duration (exact text), seconds, duration_status and duration_raw.

    `unit` applies to the values that name none. Without it they are seconds, and `1:23` is ambiguous.
    """
    numbers, units, composite_seconds = _split_durations(column, unit)
    numbers = _normalize_decimal_text(
        column, numbers, decimal, dot_handling, {} if conventions is None else conventions
    )
    exact_text = convert_to_seconds(numbers, units).fill_null(composite_seconds)
    seconds = exact_text.cast(pl.Float64)
    column.reject_values(seconds > 1e12, "exceeds the maximum duration of 1e12 seconds. Correct it.")
    is_available = pl.lit(seconds >= 0)
    status = pl.when(is_available).then(pl.lit("available")).when(~is_available).then(pl.lit("negative"))
    duration = pl.when(is_available).then(pl.lit(exact_text).str.strip_prefix("-"))
    return pl.select(
        duration=duration,
        seconds=pl.when(is_available).then(pl.lit(seconds).abs()),
        duration_status=status.otherwise(pl.lit("missing")).cast(DURATION_STATUS_DTYPE),
        duration_raw=pl.when(duration.ne_missing(pl.lit(column.values))).then(pl.lit(column.values)),
    )


def _split_durations(column: EncodedColumn, unit: str | None) -> tuple[pl.Series, pl.Series, pl.Series]:
    """Return each value's number and unit. A value with several components has null, and its seconds instead."""
    numbers, no_values = column.values.clone(), column.values.clear(len(column.values))
    indices = numbers.str.contains(r"[0-9]:|[0-9.] ?[^0-9.,eE+\s-]|^[pP]").arg_true()
    texts = numbers.gather(indices)
    parts = texts.str.extract_groups(r"^([^\p{L}:]*(?:[eE][+-]?[0-9]+)?)\s*(\p{L}+)\.?$").struct.unnest()
    suffix_units = parts["2"].str.to_lowercase().replace_strict(UNIT_BY_NAME, default=None, return_dtype=pl.String)
    composite = pl.Series(
        [parse_composite_duration(text, unit) for text in texts.filter(suffix_units.is_null())], dtype=pl.String
    )
    composite_seconds = no_values.clone().scatter(indices.filter(suffix_units.is_null()), composite)
    column.reject_values(
        composite_seconds.is_null() & numbers.str.contains(r"^[0-9]+:[0-5][0-9]$"),
        "may be minutes and seconds, or hours and minutes. Pass --unit s or --unit min for its last field.",
    )
    numbers.scatter(indices, parts["1"].str.strip_chars().zip_with(suffix_units.is_not_null(), texts))
    units = no_values.scatter(indices, suffix_units).fill_null(unit or "s")
    return numbers.set(composite_seconds.is_not_null(), None), units, composite_seconds


def _normalize_decimal_text(
    column: EncodedColumn, texts: pl.Series, decimal: str | None, dot_handling: DotHandling, conventions: Conventions
) -> pl.Series:
    """Return texts with a decimal point and no grouping.

    `1,234` is disambiguated by the other values of the column, including the earlier ones that `conventions` describes.
    """
    texts = _normalize_number_text(texts)
    matches_point, matches_comma = texts.str.contains(_POINT_DECIMAL), texts.str.contains(_COMMA_DECIMAL)
    if dot_handling == "decimal":
        matches_comma &= texts.str.contains(",", literal=True) | ~texts.str.contains(".", literal=True)
    if decimal:
        matches_point, matches_comma = matches_point & (decimal == "point"), matches_comma & (decimal == "comma")
    expected_form = f"a number with a decimal {decimal}" if decimal else "a number"
    column.reject_values(
        ~(matches_point | matches_comma | column.missing_mask),
        f"is not {expected_form}. Correct it, or leave it empty.",
    )
    key = f"decimal:{normalize_column_name(column.name)}"
    known_separator = decimal or conventions.get(key)
    has_decimal_points = known_separator in ("point", "mixed") or bool((matches_point & ~matches_comma).any())
    has_decimal_commas = known_separator in ("comma", "mixed") or bool((matches_comma & ~matches_point).any())
    if has_decimal_points == has_decimal_commas:
        ambiguous_mask = texts.str.contains(",", literal=True)
        if has_decimal_points or (dot_handling == "suspect_grouping" and _suggests_dot_grouping(texts)):
            ambiguous_mask |= texts.str.contains(".", literal=True)
        column.reject_values(
            matches_point & matches_comma & ambiguous_mask,
            "has an ambiguous decimal separator. Pass --decimal point or --decimal comma.",
        )
    if has_decimal_commas:
        conventions[key] = "mixed" if has_decimal_points else "comma"
    elif has_decimal_points or texts.str.contains(".", literal=True).any():
        conventions[key] = "point"
    text = pl.lit(texts)
    return pl.select(
        pl.when(pl.lit(matches_comma & (~matches_point | (has_decimal_commas and not has_decimal_points))))
        .then(text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True))
        .when(pl.lit(matches_point))
        .then(text.str.replace_all(",", "", literal=True))
    ).to_series()


def _suggests_dot_grouping(texts: pl.Series) -> bool:
    """In some locales, `950` and `1.050` in one column mean 950 and 1050."""
    return texts.str.contains(r"^\d{3}$").any() and not texts.str.contains(r"^\d{4,}$").any()
