"""Summary statistics of a history's builds, tests and excluded rows."""

from dataclasses import dataclass

import polars as pl

from coleman_core.history.build_metadata import BUILD_LABEL
from coleman_core.history.recent_window import DEFAULT_WINDOW, find_deleted_tests, find_slower_tests, scan_window
from coleman_core.history.repository import History

EXCLUSION_DESCRIPTIONS = {
    "duplicates": "an exact duplicate of a source row",
    "outside_jobs": "in a job that --jobs excluded",
    "not_run": "skipped, or without any case",
    "unknown_outcome": "the source does not say whether it passed",
    "unavailable_duration": "its duration is missing or negative",
}


@dataclass(frozen=True)
class HistoryProfile:
    # Columns: build, job, group, tests, failures, seconds; in replay order.
    builds: pl.DataFrame
    # Columns: test, runs, failures, failure_rate, flips, flaky, mean_seconds; most failures first.
    # It covers the window, without deleted tests, as the result of `find_slower_tests` does.
    tests: pl.DataFrame
    slower_tests: pl.DataFrame
    # Columns: reason, rows, meaning, example (the first such row).
    excluded: pl.DataFrame
    test_count: int
    deleted_test_count: int
    window_build_count: int

    def get_top_tests(self, column: str, limit: int) -> pl.DataFrame:
        """Return the tests with the highest nonzero values in `column`."""
        return self.tests.filter(pl.col(column) > 0).sort(column, descending=True, maintain_order=True).head(limit)

    @property
    def summary(self) -> dict[str, int | float | None]:
        """Rates and durations are None if no row is replayable."""
        tests, failures, seconds = pl.col("tests"), pl.col("failures"), pl.col("seconds")
        return {"tests": self.test_count} | self.builds.select(
            failing_build_rate=(failures > 0).mean(),
            failure_rate=(failures.sum() / tests.sum()).fill_nan(None),
            median_tests_a_build=tests.median(),
            median_build_seconds=seconds.median(),
            longest_build_seconds=seconds.max(),
            total_seconds=seconds.sum(),
        ).row(0, named=True)


def profile_history(history: History, window: int | None = DEFAULT_WINDOW) -> HistoryProfile:
    """The builds and the exclusions cover the whole history, and the tests its last `window` builds."""
    native, observations, jobs = history.scan_native(), history.scan("observations"), history.scan("jobs")
    builds = native.group_by(build="BuildId").agg(
        tests=pl.len().cast(pl.Int64), failures=pl.col("Verdict").sum(), seconds=pl.col("Duration").sum()
    )
    builds = jobs.select("build", "job", "group").join(builds, on="build").sort("build")
    recent_jobs, rows = scan_window(history, window)
    deleted_tests = find_deleted_tests(recent_jobs, rows)
    rows = rows.filter(pl.col("excluded").is_null(), ~pl.col("test").is_in(deleted_tests.implode()))
    return HistoryProfile(
        builds=builds.collect(),
        tests=_summarize_tests(rows),
        slower_tests=find_slower_tests(rows),
        excluded=_summarize_exclusions(history, observations, jobs),
        test_count=native.select("Name").unique().select(pl.len()).collect().item(),
        deleted_test_count=len(deleted_tests),
        window_build_count=recent_jobs.select(BUILD_LABEL.n_unique()).item(),
    )


def _summarize_tests(rows: pl.LazyFrame) -> pl.DataFrame:
    """A flip is a verdict that differs from the same test's previous verdict on the same variant."""
    is_failed = pl.col("outcome") == "failed"
    test_counts = (
        rows.group_by("test")
        .agg(
            runs=pl.len(), failures=is_failed.sum(), flaky=pl.col("flaky").sum(), mean_seconds=pl.col("seconds").mean()
        )
        .collect()
    )
    failing_rows = rows.filter(pl.col("test").is_in(test_counts.filter(pl.col("failures") > 0)["test"].implode()))
    flips = failing_rows.group_by("test", "occurrence", "variant").agg(flips=(is_failed != is_failed.shift()).sum())
    return (
        test_counts.lazy()
        .join(flips.group_by("test").agg(pl.col("flips").sum()), on="test", how="left")
        .select(
            "test",
            pl.col("runs", "failures").cast(pl.Int64),
            (pl.col("failures") / pl.col("runs")).alias("failure_rate"),
            pl.col("flips", "flaky").fill_null(0).cast(pl.Int64),
            "mean_seconds",
        )
        .sort("failures", "test", descending=[True, False])
        .collect()
    )


def _summarize_exclusions(history: History, observations: pl.LazyFrame, jobs: pl.LazyFrame) -> pl.DataFrame:
    counts = history.manifest.counts
    row_counts = {"duplicates": counts.duplicates} | counts.excluded.model_dump()

    def find_example(reason: str) -> str:
        if reason == "duplicates":
            examples = jobs.filter(pl.col("duplicates") > 0).select(pl.format("in job {}", "job"))
        else:
            examples = observations.filter(pl.col("excluded") == reason).select(
                pl.format("{} in job {}", "test", "job")
            )
        return str(examples.head(1).collect().item())

    return pl.DataFrame(
        [
            (reason, row_counts[reason], description, find_example(reason) if row_counts[reason] else None)
            for reason, description in EXCLUSION_DESCRIPTIONS.items()
        ],
        {"reason": pl.String, "rows": pl.Int64, "meaning": pl.String, "example": pl.String},
        orient="row",
    )
