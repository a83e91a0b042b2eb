"""Builds every table of a comparison. The page, the figures and the exports are derived from these tables only."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import polars as pl
import polars.selectors as cs

from coleman_core.comparison.analysis import descriptive_tables as descriptive
from coleman_core.comparison.analysis import provenance_tables as provenance
from coleman_core.comparison.analysis import schemas
from coleman_core.comparison.analysis import significance_tables as significance
from coleman_core.comparison.analysis.replay_data import ReplayData, load_replay_data
from coleman_core.comparison.options import ComparisonConfig
from coleman_core.history.repository import History
from coleman_core.replay.repository import Replay

# Floating-point sums depend on the order of their terms in the last bits, which must not reach an export.
_SIGNIFICANT_DIGITS = 10


def build_tables(replays: Sequence[tuple[History, Replay]], config: ComparisonConfig) -> schemas.Tables:
    version_counts = Counter(history.name for history, _ in replays)
    datasets = []
    for history, replay in replays:
        label = f"{history.name}:{history.manifest.version}" if version_counts[history.name] > 1 else history.name
        datasets.append(load_replay_data(label, history, replay, config))

    def build_table[R: schemas.TableRow](
        row_type: type[R], build_rows: Callable[[ReplayData], Iterable[R]]
    ) -> pl.DataFrame:
        return row_type.build_frame(row for data in datasets for row in build_rows(data))

    tables = {
        "scores": build_table(schemas.ScoreRow, descriptive.build_score_rows),
        "intervals": build_table(schemas.IntervalRow, descriptive.build_interval_rows),
        "time_saved": build_table(schemas.TimeSavedRow, significance.build_time_saved_rows),
        "detection": build_table(schemas.DetectionRow, descriptive.build_detection_rows),
        "budgets": build_table(schemas.BudgetRow, descriptive.build_budget_rows),
        "over_time": build_table(schemas.MovingMeanRow, descriptive.build_moving_mean_rows),
        "first_failures": build_table(schemas.FirstFailureRow, descriptive.build_first_failure_rows),
        "tests": build_table(schemas.FailingTestRow, descriptive.build_failing_test_rows),
        "pairs": build_table(schemas.PairRow, partial(significance.build_pair_rows, metric=config.metric)),
        "secondary_pairs": build_table(
            schemas.PairRow, partial(significance.build_pair_rows, metric=config.secondary_metric)
        ),
        "ranks": schemas.RankRow.build_frame(significance.build_rank_rows(datasets)),
        "histories": schemas.HistoryRow.build_frame(provenance.build_history_rows(datasets)),
        "policies": schemas.PolicyRow.build_frame(provenance.build_policy_rows(datasets)),
        "sources": build_table(schemas.SourceRow, provenance.build_source_rows),
    }
    ranked_labels = tables["ranks"]["policy"].to_list()
    return {
        name: _sort_by_rank(frame, ranked_labels).with_columns(cs.float().round_sig_figs(_SIGNIFICANT_DIGITS))
        for name, frame in tables.items()
    }


def _sort_by_rank(frame: pl.DataFrame, ranked_labels: list[str]) -> pl.DataFrame:
    """Sort each history's rows in the order of `ranked_labels`, if `frame` has a row per variant."""
    if "role" not in frame.columns or not ranked_labels:
        return frame
    history_index = [pl.col("history").rle_id()] if "history" in frame.columns else []
    rank = pl.col("policy").replace_strict(ranked_labels, range(len(ranked_labels)), return_dtype=pl.Int64)
    return frame.sort(*history_index, rank, maintain_order=True)
