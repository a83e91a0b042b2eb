"""The rows of a history's last builds, and what they say about deleted and slower tests."""

import heapq

import polars as pl

from coleman_core.history.job_selection import select_last_builds
from coleman_core.history.repository import History

DEFAULT_WINDOW = 100
# A test is deleted after this many builds without it. A build under half the size of its last one is partial.
_DELETION_BUILD_COUNT = 3
# A test is slower if the median of its last passes exceeds that of the window's first half by both margins.
_RECENT_PASS_COUNT, _MIN_PASS_COUNT = 5, 6
_MIN_SLOWDOWN_RATIO, _MIN_SLOWDOWN_SECONDS = 1.5, 0.1


def scan_window(history: History, window: int | None) -> tuple[pl.DataFrame, pl.LazyFrame]:
    """Return the jobs of the last `window` builds, and their observations with `row`, an index from 0.

    None selects every build. The observations also have their job's group, variant and commit, and `seconds`.
    """
    jobs = history.scan_job_records().drop("changes").collect()
    if window is not None:
        jobs = jobs.filter(select_last_builds(jobs, window))
    row_count = int(jobs["observed"].sum())
    offset = history.manifest.counts.observed - row_count
    rows = history.scan_observations(offset, row_count).select(
        "job",
        "test",
        "occurrence",
        "outcome",
        "flaky",
        "excluded",
        row=pl.col("execution_id") - offset - 1,
        seconds=pl.col("duration").cast(pl.Float64),
    )
    return jobs, rows.join(jobs.lazy().select("job", "group", "variant", "commit"), on="job", maintain_order="left")


def find_deleted_tests(jobs: pl.DataFrame, rows: pl.LazyFrame) -> pl.Series:
    """Return the tests that every variant that had them has stopped reporting. A skipped test is reported."""
    builds = jobs.group_by("variant", "group").agg(pl.col("observed").sum()).sort("group", descending=True)
    largest_later_sizes: dict[str | None, list[int]] = {}
    is_superseded = []
    for variant, _, size in builds.iter_rows():
        sizes = largest_later_sizes.setdefault(variant, [0] * _DELETION_BUILD_COUNT)
        is_superseded.append(2 * sizes[0] >= size)
        heapq.heappushpop(sizes, size)
    builds = builds.with_columns(is_superseded=pl.Series(is_superseded, dtype=pl.Boolean))
    last_builds = rows.group_by("test", "variant").agg(pl.col("group").max())
    tests = last_builds.join(builds.lazy(), on=["variant", "group"], nulls_equal=True).group_by("test")
    return tests.agg(pl.col("is_superseded").all()).filter("is_superseded").collect()["test"]


def find_slower_tests(rows: pl.LazyFrame) -> pl.DataFrame:
    """Return the columns test, earlier_seconds, recent_seconds and ratio, with the largest increase first."""
    seconds, earlier, recent = pl.col("seconds"), pl.col("earlier_seconds"), pl.col("recent_seconds")
    return (
        rows.filter((pl.col("outcome") == "passed") & ~pl.col("flaky") & seconds.is_not_null())
        .group_by("test", "occurrence", "variant")
        .agg(
            pl.len(),
            earlier_seconds=seconds.head(pl.len() // 2).median(),
            recent_seconds=seconds.tail(_RECENT_PASS_COUNT).median(),
        )
        .filter(
            pl.col("len") >= _MIN_PASS_COUNT,
            recent >= _MIN_SLOWDOWN_RATIO * earlier,
            recent - earlier >= _MIN_SLOWDOWN_SECONDS,
        )
        .sort(recent - earlier, "test", descending=[True, False])
        .unique("test", keep="first", maintain_order=True)
        .select("test", earlier, recent, ratio=pl.when(earlier > 0).then(recent / earlier))
        .collect()
    )
