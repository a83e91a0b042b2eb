"""The units of durations: in a header, after a number, and in clock, ISO 8601 and compound notation."""

import re
from decimal import Decimal

import polars as pl

from coleman_core.errors import ColemanError
from coleman_core.tables.column_names import split_column_name

_NAMES_BY_UNIT = {
    "ns": "ns nsec nsecs nano nanos nanosec nanosecs nanosecond nanoseconds",
    "us": "us µs μs usec usecs μsec micro micros microsec microsecs microsecond microseconds",
    "ms": "ms msec msecs milli millis millisec millisecs millisecond milliseconds",
    "s": "s ss sec secs second seconds",
    "min": "m min mins minute minutes",
    "h": "h hr hrs hour hours",
    "d": "d day days",
}
UNIT_BY_NAME = {name: unit for unit, names in _NAMES_BY_UNIT.items() for name in names.split()}
_DECIMAL_PLACES = {"ms": 3, "us": 6, "ns": 9}
_SECONDS_BY_UNIT = {unit: Decimal(1).scaleb(-places) for unit, places in _DECIMAL_PLACES.items()} | {
    "s": Decimal(1),
    "min": Decimal(60),
    "h": Decimal(3600),
    "d": Decimal(86_400),
}
# Elsewhere in a header, these are more likely a minimum or a prefix.
_TRAILING_NAMES = ("m", "min", "h", "d", "day", "us")
_CONCATENATED_UNIT = r"(?:duration|time|elapsed|took)(?:in)?([a-z]{2,})|.*((?:milli|micro|nano)s(?:econds)?)"

_NUMBER = r"[0-9]{1,15}(?:[.,][0-9]{1,12})?"
_CLOCK = re.compile(
    r"(?:([0-9]{1,6})(?:\.| days?,? ))??(?:([0-9]{1,9}):)?([0-9]{1,9}):([0-5][0-9](?:[.,][0-9]{1,12})?)"
)
_ISO_DURATION = re.compile(rf"p(?:({_NUMBER})d)?t(?=.)(?:({_NUMBER})h)?(?:({_NUMBER})m)?(?:({_NUMBER})s)?")
_COMPONENT = re.compile(rf"({_NUMBER}) ?([^\W\d]+)")
_COMPOUND = re.compile(rf"{_COMPONENT.pattern}(?:,? ?{_COMPONENT.pattern}){{1,5}}")


def infer_header_unit(header: str) -> str | None:
    words = split_column_name(header)
    words += [match[1] or match[2] for word in words[-1:] if (match := re.fullmatch(_CONCATENATED_UNIT, word))]
    units = {UNIT_BY_NAME[word] for word in words if word in UNIT_BY_NAME and word not in _TRAILING_NAMES}
    if len(units) > 1 or {"ticks", "cycles", "jiffies"}.intersection(words):
        raise ColemanError(f"The header {header} does not name one known unit. Pass --unit.")
    if not units and len(words) > 1:
        return UNIT_BY_NAME.get(words[-1])
    return next(iter(units), None)


def convert_to_seconds(numbers: pl.Series, units: pl.Series) -> pl.Series:
    """Convert decimal texts exactly, because arithmetic on floats would round."""
    seconds = numbers.clone()
    for unit in units.filter(units != "s").unique():
        indices = ((units == unit) & numbers.is_not_null()).arg_true()
        texts = numbers.gather(indices)
        if places := _DECIMAL_PLACES.get(unit):
            padded = texts.str.replace(r"^-?", "${0}" + "0" * (places + 1))
            texts = padded.str.replace(rf"^(-?)0*(\d+)(\d{{{places}}})(?:\.|$|([eE]))", "${1}${2}.${3}${4}")
        else:
            texts = pl.Series([str(Decimal(text) * _SECONDS_BY_UNIT[unit]) for text in texts], dtype=pl.String)
        seconds.scatter(indices, texts)
    return seconds


def parse_composite_duration(text: str, clock_unit: str | None) -> str | None:
    """Return the seconds of `0:01:23`, `PT1M23S` or `1m 23s`. `clock_unit` is the unit of the last field of `1:23`."""
    text = text.lower()
    if match := _CLOCK.fullmatch(text):
        units = ["d", "h", "min", "s"]
        if match[2] is None and match[1] is not None:
            return None
        if match[2] is None and match[4].isdecimal() and clock_unit != "s":
            if clock_unit != "min":
                return None
            units[2:] = "h", "min"
        components = list(zip(match.groups(), units, strict=True))
    elif match := _ISO_DURATION.fullmatch(text):
        components = list(zip(match.groups(), ("d", "h", "min", "s"), strict=True))
    elif _COMPOUND.fullmatch(text):
        components = _COMPONENT.findall(text)
    else:
        return None
    if any(name not in UNIT_BY_NAME for _, name in components):
        return None
    seconds = (
        Decimal(number.replace(",", ".")) * _SECONDS_BY_UNIT[UNIT_BY_NAME[name]]
        for number, name in components
        if number
    )
    return f"{sum(seconds, Decimal(0)):f}"
