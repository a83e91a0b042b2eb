"""The columns of a replay's results: one row for each run and build."""

import polars as pl

from coleman_core.tables.parquet import ColumnSpec, build_schema

RESULT_COLUMNS: dict[str, ColumnSpec] = {
    "policy": ColumnSpec(pl.String, "The policy's name, or the name of a user's file or class."),
    "parameters": ColumnSpec(pl.String, "The policy's and the reward's parameters, such as `c=0.3 window=100`."),
    "reward": ColumnSpec(pl.String, "The reward's name."),
    "budget_mode": ColumnSpec(pl.String, "`ratio` of the build's duration, `seconds` or `tests`."),
    "budget": ColumnSpec(pl.Float64, "The budget's size."),
    "feedback": ColumnSpec(
        pl.String, "`budget` if the policy observed only the tests that ran, `full` if it observed them all."
    ),
    "seed": ColumnSpec(pl.Int32, "The run's seed."),
    "build": ColumnSpec(pl.Int32, "The history's `BuildId`."),
    "tests": ColumnSpec(pl.Int32, "Tests in the build."),
    "failures": ColumnSpec(pl.Int32, "Failing tests in the build."),
    "build_seconds": ColumnSpec(pl.Float64, "The duration of all the build's tests."),
    "tests_ran": ColumnSpec(pl.Int32, "Tests in the longest prefix that fits the budget."),
    "seconds_spent": ColumnSpec(pl.Float64, "The duration of the tests that ran."),
    "found": ColumnSpec(pl.Int32, "Failing tests that ran."),
    "missed": ColumnSpec(pl.Int32, "Failing tests that did not run."),
    "first_failure_rank": ColumnSpec(pl.Int32, "The first failure's rank, from 1. Null if none was found."),
    "first_failure_seconds": ColumnSpec(pl.Float64, "Seconds until the first failure ends. Null if none was found."),
    "uncut_first_failure_seconds": ColumnSpec(
        pl.Float64, "The same, had the entire order run. Null for a passing build."
    ),
    "napfd": ColumnSpec(pl.Float64, "NAPFD, which is APFD when all tests run. Null for a passing build."),
    "apfdc": ColumnSpec(pl.Float64, "Cost-cognizant APFD. Null for a passing build, or one that takes no time."),
    "rectified_apfd": ColumnSpec(
        pl.Float64, "The entire order's APFD, from 0 (worst order) to 1. Null if all orders tie."
    ),
    "rectified_apfdc": ColumnSpec(
        pl.Float64, "The entire order's APFDc, from 0 (worst order) to 1. Null if all orders tie."
    ),
}
RESULT_SCHEMA = build_schema(RESULT_COLUMNS)
# With `seed`, these identify a run.
CONFIG_COLUMNS = ("policy", "parameters", "reward", "budget_mode", "budget", "feedback")
SCORE_COLUMNS = ("napfd", "apfdc", "rectified_apfd", "rectified_apfdc")
# Only in the results of a run with a `top_k`. They are null for a passing build.
TOP_K_SCORE_COLUMNS = (
    "precision_at_k",
    "recall_at_k",
    "average_precision_at_k",
    "reciprocal_rank_at_k",
    "ndcg_at_k",
    "weighted_napfd",
)


def build_result_schema(top_k: int | None) -> pl.Schema:
    if not top_k:
        return RESULT_SCHEMA
    labels = {name: RESULT_SCHEMA[name] for name in CONFIG_COLUMNS} | {"top_k": pl.Int64()}
    return pl.Schema(labels | RESULT_SCHEMA | dict.fromkeys(TOP_K_SCORE_COLUMNS, pl.Float64()))
