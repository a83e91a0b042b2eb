"""Detects a CSV file's header, separator and encoding, and parses it. An irregular file is rewritten for Arrow."""

import codecs
import csv
import io
import mmap
import re
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self, TextIO

import pyarrow as pa
import pyarrow.csv

from coleman_core.errors import ColemanError
from coleman_core.tables.column_names import normalize_column_name, remove_name_punctuation
from coleman_core.tables.limits import MAX_LINE_BYTES

_SEPARATORS = ",;\t|"
_HEAD_LINES = 100
_BLOCK_BYTES = 8 * 2**20


@dataclass(frozen=True)
class CsvFile:
    path: Path
    origin: str
    encoding: str
    separator: str
    header_line: int
    names: list[str]

    @classmethod
    def open(cls, path: Path, origin: str, encoding: str | None, expected_names: Set[str]) -> Self:
        """The header is the first line, under any separator, with the most of the normalized `expected_names`."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        with path.open("rb") as file:
            if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                encoding = "utf-16"
        encoding = encoding or "utf-8"
        with _open_text(path, origin, encoding) as file:
            head_lines = [line.lstrip("\ufeff") for line in islice(file, _HEAD_LINES)]
        if not any(line.strip() for line in head_lines):
            raise ColemanError(f"{origin} is empty. Pass a table with a header line.")
        if "\0" in head_lines[0]:
            raise ColemanError(f"{origin} is not a CSV, Parquet, ZIP or XML file. If it is text, pass --encoding.")
        return cls(path, origin, encoding, *_find_header(head_lines, expected_names))

    def read_columns(self, column_indices: Sequence[int]) -> pa.Table:
        """Return the columns at `column_indices` as dictionary arrays of bytes."""
        if codecs.lookup(self.encoding).name == "utf-8":
            with suppress(pa.ArrowInvalid):
                table = self._parse_with_arrow(
                    pa.OSFile(str(self.path)), column_indices, skip_rows=self.header_line, is_rewritten=False
                )
                if self._is_parsed_correctly(table.num_rows):
                    return table
        rewritten = io.TextIOWrapper(io.BytesIO(), "utf-8", "surrogateescape", newline="")
        writer = csv.writer(rewritten, delimiter=self.separator)
        writer.writerow(range(len(self.names)))
        writer.writerows(cells for _, cells in self._iter_records())
        # Arrow's threads may outlive the call, so they must not reference memory that Python owns.
        arrow_buffer = pa.BufferOutputStream()
        arrow_buffer.write(rewritten.detach().getbuffer())
        try:
            return self._parse_with_arrow(arrow_buffer.getvalue(), column_indices, skip_rows=1, is_rewritten=True)
        except pa.ArrowInvalid as error:
            raise ColemanError(f"{self.origin} has a row of many megabytes. Look for a stray quote.") from error

    def locate_row(self, row: int) -> str:
        return f"{self.origin}, line {next(islice(self._iter_records(), row, None))[0]}"

    def _parse_with_arrow(
        self, source: object, column_indices: Sequence[int], *, skip_rows: int, is_rewritten: bool
    ) -> pa.Table:
        names = [str(index) for index in range(len(self.names))]
        return pyarrow.csv.read_csv(
            source,
            pyarrow.csv.ReadOptions(skip_rows=skip_rows, column_names=names, block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=is_rewritten),
            pyarrow.csv.ConvertOptions(
                include_columns=[names[index] for index in column_indices],
                column_types=dict.fromkeys(names, pa.dictionary(pa.int32(), pa.binary())),
            ),
        )

    def _is_parsed_correctly(self, row_count: int) -> bool:
        """Arrow merges the lines after an unclosed quote into one cell, and keeps a quote that follows a space."""
        with self.path.open("rb") as file:
            has_quotes = any(b'"' in block for block in iter(lambda: file.read(2**20), b""))
            if not has_quotes:
                return True
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                if re.search(re.escape(self.separator).encode() + b' +"', data):
                    return False
            file.seek(0)
            return sum(1 for _ in file) == self.header_line + row_count

    def _iter_records(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the first line number and the cells of each record, padded or truncated to the header's width."""
        width = len(self.names)
        named_width = max(index for index, name in enumerate(self.names, 1) if name)
        with _open_text(self.path, self.origin, self.encoding) as file:
            lines = islice(file, self.header_line, None)
            reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
            line_number = self.header_line + 1
            try:
                for cells in reader:
                    if len(cells) == width:
                        yield line_number, cells
                    elif cells:
                        text = "".join(cells).strip(" \t\x1a")
                        if not text or (len(cells) == 1 and text.startswith("#")):
                            cells = []
                        elif len(cells) < named_width or "".join(cells[width:]).strip():
                            raise csv.Error(f"it has {len(cells)} cells, and the header has {named_width}")
                        yield line_number, (cells + [""] * width)[:width]
                    line_number = self.header_line + reader.line_num + 1
            except csv.Error as error:
                raise ColemanError(
                    f"{self.origin}, line {line_number}: {error}. Look for a truncated line or an unmatched quote."
                ) from error


def _find_header(lines: Sequence[str], expected_names: Set[str]) -> tuple[str, int, list[str]]:
    """Return the separator, the line number and the names. If no line has an expected name, the widest one wins."""
    fragments = [remove_name_punctuation(name.replace('"', "")) for name in expected_names]

    def count_fragments(text: str) -> int:
        """No line of `text` has more of `expected_names` than this, under any separator."""
        return sum(map(remove_name_punctuation(text.replace('"', "")).__contains__, fragments))

    max_match_count = count_fragments("".join(lines))
    best_score, header = (0, -1), (_SEPARATORS[0], 1, list[str]())
    for line_number, line in enumerate(lines, 1):
        if best_score[0] and best_score[0] >= count_fragments(line):
            continue
        for separator in _SEPARATORS:
            names = [name.strip() for name in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
            match_count = len(expected_names & set(map(normalize_column_name, names)))
            if (score := (match_count, match_count or len(names))) > best_score:
                best_score, header = score, (separator, line_number, names)
        if best_score[0] == max_match_count > 0:
            break
    return header


@contextmanager
def _open_text(path: Path, origin: str, encoding: str) -> Iterator[TextIO]:
    # Undecodable bytes are rejected later, and only in the columns that are read.
    try:
        with path.open(encoding=encoding, errors="surrogateescape", newline="") as file:
            yield file
    except (UnicodeError, LookupError) as error:
        raise ColemanError(f"{origin} cannot be read as {encoding}: {error}. Check --encoding.") from error
