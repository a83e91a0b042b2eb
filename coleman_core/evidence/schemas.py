"""The columns of a dataset's two Parquet tables, and of a trial's matrix."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import polars as pl

from coleman_core.evidence.observations import Observation, Pair
from coleman_core.evidence.recipe import ROLES
from coleman_core.store.digests import digest_bytes
from coleman_core.tables.parquet import ColumnSpec, build_schema

_TIMESTAMP = pl.Datetime("ns", "UTC")
_CELL_KEY = {"trial": ColumnSpec(pl.String, "The trial's ID."), "cell": ColumnSpec(pl.String, "The cell's ID.")}
_TEST_KEY = _CELL_KEY | {"test": ColumnSpec(pl.String, "The test's ID, as the harness discovered it.")}

OBSERVATION_COLUMNS = _TEST_KEY | {
    "role": ColumnSpec(pl.String, "buggy or fixed."),
    "outcome": ColumnSpec(pl.String, "pass, fail (an assertion), error, timeout or skipped."),
    "elapsed_ns": ColumnSpec(pl.Int64, "The test's time with setup and teardown, or null. Never a replay duration."),
    "elapsed_status": ColumnSpec(pl.String, "observed, unavailable or not_applicable."),
    "capture_started": ColumnSpec(_TIMESTAMP, "When the role's capture began."),
    "capture_finished": ColumnSpec(_TIMESTAMP, "When the role's capture ended."),
    "diagnostic": ColumnSpec(pl.String, "The stack trace or message, up to 16,000 characters."),
    "diagnostic_sha256": ColumnSpec(pl.String, "The digest of the diagnostic's UTF-8 bytes."),
    "context": ColumnSpec(pl.String, "The identity of the recipe, sources, harness and runtime."),
    "observation": ColumnSpec(pl.String, "The identity of the context, trial, role and test."),
}
PAIR_COLUMNS = _TEST_KEY | {
    **{
        str(role): ColumnSpec(pl.String, f"The outcome on the {role} revision, or null if it is absent.")
        for role in ROLES
    },
    "pair": ColumnSpec(pl.String, "expected, both_pass, both_fail, reversed, inconclusive or unobserved."),
    "reason": ColumnSpec(pl.String, "Why the pair is inconclusive or unobserved."),
    "alone": ColumnSpec(pl.String, "A trigger's pair when it was run alone."),
    "order_dependent": ColumnSpec(pl.Boolean, "Whether that differs from its pair in the whole suite."),
}
MATRIX_COLUMNS = _CELL_KEY | {
    "project": ColumnSpec(pl.String, "The project's name."),
    "fault": ColumnSpec(pl.String, "The fault's name."),
    "triggers": ColumnSpec(pl.Int64, "Tests that pass on the fixed revision, and fail in any way on the buggy one."),
    **{str(role): ColumnSpec(pl.String, f"The status of the {role} role's capture.") for role in ROLES},
    "expected": ColumnSpec(pl.Int64, "Triggers that fail an assertion."),
    "both_pass": ColumnSpec(pl.Int64, "Tests that pass on both."),
    "both_fail": ColumnSpec(pl.Int64, "Tests that fail on both."),
    "reversed": ColumnSpec(pl.Int64, "Tests that pass on the buggy revision and fail on the fixed one."),
    "inconclusive": ColumnSpec(pl.Int64, "Tests with an error, a timeout, a skip or no result in one role."),
    "unobserved": ColumnSpec(pl.Int64, "Declared or discovered tests with no result in either role."),
    "order_dependent": ColumnSpec(pl.Int64, "Triggers with another pair when run alone. Null if none was run alone."),
    "published": ColumnSpec(pl.String, "How the counts compare with those that the recipe cites."),
    "known_triggers": ColumnSpec(pl.String, "How the triggers compare with those that the recipe lists."),
    "limit_reached": ColumnSpec(pl.String, "The guards that the roles reached, such as `buggy: pids`."),
    "identical_sources": ColumnSpec(pl.Boolean, "Whether both roles ran the same files. Null for an imported cell."),
}

type Columns = dict[str, list[Any] | pl.Series]

TABLE_SCHEMAS = {"observations": build_schema(OBSERVATION_COLUMNS), "pairs": build_schema(PAIR_COLUMNS)}
# The fields of `Observation`, with timestamps as integers.
ROW_SCHEMA = pl.Schema(
    (name, pl.Int64 if dtype == _TIMESTAMP else dtype)
    for name, dtype in TABLE_SCHEMAS["observations"].items()
    if name in Observation._fields
)


def build_observation_columns(
    trial: str, cell: str, context: str, rows: Sequence[Observation] | pl.DataFrame
) -> Columns:
    """A frame of `rows` has `ROW_SCHEMA`."""
    labels, prefix = {"trial": trial, "cell": cell, "context": context}, f"{context}\n{trial}\n"
    columns: Columns
    if isinstance(rows, pl.DataFrame):
        columns = {**rows.with_columns(**{name: pl.lit(value) for name, value in labels.items()}).to_dict()}
        roles, tests, diagnostics = (rows[name].to_list() for name in ("role", "test", "diagnostic"))
    else:
        columns = _transpose_rows(Observation, rows) | {name: [value] * len(rows) for name, value in labels.items()}
        roles, tests, diagnostics = (list(columns[name]) for name in ("role", "test", "diagnostic"))
    keys = zip(roles, tests, strict=True)
    return columns | {
        "diagnostic_sha256": [None if text is None else digest_bytes(text.encode()) for text in diagnostics],
        "observation": [digest_bytes(f"{prefix}{role}\n{test}".encode()) for role, test in keys],
    }


def build_pair_columns(trial: str, cell: str, rows: Sequence[Pair]) -> Columns:
    return _transpose_rows(Pair, rows) | {"trial": [trial] * len(rows), "cell": [cell] * len(rows)}


def build_table(name: str, columns: Columns) -> pl.DataFrame:
    return pl.DataFrame([pl.Series(column, columns[column], dtype) for column, dtype in TABLE_SCHEMAS[name].items()])


def _transpose_rows[R: (Observation, Pair)](row_type: type[R], rows: Sequence[R]) -> Columns:
    return {name: list(map(itemgetter(index), rows)) for index, name in enumerate(row_type._fields)}
