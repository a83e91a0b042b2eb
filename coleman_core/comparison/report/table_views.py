"""The caption, columns and rows of each displayed table of results. provenance_views.py has those of the inputs."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import polars as pl

from coleman_core.comparison.analysis import schemas
from coleman_core.comparison.analysis.descriptive_tables import DETECTION_TARGETS
from coleman_core.comparison.options import METRIC_NAMES, ComparisonConfig
from coleman_core.comparison.report import formatting as fmt
from coleman_core.comparison.report import provenance_views
from coleman_core.comparison.report.table_layout import POLICY_COLUMN, TableColumn, TableView, build_view, read_sections

VERDICT_COLUMN: TableColumn[Any] = TableColumn(
    "Verdict",
    lambda row: row.verdict or fmt.MISSING_VALUE,
    kind="text",
    is_bold=lambda row: row.verdict == schemas.SIGNIFICANT,
)


class _PivotRow[R](NamedTuple):
    """All rows of one variant in one history."""

    policy: str
    role: str
    by_key: dict[str | float, R]


def build_table_views(tables: schemas.Tables, config: ComparisonConfig) -> dict[str, TableView]:
    """Tables without rows are omitted."""
    views = {
        "scores": _build_scores_view(tables["scores"].filter(pl.col("failing_builds") > 0), config),
        "time_saved": _build_time_saved_view(tables["time_saved"], config),
        "budgets": _build_budgets_view(tables["budgets"], config),
        "first_failures": _build_first_failures_view(tables["first_failures"], config),
        "pairs": _build_pairs_view(tables["pairs"], config, config.metric),
        "secondary_pairs": _build_pairs_view(tables["secondary_pairs"], config, config.secondary_metric),
        "ranks": _build_ranks_view(tables["ranks"].filter(pl.col("histories") > 1), config),
        "tests": _build_failing_tests_view(tables["tests"]),
        "histories": provenance_views.build_histories_view(tables["histories"]),
        "policies": provenance_views.build_policies_view(tables["policies"]),
        "sources": provenance_views.build_sources_view(tables["sources"], tables["histories"]),
    }
    return {name: view for name, view in views.items() if view.sections}


def _pivot_sections[R: schemas.VariantLabels](
    row_type: type[R], frame: pl.DataFrame, key_column: str, build_count_column: str | None = None
) -> dict[str, list[_PivotRow[R]]]:
    def pivot_rows(rows: list[R]) -> _PivotRow[R]:
        return _PivotRow(rows[0].policy, rows[0].role, {getattr(row, key_column): row for row in rows})

    return {
        heading: [pivot_rows(row_type.read_frame(rows)) for rows in partition.partition_by("policy")]
        for heading, partition in fmt.partition_by_history(frame, build_count_column).items()
    }


def build_interval_column(level: float, format_bound: Callable[[float], str], group: str) -> TableColumn[Any]:
    """The rows need the fields `low` and `high`."""

    def format_interval(row: Any) -> str:
        if row.low is None or row.high is None:
            return fmt.MISSING_VALUE
        return f"[{format_bound(row.low)}, {format_bound(row.high)}]"

    return TableColumn(f"{fmt.format_confidence(level)} interval", format_interval, group)


def _build_scores_view(frame: pl.DataFrame, config: ComparisonConfig) -> TableView:
    def build_column(
        budget: str, field: str, format_value: Callable[[float | None], str], group: str, best: pl.Expr
    ) -> TableColumn[_PivotRow[schemas.ScoreRow]]:
        contestants = frame.filter(role=schemas.CONTESTANT, budget=budget)
        best_rows = set(contestants.filter(pl.col(field) == best.over("history")).select("history", "policy").rows())
        return TableColumn(
            fmt.format_budget(budget),
            lambda row: format_value(getattr(row.by_key[budget], field)),
            group,
            is_bold=lambda row: (row.by_key[budget].history, row.policy) in best_rows,
        )

    groups = [
        ("napfd", fmt.format_number, "NAPFD", pl.max("napfd")),
        ("apfdc", fmt.format_number, "APFDc", pl.max("apfdc")),
        ("first_failure_seconds", fmt.format_seconds, "First failure (s)", pl.min("first_failure_seconds")),
    ]
    return build_view(
        "Scores by policy and budget.",
        f"Means over failing builds and {fmt.format_count(config.seeds, 'seed')}; "
        f"policies saw {fmt.FEEDBACK_DESCRIPTIONS[config.feedback]}. "
        "The time to the first failure is along the whole order, also where the budget ends before it. "
        "Bold marks the best mean, and is no verdict.",
        [POLICY_COLUMN, *(build_column(budget, *group) for group in groups for budget in config.budgets)],
        _pivot_sections(schemas.ScoreRow, frame, "budget", "failing_builds"),
    )


def _build_time_saved_view(frame: pl.DataFrame, config: ComparisonConfig) -> TableView:
    wait_group, saved_group = "Wait (s)", "Mean saved against the recorded order"
    columns: list[TableColumn[schemas.TimeSavedRow]] = [
        POLICY_COLUMN,
        TableColumn("Median", lambda row: fmt.format_seconds(row.median_wait_seconds), wait_group),
        TableColumn("Mean", lambda row: fmt.format_seconds(row.wait_seconds), wait_group),
        TableColumn("Share", lambda row: fmt.format_percent(row.saved_share), saved_group),
        TableColumn("Seconds", lambda row: fmt.format_seconds(row.saved_seconds), saved_group),
        build_interval_column(config.level, fmt.format_seconds, saved_group),
        TableColumn("Holm's p", lambda row: fmt.format_p_value(row.p_holm)),
        VERDICT_COLUMN,
    ]
    return build_view(
        "The wait for the first failure when every test still runs.",
        "Over failing builds, with tests run one after another. A history's intervals hold all at once "
        "(Bonferroni), so they also hold for a policy that is picked from this table. Holm's test is a little sharper.",
        columns,
        read_sections(schemas.TimeSavedRow, frame, "builds"),
    )


def _build_budgets_view(frame: pl.DataFrame, config: ComparisonConfig) -> TableView:
    def build_column(target: float, field: str, decimals: int, group: str) -> TableColumn[_PivotRow[schemas.BudgetRow]]:
        def format_cell(row: _PivotRow[schemas.BudgetRow]) -> str:
            # Round up, because a smaller budget would miss `target`.
            per_mille = math.ceil(round(getattr(row.by_key[target], field) * 1000, 6))
            return fmt.format_percent(per_mille / 1000, decimals)

        return TableColumn(fmt.format_percent(target), format_cell, group)

    groups = [("replayed", 0, "Replayed at that budget"), ("all_outcomes_known", 1, "All outcomes known")]
    return build_view(
        "The smallest budget that catches 90%, 95% and 99% of failing builds.",
        "A build is caught if one of its failing tests runs, so a build of one test needs 100%. Left: the smallest of "
        f"the budgets replayed, where policies saw {fmt.FEEDBACK_DESCRIPTIONS[config.feedback]}. Right: the exact "
        "budget if the other tests run later and the policy learns from them too. Both are fitted to these builds, "
        "and 99% rests on the worst one or two in a hundred.",
        [POLICY_COLUMN, *(build_column(target, *group) for group in groups for target in DETECTION_TARGETS)],
        _pivot_sections(schemas.BudgetRow, frame, "target"),
    )


def _build_first_failures_view(frame: pl.DataFrame, config: ComparisonConfig) -> TableView:
    metric_name = METRIC_NAMES[config.metric]
    columns: list[TableColumn[schemas.FirstFailureRow]] = [
        POLICY_COLUMN,
        TableColumn("Builds", lambda row: f"{row.first_builds:,}", "First failures"),
        TableColumn(metric_name, lambda row: fmt.format_number(row.first_score), "First failures"),
        TableColumn("Builds", lambda row: f"{row.repeat_builds:,}", "Repeats"),
        TableColumn(metric_name, lambda row: fmt.format_number(row.repeat_score), "Repeats"),
    ]
    return build_view(
        f"{fmt.format_metric(config)}, for first failures and for repeats.",
        "A build is a repeat if one of its failing tests also failed the last time that it ran.",
        columns,
        read_sections(schemas.FirstFailureRow, frame),
    )


def _build_pairs_view(frame: pl.DataFrame, config: ComparisonConfig, metric: str) -> TableView:
    block_group, build_group = "Blocks of builds", "Single builds"
    columns: list[TableColumn[schemas.PairRow]] = [
        TableColumn("A", lambda row: row.policy, kind="name"),
        TableColumn("B", lambda row: row.other, kind="name"),
        TableColumn("A − B", lambda row: fmt.format_number(row.difference)),
        build_interval_column(config.level, lambda bound: fmt.format_number(bound, 2), block_group),
        TableColumn("p", lambda row: fmt.format_p_value(row.p_holm), block_group),
        VERDICT_COLUMN._replace(group=block_group),
        TableColumn("Wilcoxon p", lambda row: fmt.format_p_value(row.wilcoxon_p_holm), build_group),
        TableColumn("A12", lambda row: fmt.format_number(row.a12, 2), build_group),
        TableColumn("W/T/L", lambda row: f"{row.wins}/{row.ties}/{row.losses}", build_group),
    ]
    return build_view(
        f"Paired comparisons of {fmt.format_metric(config, metric)}.",
        "Seeds are averaged first. The interval is for one pair; each p is after Holm's correction over a history's "
        f"pairs. Only the test on blocks gives the verdict, at the level {config.level:g}: Wilcoxon's takes "
        "builds to be independent, and overstates. A12 is Vargha and Delaney's; "
        "W/T/L counts the builds that A wins, ties and loses.",
        columns,
        read_sections(schemas.PairRow, frame, "builds"),
    )


def _build_ranks_view(frame: pl.DataFrame, config: ComparisonConfig) -> TableView:
    rows = schemas.RankRow.read_frame(frame)
    note = "No test is made, because the histories overlap."
    if rows and (best := rows[0]).friedman is not None:
        note = (
            f"Friedman's statistic is {fmt.format_number(best.friedman, 2)} over {best.histories} histories "
            f"(p by permutation: {fmt.format_p_value(best.friedman_p)}). A policy differs from the first if p is at "
            f"most {config.level:g} and their mean ranks are {fmt.format_number(best.critical_difference, 2)} apart "
            "(Nemenyi)."
        )
    columns: list[TableColumn[schemas.RankRow]] = [
        POLICY_COLUMN,
        TableColumn(f"Mean {METRIC_NAMES[config.metric]}", lambda row: fmt.format_number(row.mean_score)),
        TableColumn("Mean rank", lambda row: fmt.format_number(row.mean_rank, 2)),
        TableColumn("Highest on", lambda row: fmt.format_number(row.highest_on, 0)),
        VERDICT_COLUMN._replace(title="Against the first"),
    ]
    return build_view(f"Mean ranks across histories, by {fmt.format_metric(config)}.", note, columns, {"": rows})


def _build_failing_tests_view(frame: pl.DataFrame) -> TableView:
    columns: list[TableColumn[schemas.FailingTestRow]] = [
        TableColumn("Test", lambda row: row.test or fmt.MISSING_VALUE, kind="code"),
        TableColumn("Failed in", lambda row: f"{row.failing_builds:,}"),
        TableColumn("Share", lambda row: fmt.format_percent(row.share)),
        TableColumn("Newly", lambda row: f"{row.first_failures:,}"),
    ]
    note = "The builds in which each failed, their share of all failing builds, and how many were not repeats."
    return build_view("The tests that fail most.", note, columns, read_sections(schemas.FailingTestRow, frame))
