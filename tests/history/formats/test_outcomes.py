import polars as pl
import pytest

from coleman_core.errors import ColemanError
from coleman_core.history.formats.outcomes import parse_outcomes
from coleman_core.tables.encoded_column import EncodedColumn


def parse_to_text(name, values, custom_outcomes=None):
    return " ".join(
        parse_outcomes(EncodedColumn.encode_texts(name, pl.Series(values.split(",")), str), custom_outcomes or {})
    )


@pytest.mark.parametrize(
    ("name", "values", "custom_outcomes", "expected"),
    [
        (
            "status",
            "PASSED,failure,Error,skipped,Not Run,,N/A",
            None,
            "passed failed failed not_run not_run unknown unknown",
        ),
        ("status", "0,1,1.0", None, "passed failed failed"),
        ("is_passed", "0,1,TRUE", None, "failed passed passed"),
        *((name, "0,1", None, "failed passed") for name in ("isOk", "ISOK", "wasOK", "is_green", "testPassed")),
        *((name, "0,1", None, "passed failed") for name in ("hasErrors", "no_of_failures", "isBroken", "testStatus")),
        ("exit_code", "0,137,false", None, "passed failed passed"),
        ("status", "1,0,Kaputt", {"1": "passed", "0": "failed", "kaputt": "failed"}, "passed failed failed"),
    ],
)
def test_parse_outcomes_accepts_words_and_numbers(name, values, custom_outcomes, expected):
    assert parse_to_text(name, values, custom_outcomes) == expected


@pytest.mark.parametrize(
    ("name", "values", "custom_outcomes"),
    [
        ("status", "0,2", None),
        ("result", "ok,true", None),
        *((name, "ok,1", None) for name in ("notOk", "no_errors", "unsuccessful", "errorFree", "healthy", "bestanden")),
        ("pass_fail", "ok,1", None),
        ("status", "1,0", {"1": "passed"}),
    ],
)
def test_parse_outcomes_rejects_ambiguous_values(name, values, custom_outcomes):
    with pytest.raises(ColemanError, match=f"1, column {name}: '{values.split(',')[1]}'"):
        parse_to_text(name, values, custom_outcomes)
