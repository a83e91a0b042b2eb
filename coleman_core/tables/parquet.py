"""The store's Parquet files: their column descriptions, and how they are written and read back."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from coleman_core.errors import ColemanError
from coleman_core.store.findings import Rule

PARQUET_MAGIC = b"PAR1"
_SLICE_ROWS = 2**21


class ColumnSpec(NamedTuple):
    dtype: pl.DataType | type[pl.DataType]
    description: str


def build_schema(columns: Mapping[str, ColumnSpec]) -> pl.Schema:
    return pl.Schema({name: column.dtype for name, column in columns.items()})


def write_parquet(path: Path, frame: pl.DataFrame, **options: Any) -> None:
    """Write through memory, so that a full disk is an OSError. Polars would report it as a malformed file."""
    frame.write_parquet(buffer := BytesIO(), **options)
    path.write_bytes(buffer.getbuffer())


def read_parquet(path: Path, rule: Rule, schema: pl.Schema | None = None) -> pl.DataFrame:
    """Read a stored file, which violates `rule` unless it is Parquet with the columns of `schema`."""
    with convert_polars_errors(rule, path):
        frame = pl.read_parquet(path.read_bytes())  # Given a path, Polars takes twice as long over a small file.
    rule.require(schema is None or frame.schema == schema, path, "the file does not have the expected columns")
    return frame


def scan_parquet_files(paths: list[Path], **options: Any) -> pl.LazyFrame:
    """Scan `paths` literally. By default Polars would interpret `[` and `=` in a directory's name."""
    return pl.scan_parquet(paths, glob=False, hive_partitioning=False, **options)


def have_equal_rows(first: pl.LazyFrame, second: pl.LazyFrame) -> bool:
    """Compare slice by slice, so that neither is held in memory."""
    offset, row_count = 0, _SLICE_ROWS
    is_equal = first.collect_schema() == second.collect_schema()
    while is_equal and row_count == _SLICE_ROWS:
        first_rows, second_rows = pl.collect_all([frame.slice(offset, _SLICE_ROWS) for frame in (first, second)])
        is_equal, offset, row_count = first_rows.equals(second_rows), offset + _SLICE_ROWS, first_rows.height
    return is_equal


def convert_polars_errors(rule: Rule, path: Path) -> AbstractContextManager[None]:
    """A file with a correct digest can still be invalid. Report what Polars raises for it as a violation of `rule`."""
    return translate_polars_errors(
        lambda reason: rule.create_violation(path, f"the file is not valid Parquet of this kind ({reason})")
    )


@contextmanager
def translate_polars_errors(create_error: Callable[[str], ColemanError]) -> Iterator[None]:
    """Replace an error of Polars with the one that `create_error` builds from its first line."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise create_error(str(error).partition("\n")[0][:200]) from error
