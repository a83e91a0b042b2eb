"""The slowest shard's time over the mean, beside pytest-split's two algorithms. It needs a network.

Each tool divides the tests of a history's last build by their previous durations, and is scored on the last ones.
"""

from statistics import fmean
from typing import NamedTuple

import polars as pl

from benchmarks.adaptive import print_table
from benchmarks.ordering_peers import install_peers
from benchmarks.timing import SHARED_DIRECTORY, create_scratch_workspace
from coleman_core.ordering.sharding import Shard, select_shard

HISTORIES = {name: f"changes/{name}/runs.parquet" for name in ("jade4j", "okhttp", "ratis")}
HISTORIES["druid"] = "coleman/druid.parquet"
SHARD_COUNTS = (4, 16)


class Item(NamedTuple):
    nodeid: str


def compute_imbalances(rows: pl.DataFrame, shard_count: int) -> list[float]:
    from pytest_split.algorithms import Algorithms

    rows, sizes = rows.cast({"Name": pl.String}), rows.group_by("BuildId").len()
    last_build = sizes.filter(pl.col("len") >= 0.8 * pl.col("len").max())["BuildId"].max()
    previous, actual = (
        dict(rows.filter(condition).group_by("Name", maintain_order=True).agg(pl.col("Duration").last()).rows())
        for condition in (pl.col("BuildId") < last_build, pl.col("BuildId") == last_build)
    )
    known = {name: previous[name] for name in actual if name in previous}
    shards = [Shard(number, shard_count) for number in range(1, shard_count + 1)]
    items = list(map(Item, actual))
    divisions = [[select_shard(actual, durations, shard) for shard in shards] for durations in (known, {})]
    divisions += [
        [[item.nodeid for item in group.selected] for group in Algorithms[name].value(shard_count, items, known)]
        for name in ("duration_based_chunks", "least_duration")
    ]
    loads = [[sum(map(actual.get, names)) for names in division] for division in divisions]
    return [max(each) / fmean(each) for each in loads]


def main() -> None:
    with create_scratch_workspace() as directory:
        install_peers(directory)
        print_table(
            ["Slowest shard over the mean", "With a key", "Without", "pytest-split", "Its `least_duration`"],
            (
                [
                    f"{name}, {count} shards",
                    *map("{:.2f}".format, compute_imbalances(pl.read_parquet(SHARED_DIRECTORY / "data" / path), count)),
                ]
                for name, path in HISTORIES.items()
                for count in SHARD_COUNTS
            ),
        )


if __name__ == "__main__":
    main()
