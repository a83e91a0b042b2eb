"""Finds the tests that gave two verdicts for the same code."""

import polars as pl

from coleman_core.history.recent_window import scan_window
from coleman_core.history.repository import History


def find_flaky_tests(history: History, window: int | None = None) -> pl.DataFrame:
    """Return a row for each flaky test in the last `window` builds, with the most evidence first.

    `reruns` counts the executions that passed after a failed attempt. `conflicts` counts the commits that have both
    verdicts on one variant. The last three columns describe the latest job with either.
    """
    jobs, rows = scan_window(history, window)
    rows = rows.filter(pl.col("outcome").is_in(["passed", "failed"]))
    is_failed = pl.col("outcome") == "failed"
    candidates = rows.filter(is_failed | pl.col("flaky")).select("test").unique().collect().to_series()
    reports = (
        jobs.select("job", rows=pl.coalesce("report_rows", pl.concat_list("observed")))
        .explode("rows", empty_as_null=False)
        .filter(pl.col("rows") > 0)
        .select(report=pl.col("rows").cum_sum() - pl.col("rows"))
    )
    # Equal names within one report are different tests. In two reports of a job, they are two runs of one.
    executions = (
        rows.filter(pl.col("test").is_in(candidates.implode()))
        .collect()
        .sort("row")
        .join_asof(reports, left_on="row", right_on="report")
        .with_columns(occurrence=pl.col("occurrence").rank().over("report", "test"))
        .with_columns(code=pl.coalesce("commit", "\0" + pl.col("job")))
    )
    has_both_verdicts = (is_failed.any() & ~is_failed.all()).over("test", "occurrence", "code", "variant")
    is_evidence = pl.col("flaky") | pl.col("is_conflict")
    return (
        executions.with_columns(is_conflict=has_both_verdicts)
        .group_by("test")
        .agg(
            runs=pl.len().cast(pl.Int64),
            reruns=pl.col("flaky").sum().cast(pl.Int64),
            conflicts=pl.col("code").filter("is_conflict").n_unique().cast(pl.Int64),
            **{f"last_{name}": pl.col(name).filter(is_evidence).last() for name in ("job", "commit", "variant")},
        )
        .filter(pl.col("reruns") + pl.col("conflicts") > 0)
        .sort(pl.col("reruns") + pl.col("conflicts"), "test", descending=[True, False])
    )
