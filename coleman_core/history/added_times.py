"""When a job of reports without a start time was added. It is in the manifest alone, and so in no identity or table."""

import time
from collections.abc import Mapping

import polars as pl

from coleman_core.history.append import HistoryDelta
from coleman_core.history.repository import History, read_version


def compute_added_times(delta: HistoryDelta) -> dict[str, int]:
    """A table's jobs get no time, because one table can span years."""
    is_new = pl.col("version") == delta.version
    labels = delta.jobs.filter(is_new, pl.col("reports").is_not_null(), pl.col("started").is_null())["job"]
    return dict.fromkeys(labels, int(time.time()))


def read_added_times(history: History) -> dict[str, int]:
    manifests = (read_version(history.root, version).manifest for version in history.versions)
    return {label: seconds for manifest in manifests for label, seconds in manifest.added_times.items()}


def fill_start_times(jobs: pl.DataFrame, added_times: Mapping[str, int]) -> pl.DataFrame:
    """A job started no later than it was added, and no later than the next job that has a start time."""
    seconds = pl.Series([added_times.get(label) for label in jobs["job"]], dtype=pl.Int64)
    started, added = pl.col("started"), pl.lit(pl.from_epoch(seconds).cast(jobs["started"].dtype))
    latest_start = pl.when(added.is_not_null()).then(pl.min_horizontal(added, started.backward_fill()))
    return jobs.with_columns(started.fill_null(latest_start))
