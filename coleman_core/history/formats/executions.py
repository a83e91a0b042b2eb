"""The type that every format is parsed into."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from coleman_core.history.models import FormatName, JobOrder
from coleman_core.tables.conventions import Conventions

Indices = NDArray[np.int64]

COUNTER_COLUMNS = ("count", "failures", "errors", "skipped")


@dataclass
class Executions:
    format: FormatName
    order: JobOrder
    # In replay order. Columns: job (its label), started, group (non-decreasing), group_key, reports. Any other
    # column of `JOB_RECORD_SCHEMA` is optional.
    jobs: pl.DataFrame
    # The distinct test names, and the result of `parse_durations`. Rows hold indices into them, which saves memory.
    tests: pl.Series
    durations: pl.DataFrame
    # In source order. Columns: job, test and duration (indices into the above), position, outcome, flaky,
    # `COUNTER_COLUMNS`, and the context columns, named by `get_context_column_name`.
    rows: pl.DataFrame
    # Takes pairs of rows with the same job, position and test, and raises unless each pair is an exact duplicate.
    verify_duplicates: Callable[[Indices, Indices], None] = lambda first_rows, second_rows: None
    # `ImportOptions.conventions`, extended by what these sources showed.
    conventions: Conventions = field(default_factory=dict)


def build_lookup_expression(values: pl.Series, index_column: str) -> pl.Expr:
    return pl.lit(values).gather(pl.col(index_column)).alias(values.name)


def get_context_column_name(index: int) -> str:
    """User-defined names are kept out of Polars expressions, which would treat some of them as patterns."""
    return f"context_{index}"
