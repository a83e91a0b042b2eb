"""Classifies failures as first or repeated, and groups failing builds into episodes.

An episode starts at a job group in which some test newly fails, and lasts until the next one starts. The report and
its stored tables call it a "breakage".
"""

import polars as pl


def classify_failures(native: pl.LazyFrame) -> pl.DataFrame:
    """Return a row per build and failed test: `BuildId`, `Group`, `Name`, and `is_first` unless its last run failed.

    The jobs of a group run concurrently, so the last run is taken from earlier groups only.
    """
    failures = native.filter(pl.col("Verdict") == 1).select("BuildId", "Group", "Name").unique()
    is_first = (pl.col("Verdict").shift() == 0) | (pl.col("Name").shift() != pl.col("Name"))
    runs = (
        native.join(failures.select("Name").unique(), on="Name", how="semi")
        .group_by("Name", "Group")
        .agg(pl.col("Verdict").max(), pl.col("BuildId").min())
        .sort("Name", "BuildId")
        .select("Name", "Group", is_first=is_first.fill_null(True))
    )
    return failures.join(runs, on=["Name", "Group"]).collect()


def assign_episodes(failures: pl.DataFrame) -> pl.DataFrame:
    """Return a row per failing build, in order: `build`, `is_first` if no failure is a repeat, and `episode_id`."""
    builds = (
        failures.group_by("BuildId", "Group")
        .agg(pl.col("is_first").all(), has_first_failure=pl.col("is_first").any())
        .sort("BuildId")
    )
    starts_episode = pl.col("has_first_failure").any().over("Group") & pl.col("Group").is_first_distinct()
    return builds.select(build="BuildId", is_first="is_first", episode_id=starts_episode.cum_sum().cast(pl.Int64))
