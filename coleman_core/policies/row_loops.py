"""Loops over a build's rows that are scalar when compiled, and whole-array NumPy operations when interpreted.

A policy that uses them is written once, and is fast enough to interpret that `coleman order` need not compile it. In
the body of such a loop, the index is one row or many, so the body must not branch on a row's values. Both forms
perform the same floating-point operations in the same order. simulation/jit/row_loops.py has the compiled forms.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np


def iterate_rows(row_count: int) -> Iterable[Any]:
    """Like `range(row_count)`."""
    return (slice(row_count),)


def filter_rows(rows: Any, condition: Any) -> Iterable[Any]:
    """Like `if condition:`, directly inside `iterate_rows`."""
    (indices,) = condition.nonzero()
    return (rows,) if len(indices) == len(condition) else (indices,) if len(indices) else ()


def filter_rows_serially(rows: Any, condition: Any) -> Iterable[int]:
    """Like `filter_rows`, but always one row at a time, so the body may branch and see the previous row's writes."""
    indices: list[int] = condition.nonzero()[0].tolist()
    return indices


def select_value(condition: Any, if_true: Any, if_false: Any) -> Any:
    return np.where(condition, if_true, if_false)


def add_serially(total: Any, values: Any) -> Any:
    """Like `total + values`. Unlike `sum`, `accumulate` adds from left to right."""
    return np.add.accumulate(np.concatenate(((total,), values)))[-1]


def rank_rows(scores: Any, random_keys: Any, ranks: Any, scratch: Any) -> None:
    """Fill `ranks`: by descending score, then by random key. `scratch` is `PolicyState.ranking_scratch`."""
    ranks[np.lexsort((random_keys, -scores))] = np.arange(len(scores))
