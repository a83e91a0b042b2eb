"""A dictionary-encoded column of text: distinct values and one code per row, so that each value is parsed once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from coleman_core.errors import ColemanError

# The texts that exporters write for a missing value.
MISSING_VALUES = ["", "na", "n/a", "#n/a", "nan", "null", "none", "nil", "undefined", "-", "–", "—", "\\n"]  # noqa: RUF001


@dataclass(frozen=True)
class EncodedColumn:
    name: str
    values: pl.Series
    codes: NDArray[np.uint32]
    # Formats a row's location in the source, such as "runs.csv, line 7".
    locate_row: Callable[[int], str]

    @classmethod
    def encode_texts(cls, name: str, texts: pl.Series, locate_row: Callable[[int], str]) -> Self:
        category_codes = texts.fill_null("").cast(pl.Categorical(pl.Categories.random())).to_physical()
        first_rows = category_codes.arg_unique()
        code_by_category = np.zeros(len(first_rows), np.uint32)
        code_by_category[category_codes.gather(first_rows).to_numpy()] = np.arange(len(first_rows))
        return cls(
            name,
            texts.gather(first_rows).fill_null("").str.strip_chars(),
            code_by_category[category_codes.to_numpy()],
            locate_row,
        )

    @property
    def missing_mask(self) -> pl.Series:
        return self.values.str.to_lowercase().is_in(MISSING_VALUES)

    def expand_to_rows(self, parsed_values: pl.Series) -> pl.Series:
        """Map one result per distinct value to one result per row."""
        return parsed_values.gather(pl.Series(self.codes))

    def encode_parsed_values(self, parsed_values: pl.Series) -> tuple[pl.Series, pl.Series]:
        """Return the distinct `parsed_values`, which may be fewer than `values`, and each row's index into them."""
        encoded = EncodedColumn.encode_texts(self.name, parsed_values, self.locate_row)
        return encoded.values, self.expand_to_rows(pl.Series(encoded.codes))

    def get_row_mask(self, value_mask: pl.Series) -> NDArray[np.bool_]:
        return value_mask.fill_null(False).to_numpy()[self.codes]

    def reject_values(self, invalid_mask: pl.Series, problem: str) -> None:
        """Raise an error that locates the first row whose value is in `invalid_mask`."""
        if invalid_mask.any():
            raise self.create_error(int(self.get_row_mask(invalid_mask).argmax()), problem)

    def create_error(self, row: int, problem: str) -> ColemanError:
        value = self.values[int(self.codes[row])]
        return ColemanError(f"{self.locate_row(row)}, column {self.name}: {value[:80]!r} {problem}")

    def select_rows(self, row_indices: NDArray[np.int64]) -> Self:
        codes = self.codes[row_indices]
        used_mask = np.bincount(codes, minlength=len(self.values)) > 0
        return replace(
            self,
            values=self.values.filter(used_mask),
            codes=(used_mask.cumsum() - 1).astype(np.uint32)[codes],
            locate_row=lambda row: self.locate_row(int(row_indices[row])),
        )
