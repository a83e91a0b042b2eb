"""The compiled forms of policies/row_loops.py, in which every index and value is a scalar."""

from collections.abc import Callable
from typing import Any

from coleman_core.policies import row_loops
from coleman_core.simulation.jit.ranking import rank_tests


def _iterate_rows(row_count: Any) -> Any:
    return range(row_count)


def _filter_rows(rows: Any, condition: Any) -> Any:
    return range(rows, rows + int(condition))


def _select_value(condition: Any, if_true: Any, if_false: Any) -> Any:
    return if_true if condition else if_false


def _add_serially(total: Any, values: Any) -> Any:
    return total + values


SCALAR_FORMS: dict[Callable[..., Any], Callable[..., Any]] = {
    row_loops.iterate_rows: _iterate_rows,
    row_loops.filter_rows: _filter_rows,
    row_loops.filter_rows_serially: _filter_rows,
    row_loops.select_value: _select_value,
    row_loops.add_serially: _add_serially,
    row_loops.rank_rows: rank_tests,
}
