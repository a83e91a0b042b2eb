"""Derives each pair's trigger type from a dataset's two tables. It is not stored, so every trial has it."""

import polars as pl

from coleman_core.evidence.harness_protocol import CRASH_PREFIX
from coleman_core.evidence.observations import TRIGGER_OUTCOMES

IS_TRIGGER = ((pl.col("fixed") == "pass") & pl.col("buggy").is_in(TRIGGER_OUTCOMES)).fill_null(False)

# The second alternative is how the C runner of protocol 1 reported a crash.
_CRASH_DIAGNOSTIC = rf"^{CRASH_PREFIX}|^oracle: .*\nsubject (was ended by signal|exited with status) \d"
_TEST_KEY = ["trial", "cell", "test"]


def add_trigger_column(pairs: pl.DataFrame, observations: pl.DataFrame) -> pl.DataFrame:
    """Insert `trigger` after `test`: assertion, exception, timeout, crash or null."""
    crashes = observations.filter(pl.col("diagnostic").str.contains(_CRASH_DIAGNOSTIC), role="buggy", outcome="error")
    trigger = (
        pl.when(~IS_TRIGGER)
        .then(None)
        .when(pl.col("has_crashed"))
        .then(pl.lit("crash"))
        .otherwise(pl.col("buggy").replace({"fail": "assertion", "error": "exception"}))
    )
    return pairs.join(
        crashes.select(*_TEST_KEY, has_crashed=True), on=_TEST_KEY, how="left", maintain_order="left"
    ).select(*_TEST_KEY, trigger.alias("trigger"), pl.exclude(*_TEST_KEY, "has_crashed"))


def build_test_lists(pairs: pl.DataFrame) -> dict[str, list[str]]:
    """Return one cell's triggers and its passing tests, under the names that SWE-bench uses."""
    return {
        "FAIL_TO_PASS": pairs.filter(IS_TRIGGER)["test"].to_list(),
        "PASS_TO_PASS": pairs.filter(pair="both_pass")["test"].to_list(),
    }


def sort_by_relevance(pairs: pl.DataFrame) -> pl.DataFrame:
    """Sort triggers first and tests that pass in both roles last."""
    pair_order = pl.Enum(["expected", "reversed", "both_fail", "inconclusive", "unobserved", "both_pass"])
    return pairs.sort(~IS_TRIGGER, pl.col("pair").cast(pair_order), maintain_order=True)
