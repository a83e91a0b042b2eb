"""Reads CSV or Parquet tables as encoded columns of text."""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from coleman_core.errors import ColemanError
from coleman_core.tables.column_names import normalize_column_name
from coleman_core.tables.csv_reader import CsvFile
from coleman_core.tables.encoded_column import EncodedColumn
from coleman_core.tables.limits import check_row_count
from coleman_core.tables.parquet import PARQUET_MAGIC, scan_parquet_files, translate_polars_errors


@dataclass(frozen=True)
class ParquetFile:
    path: Path
    origin: str
    names: list[str]
    dtypes: list[pl.DataType]

    @classmethod
    def open(cls, path: Path, origin: str) -> Self:
        with _translate_read_errors(origin):
            check_row_count(scan_parquet_files([path]).select(pl.len()).collect().item(), origin)
            schema = scan_parquet_files([path]).collect_schema()
            return cls(path, origin, schema.names(), schema.dtypes())

    def reject_nested_columns(self, names: Sequence[str]) -> None:
        for name in names:
            if (dtype := self.dtypes[_find_column_index(self, name)]).is_nested():
                raise ColemanError(
                    f"{self.origin}, column {name} has the type {dtype!s:.80}, and must hold one value in each row. "
                    "Explode or unnest it."
                )

    def read_columns(self, column_indices: Sequence[int]) -> pa.Table:
        with _translate_read_errors(self.origin):
            frame = (
                scan_parquet_files([self.path])
                .select(pl.nth(index).alias(str(index)) for index in column_indices)
                .collect()
            )
            return pa.table({column.name: self._encode_column(column) for column in frame})

    def locate_row(self, row: int) -> str:
        return f"{self.origin}, row {row + 1}"

    def _encode_column(self, column: pl.Series) -> pa.DictionaryArray:
        if column.dtype == pl.Duration:
            column = column.dt.total_seconds(fractional=True).cast(pl.String) + " s"
        elif column.dtype == pl.Time:
            column = column.dt.to_string("%T%.f")
        elif column.dtype.is_float() and ((column == column.round()) & (column.abs() < 2**53)).all():
            # pandas stores integers as floats if one is missing. Unlike a text's, their `.0` was never written.
            column = column.cast(pl.Int64)
        texts = _encode_as_json(column) if column.dtype.is_nested() else column.cast(pl.String)
        encoded_column = EncodedColumn.encode_texts(column.name, texts, self.locate_row)
        return pa.DictionaryArray.from_arrays(
            encoded_column.codes.view(np.int32), encoded_column.values.to_arrow().cast(pa.binary())
        )


def _translate_read_errors(origin: str) -> AbstractContextManager[None]:
    return translate_polars_errors(
        lambda reason: ColemanError(f"{origin} cannot be read as Parquet: {reason}. Export it again.")
    )


def _encode_as_json(column: pl.Series) -> pl.Series:
    return column.to_frame().to_struct().struct.json_encode()


@dataclass(frozen=True)
class TableReader:
    """The concatenation of one or more files with the same columns."""

    files: Sequence[CsvFile | ParquetFile]

    @classmethod
    def open(
        cls, paths: Sequence[tuple[Path, str]], expected_names: Collection[str], encoding: str | None = None
    ) -> Self:
        """`paths` pairs each path with its label for messages. `expected_names` identify the header line."""
        normalized_names = set(map(normalize_column_name, expected_names))

        def open_file(path: Path, origin: str) -> CsvFile | ParquetFile:
            with path.open("rb") as file:
                if file.read(4) == PARQUET_MAGIC:
                    return ParquetFile.open(path, origin)
            return CsvFile.open(path, origin, encoding, normalized_names)

        return cls([open_file(path, origin) for path, origin in paths])

    @property
    def origin(self) -> str:
        return self.files[0].origin

    @property
    def has_semicolons(self) -> bool:
        return any(isinstance(file, CsvFile) and file.separator == ";" for file in self.files)

    def has_column(self, name: str) -> bool:
        return normalize_column_name(name) in map(normalize_column_name, self.files[0].names)

    def read_columns(self, names: Sequence[str]) -> dict[str, EncodedColumn]:
        """Read the columns, without repeated header lines and without rows that are empty in all of them."""
        return self.read_data_rows(names)[0]

    def read_data_rows(self, names: Sequence[str]) -> tuple[dict[str, EncodedColumn], NDArray[np.int64] | None]:
        """Return the columns of `read_columns`, and the raw indices of their rows, or None if no row was dropped."""
        for file in self.files:
            if isinstance(file, ParquetFile):
                file.reject_nested_columns(names)
        columns = self.read_raw_columns(names)
        keep_mask = None
        blank_masks = [column.values == "" for column in columns.values()]
        header_masks = [column.values.str.strip_chars('\ufeff"') == column.name for column in columns.values()]
        for value_masks in (blank_masks, header_masks):
            if all(mask.any() for mask in value_masks):
                row_masks = [
                    column.get_row_mask(mask) for column, mask in zip(columns.values(), value_masks, strict=True)
                ]
                keep_mask = ~np.logical_and.reduce(row_masks) & (True if keep_mask is None else keep_mask)
        if keep_mask is None:
            return columns, None
        row_indices = np.flatnonzero(keep_mask)
        return {name: column.select_rows(row_indices) for name, column in columns.items()}, row_indices

    def read_raw_columns(self, names: Sequence[str]) -> dict[str, EncodedColumn]:
        names = list(dict.fromkeys(names))
        indices_by_file = [[_find_column_index(file, name) for name in names] for file in self.files]
        tables = [
            file.read_columns(sorted(set(column_indices)))
            for file, column_indices in zip(self.files, indices_by_file, strict=True)
        ]
        first_rows = [0, *accumulate(table.num_rows for table in tables)]
        check_row_count(first_rows[-1], self.origin)

        def locate_row(row: int) -> str:
            index = bisect_right(first_rows, row) - 1
            return self.files[index].locate_row(row - first_rows[index])

        columns = {}
        for index, name in enumerate(names):
            arrays = [
                table[str(column_indices[index])] for table, column_indices in zip(tables, indices_by_file, strict=True)
            ]
            dictionary_array = pa.chunked_array(
                [chunk for array in arrays for chunk in array.chunks], arrays[0].type
            ).combine_chunks()
            codes = dictionary_array.indices.to_numpy().view(np.uint32)
            header = self.files[0].names[indices_by_file[0][index]].strip()
            columns[name] = _decode_utf8(
                EncodedColumn(header, pl.Series(dictionary_array.dictionary), codes, locate_row)
            )
        return columns


def _find_column_index(file: CsvFile | ParquetFile, name: str) -> int:
    indices = [index for index, header_name in enumerate(file.names) if header_name == name] or [
        index
        for index, header_name in enumerate(file.names)
        if normalize_column_name(header_name) == normalize_column_name(name)
    ]
    if len(indices) > 1:
        raise ColemanError(f"{file.origin} has {len(indices)} columns called {name}. Rename all but one.")
    if not indices:
        raise create_missing_column_error(file, name, "Check the header and the column options.")
    return indices[0]


def create_missing_column_error(file: CsvFile | ParquetFile, name: str, advice: str) -> ColemanError:
    available_names = ", ".join(file.names).encode(errors="replace").decode()
    return ColemanError(f"{file.origin} has no column {name} (it has: {available_names:.200}). {advice}")


def _decode_utf8(raw_column: EncodedColumn) -> EncodedColumn:
    try:
        return EncodedColumn(
            raw_column.name,
            raw_column.values.cast(pl.String).str.strip_chars(),
            raw_column.codes,
            raw_column.locate_row,
        )
    except pl.exceptions.PolarsError as error:
        decoded_values = pl.Series([value.decode(errors="replace") for value in raw_column.values])
        row = int(raw_column.get_row_mask(decoded_values.cast(pl.Binary) != raw_column.values).argmax())
        problem = "is not UTF-8. Pass the file's encoding, as in --encoding cp1252, or save it as UTF-8."
        raise EncodedColumn(raw_column.name, decoded_values, raw_column.codes, raw_column.locate_row).create_error(
            row, problem
        ) from error
