"""Parses outcomes from words, numbers or counters. An unrecognized value is never treated as passed."""

import re
from collections.abc import Mapping

import polars as pl

from coleman_core.history.models import ExecutionOutcome
from coleman_core.history.schemas import OUTCOME_DTYPE
from coleman_core.tables.column_names import split_column_name
from coleman_core.tables.conventions import Conventions
from coleman_core.tables.encoded_column import MISSING_VALUES, EncodedColumn
from coleman_core.tables.number_parsing import normalize_integer_text

_OUTCOME_WORDS: dict[ExecutionOutcome, str] = {
    "passed": "pass passed passing ok success successful succeeded green flaky",
    "failed": "fail failed failing failure error errored broken crash crashed timeout timedout red notok",
    "not_run": "skip skipped notrun notexecuted ignored disabled pending todo blocked xfail xfailed deselected",
    "unknown": "unknown inconclusive aborted cancelled canceled interrupted",
}
_TRUE_WORDS, _FALSE_WORDS = ("1", "true", "yes", "y"), ("0", "false", "no", "n")
_MIN_MAJORITY_ROWS = 3
# These match a header's words, joined by spaces.
_SUCCESS_HEADER = r"pass|succe|green|\b(is|was|all|test)?ok(ay)?\b"
_FAILURE_HEADER = r"fail|error|verdict|exit|return|\b(rc|broken|crashed)\b"
_NEGATED_HEADER = r"\b(not(?!e)|non|never|without|no(?! of)\b.|no(err|fail)|un(succ|pass|fail)|bypass)|(free|less)\b"
_NEUTRAL_HEADER = r"(test|run|case|execution)? ?(status|result|outcome|state)( ?code)?"


def parse_outcomes(
    column: EncodedColumn, custom_outcomes: Mapping[str, ExecutionOutcome], conventions: Conventions | None = None
) -> pl.Series:
    words = _normalize_words(column.values)
    outcome_by_word: dict[str, ExecutionOutcome] = {
        word: outcome for outcome, text in _OUTCOME_WORDS.items() for word in text.split()
    }
    outcome_by_word |= dict.fromkeys(_normalize_words(pl.Series(MISSING_VALUES)), "unknown")
    custom_outcome_by_word = dict(
        zip(_normalize_words(pl.Series(list(custom_outcomes), dtype=pl.String)), custom_outcomes.values(), strict=True)
    )
    # If the user defines one number, the scheme is custom, and no other number's outcome can be inferred.
    if not any(word.lstrip("-").isdecimal() for word in custom_outcome_by_word):
        outcome_by_word |= _infer_numeric_outcomes(column, words, {} if conventions is None else conventions)
    outcomes = words.replace_strict(outcome_by_word | custom_outcome_by_word, default=None, return_dtype=OUTCOME_DTYPE)
    column.reject_values(
        outcomes.is_null() & words.is_in([*_TRUE_WORDS, *_FALSE_WORDS]),
        "may mean passed or failed under this header. Define both values, as in --passed 1 --failed 0.",
    )
    column.reject_values(outcomes.is_null(), "is not a known outcome. Define it with --passed, --failed or --not-run.")
    return column.expand_to_rows(outcomes)


def _normalize_words(values: pl.Series) -> pl.Series:
    return normalize_integer_text(values).fill_null(
        values.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"[\s_-]|\.$", "")
    )


def _infer_numeric_outcomes(
    column: EncodedColumn, words: pl.Series, conventions: Conventions
) -> dict[str, ExecutionOutcome]:
    """Infer the meaning of true from the header. Return no outcomes if that is inconclusive."""
    header = " ".join(split_column_name(column.name))
    if re.search(_NEGATED_HEADER, header):
        return {}
    names_success, names_failure = re.search(_SUCCESS_HEADER, header), re.search(_FAILURE_HEADER, header)
    if names_success and not names_failure:
        return {**dict.fromkeys(_TRUE_WORDS, "passed"), **dict.fromkeys(_FALSE_WORDS, "failed")}
    if names_failure and not names_success:
        counts = words.filter(words.str.contains(r"^\d+$"))
        return {**dict.fromkeys([*counts, *_TRUE_WORDS], "failed"), **dict.fromkeys(_FALSE_WORDS, "passed")}
    if not re.fullmatch(_NEUTRAL_HEADER, header) or not words.is_in(["0", "1"]).any():
        return {}
    # 1 is a failure, as in COLEMAN, unless most tests would then fail.
    one_count, zero_count = (column.get_row_mask(words == word).sum() for word in "10")
    if one_count <= zero_count:
        conventions["outcome_1"] = "failed"
    return {"0": "passed", "1": "failed"} if "outcome_1" in conventions or one_count < _MIN_MAJORITY_ROWS else {}


def build_outcome_literal(name: ExecutionOutcome) -> pl.Expr:
    return pl.lit(name, OUTCOME_DTYPE)


def derive_outcome_from_counters() -> pl.Expr:
    count, failures, errors, skipped = pl.col("count"), pl.col("failures"), pl.col("errors"), pl.col("skipped")
    return (
        pl.when((failures > 0) | (errors > 0))
        .then(build_outcome_literal("failed"))
        .when(count.is_null() | failures.is_null() | errors.is_null() | skipped.is_null())
        .then(build_outcome_literal("unknown"))
        .when(skipped >= count)
        .then(build_outcome_literal("not_run"))
        .otherwise(build_outcome_literal("passed"))
    )
