from dataclasses import replace
from math import log2

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coleman_core.api import Coleman
from coleman_core.replay.result_schema import RESULT_SCHEMA, TOP_K_SCORE_COLUMNS
from coleman_core.validation import validate_store
from tests.history.support import import_paths
from tests.replay.support import SMOOTHING_POLICY, build_native_frame, build_run_spec, compute_rows, histories
from tests.support import run_coleman, run_coleman_json

# The failures are at ranks 2, 3 and 5, with 4, 1 and 5 errors.
BUILD = pl.DataFrame(
    {"BuildId": 1, "Name": list("abcde"), "Duration": 1, "Verdict": [0, 1, 1, 0, 1], "NumErrors": [0, 4, 0, 0, 5]}
)
# With k = 3 and a budget of 4 tests.
EXPECTED_SCORES = {
    "precision_at_k": 2 / 3,
    "recall_at_k": 2 / 3,
    "average_precision_at_k": (1 / 2 + 2 / 3) / 3,
    "reciprocal_rank_at_k": 1 / 2,
    "ndcg_at_k": (1 / log2(3) + 1 / 2) / (1 + 1 / log2(3) + 1 / 2),
    "weighted_napfd": 0.5 - (2 * 4 + 3 * 1) / (10 * 5) + 0.5 / (2 * 5),
}


def test_replay_with_top_k_matches_hand_calculation(workspace):
    import_paths(workspace, BUILD)
    arguments = ["replay", "h", "--policy", "recorded", "--budget", "4tests"]
    (summary,) = run_coleman_json(*arguments, "--top-k", 3)["summary"]
    assert {name: summary[name] for name in EXPECTED_SCORES} == pytest.approx(EXPECTED_SCORES)
    assert "NDCG@k" in run_coleman(*arguments, "--top-k", 3).stdout
    plain = run_coleman_json(*arguments)
    assert (pl.read_parquet(plain["results"]).schema, "ndcg_at_k" in plain["summary"][0]) == (RESULT_SCHEMA, False)
    assert "top_k" in run_coleman(*arguments, "--top-k", 0, status=1).stderr


@pytest.mark.parametrize("history", [None, "h"])
def test_score_with_top_k_matches_hand_calculation(workspace, history):
    import_paths(workspace, BUILD)
    rows = Coleman(workspace.home).score(BUILD, history=history, budget="4tests", top_k=3)
    assert rows.select(TOP_K_SCORE_COLUMNS).row(0, named=True) == pytest.approx(EXPECTED_SCORES)


def test_replay_with_top_k_continues_and_validates(workspace, tmp_path):
    (path := tmp_path / "mine.py").write_text(SMOOTHING_POLICY)
    for table in (BUILD, BUILD.with_columns(BuildId=2, Verdict=0), BUILD.with_columns(BuildId=3)):
        import_paths(workspace, table)
        results = Coleman(workspace.home).replay("h", policies=["recently-failed", path], top_k=2, seeds=2)
    builtin, own = results.rows.collect().partition_by("policy")
    assert builtin.select(TOP_K_SCORE_COLUMNS).equals(own.select(TOP_K_SCORE_COLUMNS))
    assert (builtin["ndcg_at_k"].is_null().to_list(), validate_store(workspace).findings) == (
        [False, True, False] * 2,
        [],
    )


@given(histories, st.integers(1, 14), st.sampled_from([0.3, 1]))
def test_compute_top_k_scores_matches_definitions(history, k, budget):
    spec = build_run_spec("recorded", budget=budget)
    spec = replace(spec, config=spec.config.model_copy(update={"top_k": k}))
    rows = compute_rows(build_native_frame(history).with_columns(NumErrors="Verdict"), spec)
    for build, row in zip(history, rows.iter_rows(named=True), strict=True):
        ranks = [rank for rank, (_, _, failed) in enumerate(build, 1) if failed]
        hits, expected = [rank for rank in ranks if rank <= k], [None] * 6
        if ranks:
            ideal_ranks = range(1, min(len(ranks), k) + 1)
            expected = [
                len(hits) / len(build[:k]),
                len(hits) / len(ranks),
                sum(index / rank for index, rank in enumerate(hits, 1)) / len(ideal_ranks),
                1 / hits[0] if hits else 0,
                sum(1 / log2(rank + 1) for rank in hits) / sum(1 / log2(rank + 1) for rank in ideal_ranks),
                row["napfd"],
            ]
        assert [row[name] for name in TOP_K_SCORE_COLUMNS] == pytest.approx(expected)
