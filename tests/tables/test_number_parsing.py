from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coleman_core.errors import ColemanError
from coleman_core.tables.encoded_column import EncodedColumn
from coleman_core.tables.number_parsing import parse_durations
from tests.history.support import COLEMAN_HEADER, get_content_error, import_content, read_column


def parse_duration_texts(texts, unit=None, decimal=None):
    column = EncodedColumn.encode_texts("took", pl.Series(texts), lambda row: f"line {row}")
    return parse_durations(column, unit, decimal)[column.codes]


@pytest.mark.parametrize(
    ("texts", "seconds"),
    [
        (["1.234", "950"], [1.234, 950]),
        (["1,234", "0.5"], [1234, 0.5]),
        (["1,234", "0,5", "1.234"], [1.234, 0.5, 1234]),
        (["0,5", "0.25", "1,234,567"], [0.5, 0.25, 1234567]),
        (["1'234.5", "1\u202f234\u202f567,5", "+2", "-0.0"], [1234.5, 1234567.5, 2, 0]),
        (["1.5s", "20 ms", "1e-3", ".5"], [1.5, 0.02, 0.001, 0.5]),
        (["", "N/A", "NaN", "-1", "\u22122"], [None] * 5),
    ],
)
def test_parse_durations_accepts_locale_variants(texts, seconds):
    assert parse_duration_texts(texts)["seconds"].to_list() == seconds


@pytest.mark.parametrize(
    "texts", [["2", "1,234"], ["0,5", "1.234", "0.5"], ["1", "1.2.3"], ["1", "inf"], ["1", "1e999"], ["1", "0:01"]]
)
def test_parse_durations_rejects_ambiguous_or_invalid_values(texts):
    with pytest.raises(ColemanError, match=f"line 1, column took: '{texts[1]}'"):
        parse_duration_texts(texts)


def test_semicolon_file_may_group_digits_with_dots(workspace):
    content = COLEMAN_HEADER + "1;a;950;0\n1;b;1.050;0"
    assert "line 3, column Duration: '1.050' has an ambiguous decimal" in get_content_error(workspace, content)
    assert read_column(import_content(workspace, content, decimal="comma"), "Duration") == [950, 1050]


@given(
    st.lists(st.decimals(0, 10**9, places=4), min_size=1, max_size=8), st.sampled_from(["f", ",f", "e"]), st.booleans()
)
def test_parse_durations_converts_milliseconds_exactly(values, format_spec, uses_decimal_comma):
    texts = [
        format(value, format_spec).translate(str.maketrans(".,", ",.") if uses_decimal_comma else {})
        for value in values
    ]
    parsed = parse_duration_texts(texts, "ms", "comma" if uses_decimal_comma else "point")
    assert list(map(Decimal, parsed["duration"])) == [value / 1000 for value in values]
    assert parsed["seconds"].to_list() == [float(value / 1000) for value in values]
