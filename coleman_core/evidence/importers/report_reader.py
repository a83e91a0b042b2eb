"""Reads a report of external observations: CSV, Parquet, JSON or JSON Lines."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import get_args

import polars as pl

from coleman_core.errors import ColemanError
from coleman_core.evidence.harness_protocol import CaseOutcome
from coleman_core.evidence.observations import ElapsedStatus, infer_elapsed_status
from coleman_core.evidence.recipe import ROLES
from coleman_core.evidence.schemas import ROW_SCHEMA
from coleman_core.store.documents import MAX_DOCUMENT_BYTES
from coleman_core.tables.column_names import normalize_column_name
from coleman_core.tables.reader import TableReader

LABEL_COLUMNS = ("trial", "cell", "project", "fault")
_REQUIRED_COLUMNS = ("test", "role", "outcome")
_COLUMNS = (*LABEL_COLUMNS, *ROW_SCHEMA, "elapsed_unit")
_COLUMNS_BY_NORMALIZED_NAME = {normalize_column_name(name): name for name in _COLUMNS}
_OTHER_DURATION_COLUMN = re.compile(r"(elapsed|duration|time)(\(?(s|ms|us|ns|seconds|millis|milliseconds)\)?)?|seconds")
_OUTCOME_ALIASES = {"passed": "pass", "failed": "fail", "failure": "fail", "skip": "skipped"}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MISSING_TIMES = ["", "na", "n/a", "null", "none"]
# pandas saves a column that has gaps as floats, which are exact up to 15 digits.
_NANOSECONDS_PATTERN = r"^(?:[0-9]{1,19}|[0-9]{1,15}\.0)$"

type RowLocator = Callable[[int], str]


def read_report(path: Path, encoding: str | None) -> pl.DataFrame:
    """Return the columns of `ROW_SCHEMA`, and those of `LABEL_COLUMNS` as text, which may be empty."""
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise ColemanError(f"{path} exceeds the limit of 64 MiB for a report. Split it between trials.")
    is_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson")
    texts, locate_row = _read_json_texts(path) if is_json else _read_table_texts(path, encoding)
    if texts.is_empty():
        raise ColemanError(f"{path} has no observations. Check the export.")
    texts = texts.with_columns(pl.lit("").alias(name) for name in _COLUMNS if name not in texts)
    return _parse_texts(texts, locate_row)


def _read_table_texts(path: Path, encoding: str | None) -> tuple[pl.DataFrame, RowLocator]:
    table = TableReader.open([(path, str(path))], _COLUMNS, encoding)
    _reject_other_units(path, table.files[0].names)
    columns = table.read_columns([name for name in _COLUMNS if name in _REQUIRED_COLUMNS or table.has_column(name)])
    texts = {name: column.expand_to_rows(column.values) for name, column in columns.items()}
    return pl.DataFrame(texts).fill_null(""), columns["test"].locate_row


def _read_json_texts(path: Path) -> tuple[pl.DataFrame, RowLocator]:
    try:
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
        if path.suffix.lower() == ".json":
            objects = json.loads(text)
        else:
            objects = [json.loads(line) for line in text.split("\n") if line.strip()]
    except (ValueError, RecursionError) as error:
        raise ColemanError(f"{path} is not valid JSON: {error}. Export it again.") from error
    if not isinstance(objects, list) or not all(isinstance(record, dict) for record in objects):
        raise ColemanError(f"{path} must contain a list of objects, one for each observation. Export it again.")
    keys = sorted({key for record in objects for key in record})
    _reject_other_units(path, keys)

    def locate_row(index: int) -> str:
        return f"{path}, observation {index + 1}"

    texts: dict[str, list[str]] = {}
    for key in keys:
        if name := _COLUMNS_BY_NORMALIZED_NAME.get(normalize_column_name(key)):
            column = texts.setdefault(name, [""] * len(objects))
            for index, value in enumerate(record.get(key) for record in objects):
                if value and name in ("test", "diagnostic") and not isinstance(value, str):
                    raise ColemanError(
                        f"{locate_row(index)}: {name} is {value!r:.40}, not a string. Correct the report."
                    )
                if value or (name == "elapsed_ns" and value is not None):
                    column[index] = str(value)
    try:
        return pl.DataFrame({"test": [""] * len(objects)} | texts).cast(pl.String), locate_row
    except UnicodeEncodeError as error:
        raise ColemanError(f"{path} has a string with an unpaired surrogate. Export it again.") from error


def _reject_other_units(path: Path, names: list[str]) -> None:
    """Ignoring such a column would turn measured times into unavailable ones."""
    if "elapsedns" not in map(normalize_column_name, names):
        for name in filter(lambda name: _OTHER_DURATION_COLUMN.fullmatch(normalize_column_name(name)), names):
            raise ColemanError(f"{path} has times under {name!r}. Convert them to integer nanoseconds in elapsed_ns.")


def _parse_texts(texts: pl.DataFrame, locate_row: RowLocator) -> pl.DataFrame:
    def reject_rows(is_invalid: pl.Series, column: str, problem: str) -> None:
        if is_invalid.any():
            index = is_invalid.arg_true()[0]
            message = f"{column} is {texts[column][index]!r:.40}, {problem}"
            raise ColemanError(f"{locate_row(index)}: {message}. Correct the report.")

    def parse_distinct_values[T](column: str, parse: Callable[[str], T], problem: str) -> pl.Series:
        """`parse` raises `ValueError` or `KeyError` for an invalid value."""
        parsed = {}
        for text in texts[column].unique():
            with suppress(ValueError, KeyError):
                parsed[text] = parse(text.strip())
        if len(parsed) < texts[column].n_unique():
            reject_rows(~texts[column].is_in(list(parsed)), column, problem)
        return texts[column].replace_strict(parsed, return_dtype=ROW_SCHEMA.get(column, pl.String))

    def parse_choices(column: str, choices: Sequence[str], aliases: Mapping[str, str | None] = {}) -> pl.Series:
        values = {choice: choice for choice in choices} | dict(aliases)
        return parse_distinct_values(column, lambda text: values[text.lower()], f"not one of {', '.join(choices)}")

    parse_choices("elapsed_unit", ["ns", "nanoseconds"], {"": None})
    reject_rows(~texts["test"].str.contains(r"^[^\x00]+$"), "test", "which is empty or contains NUL")
    role, outcome = parse_choices("role", ROLES), parse_choices("outcome", get_args(CaseOutcome), _OUTCOME_ALIASES)
    elapsed = texts["elapsed_ns"].str.strip_suffix(".0").cast(pl.Int64, strict=False)
    is_integer = texts["elapsed_ns"].str.contains(_NANOSECONDS_PATTERN) & elapsed.is_not_null()
    is_missing = texts["elapsed_ns"].str.to_lowercase().is_in(_MISSING_TIMES)
    reject_rows(~is_integer & ~is_missing, "elapsed_ns", "not an integer from 0 to 2^63 - 1")
    untimed_status = outcome.replace_strict({name: infer_elapsed_status(None, name) for name in get_args(CaseOutcome)})
    status = parse_choices("elapsed_status", get_args(ElapsedStatus), {"": None})
    status = status.fill_null(untimed_status.set(is_integer, "observed"))
    reject_rows((status == "observed") != is_integer, "elapsed_status", "which contradicts elapsed_ns")
    problem = "not a time from 1970 to 2262 with a time zone, such as 2024-05-01T12:00:00Z"
    started, finished = (
        parse_distinct_values(name, _parse_timestamp, problem) for name in ("capture_started", "capture_finished")
    )
    reject_rows((finished < started).fill_null(False), "capture_finished", "which is before capture_started")
    return texts.with_columns(role, outcome, elapsed, status, started, finished).select(
        *(pl.col(name).replace("", None) if name == "diagnostic" else name for name in ROW_SCHEMA), *LABEL_COLUMNS
    )


def _parse_timestamp(text: str) -> int | None:
    if not text:
        return None
    timestamp = datetime.fromisoformat(text)
    if (
        timestamp.tzinfo is None
        or not 0 <= (microseconds := (timestamp - _EPOCH) // timedelta(microseconds=1)) < 2**63 // 1000
    ):
        raise ValueError(text)
    return microseconds * 1000
