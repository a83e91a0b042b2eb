"""Reads what a set of runs needs from a stored history."""

from collections.abc import Sequence

import polars as pl

from coleman_core.history.repository import History
from coleman_core.policies.interface import ERROR_COUNT_COLUMN
from coleman_core.simulation.build_arrays import BuildArrays, read_build_arrays
from coleman_core.simulation.case_index import CaseIndex
from coleman_core.simulation.run_config import RunConfig

ERROR_COUNT_CONTEXT = (ERROR_COUNT_COLUMN,)


def list_contexts(config: RunConfig, context_columns: tuple[str, ...]) -> tuple[tuple[str, ...], ...]:
    """Return the keys of `BuildArrays.contexts` that a run reads: its policy's, and that of its metrics."""
    return (context_columns, ERROR_COUNT_CONTEXT) if config.top_k else (context_columns,)


def count_errors() -> pl.Expr:
    """A failing row has at least one error, also in a format without counters."""
    return pl.sum_horizontal("failures", "errors").cast(pl.Float64).fill_null(1).clip(1).alias(ERROR_COUNT_COLUMN)


def scan_native_with_errors(history: History) -> pl.LazyFrame:
    counts = (
        history.scan("observations").filter(outcome="failed").select(count_errors(), SourceExecutionId="execution_id")
    )
    rows = history.scan_native().join(counts.collect().lazy(), "SourceExecutionId", "left", maintain_order="left")
    return rows.with_columns(pl.col(ERROR_COUNT_COLUMN).fill_null(0))


def read_history_arrays(
    history: History, contexts: Sequence[tuple[str, ...]], build_offset: int, case_index: CaseIndex | None
) -> BuildArrays:
    needs_errors = any(ERROR_COUNT_COLUMN in columns for columns in contexts)
    native = scan_native_with_errors(history) if needs_errors else history.scan_native()
    return read_build_arrays(native, contexts, build_offset, case_index, history.read_changes())
