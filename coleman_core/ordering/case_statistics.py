"""What a history says of each test, under the name that the test has now."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import polars as pl

from coleman_core.history.case_names import group_by_container
from coleman_core.history.repository import History
from coleman_core.history.source_locations import locate_path, locate_test, rename_test
from coleman_core.simulation.renames import Rename

# A build is complete if it has this share of the rows of the largest among it and the builds just before it.
_COMPLETE_SHARE, _COMPARED_BUILD_COUNT = 0.8, 100
# A test was removed if this many complete builds lack it. One build can lack it because of a filter or a shard.
_REMOVAL_BUILD_COUNT = 10
# A test counts as skipped if it did not run in the rows of this many complete builds, which span a matrix's variants.
_SKIP_WINDOW_BUILDS = 8


class NameStatistics(NamedTuple):
    max_occurrences: int
    failure_count: int
    last_build: int
    last_failed_build: int  # 0 if it never failed
    last_seconds: float

    def merge(self, other: NameStatistics) -> NameStatistics:
        newer = max(self, other, key=lambda statistics: statistics.last_build)
        return newer._replace(
            max_occurrences=max(self.max_occurrences, other.max_occurrences),
            failure_count=self.failure_count + other.failure_count,
            last_failed_build=max(self.last_failed_build, other.last_failed_build),
        )


@dataclass(frozen=True)
class CaseStatistics:
    history: History
    renames: Sequence[Rename]

    @cached_property
    def by_name(self) -> dict[str, NameStatistics]:
        build, verdict = pl.col("BuildId"), pl.col("Verdict")
        aggregates = [pl.col("Occurrence").max(), verdict.sum(), build.max(), (verdict * build).max().alias("failed")]
        rows = self.history.scan_native().group_by("Name").agg(*aggregates, pl.col("Duration").last())
        statistics = {name: NameStatistics(*values) for name, *values in rows.collect(engine="streaming").iter_rows()}
        _apply_renames(statistics, self.renames)
        return statistics

    @cached_property
    def names_by_container(self) -> dict[str, list[str]]:
        return group_by_container(self.by_name)

    @cached_property
    def skipped_names(self) -> dict[str, int]:
        """The tests that the latest builds listed and never ran, with the number of jobs since each was listed."""
        if not self.history.manifest.counts.outcomes.not_run:
            return {}
        row_count = _SKIP_WINDOW_BUILDS * int(self._jobs["observed"].tail(_COMPARED_BUILD_COUNT).sort().item(-1))
        rows = self.history.scan_observations(max(self.history.manifest.counts.observed - row_count, 0), row_count)
        job_index = pl.col("job").rle_id()
        tests = rows.select("test", "outcome", age=job_index.max() - job_index).group_by("test")
        skipped = tests.agg(pl.col("age").min(), (pl.col("outcome") == "not_run").all()).filter("outcome")
        return dict(skipped.select("test", "age").collect().rows())

    @cached_property
    def skipped_names_by_container(self) -> dict[str, list[str]]:
        return group_by_container(self.skipped_names)

    def filter_current_names(self, names: Iterable[str]) -> list[str]:
        """Drop the tests that were removed while the others in `names` went on running."""
        counts = {name: bisect_right(self._complete_builds, self.by_name[name].last_build) for name in names}
        # A build in which only the container's own error was recorded says nothing of its tests.
        latest_count = max((count for name, count in counts.items() if "::" in name), default=max(counts.values()))
        return [name for name, count in counts.items() if latest_count - count < _REMOVAL_BUILD_COUNT]

    @cached_property
    def _jobs(self) -> pl.DataFrame:
        return self.history.scan("jobs").select("build", "observed").collect()

    @cached_property
    def _complete_builds(self) -> list[int]:
        size = pl.col("observed")
        is_complete = size >= _COMPLETE_SHARE * size.rolling_max(_COMPARED_BUILD_COUNT, min_samples=1)
        return self._jobs.drop_nulls("build").filter(is_complete)["build"].to_list()


def _apply_renames(statistics: dict[str, NameStatistics], renames: Sequence[Rename]) -> None:
    names_by_stem = defaultdict[str, set[str]](set)
    for name in statistics if renames else ():
        names_by_stem[locate_test(name).stem].add(name)
    for build, old_path, new_path in renames:
        names = names_by_stem[locate_path(old_path).stem]
        for name in list(names):
            new_name = rename_test(name, old_path, new_path)
            # A name that ran after the rename is still in use, as on another branch.
            if new_name and new_name != name and statistics[name].last_build < build:
                names.remove(name)
                names_by_stem[locate_test(new_name).stem].add(new_name)
                moved = statistics.pop(name)
                statistics[new_name] = moved.merge(statistics[new_name]) if new_name in statistics else moved
