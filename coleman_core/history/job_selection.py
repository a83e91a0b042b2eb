"""Selects a history's jobs by label, by count or by age. The variants of a build count as one build."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

import polars as pl

from coleman_core.errors import ColemanError
from coleman_core.history.build_metadata import BUILD_LABEL

_SECONDS_BY_UNIT = {"h": 3600, "d": 86400, "w": 7 * 86400}


def select_labeled_jobs(jobs: pl.DataFrame, labels: Sequence[str]) -> pl.Series:
    """A label is a job's, or that of a build with all its variants."""
    if unknown_labels := sorted(set(labels) - {*jobs["job"], *jobs.select(BUILD_LABEL).to_series()}):
        latest_labels = ", ".join(jobs["job"].tail(5)) or "none"
        raise ColemanError(f"There is no build {unknown_labels[0]!r}. The latest are: {latest_labels}.")
    return jobs.select(pl.col("job").is_in(labels) | BUILD_LABEL.is_in(labels)).to_series()


def select_last_builds(jobs: pl.DataFrame, build_count: int) -> pl.Series:
    if build_count < 1:
        raise ColemanError(f"The number of builds must be 1 or more, not {build_count}.")
    build_index = BUILD_LABEL.rle_id().cast(pl.Int64)
    return jobs.select(build_index > build_index.max() - min(build_count, jobs.height)).to_series()


def select_recent_jobs(jobs: pl.DataFrame, keep: str) -> pl.Series:
    """`keep` is a number of builds, or an age such as `90d`. The last build is always selected."""
    if not (match := re.fullmatch(r"([0-9]{1,9}) ?([hdw]?)", keep.strip().lower())):
        raise ColemanError(
            f"--keep {keep} is neither a number of builds nor an age. Pass one such as 500, 90d, 12w or 48h."
        )
    if not match[2]:
        return select_last_builds(jobs, int(match[1]))
    if not jobs["started"].count():
        raise ColemanError(
            "No build of this history has a start time: its tables have no time column, or an earlier release added "
            "its reports. Pass a number of builds to --keep."
        )
    cutoff_seconds = datetime.now(UTC).timestamp() - int(match[1]) * _SECONDS_BY_UNIT[match[2]]
    is_recent = pl.col("started").dt.epoch("s").max().over(BUILD_LABEL) >= cutoff_seconds
    # A job without a start time is old only if an old one follows it, and no job after a recent one is old.
    is_old = (~is_recent).fill_null(False) & (is_recent.fill_null(False).cum_sum() == 0)
    return jobs.select(is_old.cum_sum(reverse=True) == 0).to_series() | select_last_builds(jobs, 1)
