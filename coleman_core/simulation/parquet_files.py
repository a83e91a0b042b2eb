"""The Parquet options of result rows, and the rule for rows or a checkpoint that cannot be read."""

from pathlib import Path

import polars as pl

from coleman_core.store.findings import Rule
from coleman_core.tables.parquet import write_parquet

UNREADABLE_TABLE = Rule("replay.unreadable", "A results file or a checkpoint is not Parquet with the expected columns.")


def write_table(path: Path, frame: pl.DataFrame) -> None:
    write_parquet(path, frame, compression="lz4", statistics=False)
