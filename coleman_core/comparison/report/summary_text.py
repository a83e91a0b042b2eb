"""The sentences that open a report. They state the observed ranking, and call only a corrected verdict significant."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from coleman_core.comparison.analysis.block_jackknife import MIN_BLOCKS
from coleman_core.comparison.analysis.schemas import (
    CONTESTANT,
    INSUFFICIENT_DATA,
    SIGNIFICANT,
    RankRow,
    Tables,
    TimeSavedRow,
)
from coleman_core.comparison.options import RANDOM, RECORDED, ComparisonConfig
from coleman_core.comparison.report import formatting as fmt

_MAX_LISTED_NAMES = 4
_MIN_FAILING_BUILDS = 30


class ReportSummary(NamedTuple):
    lead: str  # the best policy, and whether its advantage is significant
    saving: str  # the policy with the shortest wait for the first failure, and the time that it saves
    cautions: tuple[str, ...]
    by_history: dict[str, str]  # empty unless several histories have scores


def build_summary(tables: Tables, config: ComparisonConfig) -> ReportSummary:
    intervals, by_history = fmt.partition_by_history(tables["intervals"]), {}
    if len(intervals) > 1:
        lead = _format_overall_result(tables, config)
        by_history = {label: _format_history_result(rows, tables["pairs"], "mean") for label, rows in intervals.items()}
    elif intervals:
        [(label, rows)] = intervals.items()
        lead = f"On {label}, {_format_history_result(rows, tables['pairs'], fmt.format_metric(config))}"
    else:
        has_failures = tables["histories"]["failing_builds"].sum() > 0
        reason = "no failing build has a duration, which APFDc needs" if has_failures else "no build failed"
        lead = f"There is nothing to compare: in {fmt.format_history_list(tables['histories'])}, {reason}."
    return ReportSummary(lead, _format_time_saved(tables, config), tuple(_list_cautions(tables, config)), by_history)


def _format_history_result(intervals: pl.DataFrame, pairs: pl.DataFrame, metric_label: str) -> str:
    pairs = pairs.filter(history=intervals["history"][0])
    best, scores = pairs["policy"][0], dict(intervals.select("policy", "score").iter_rows())
    best_pairs = pairs.filter(policy=best)
    leaders = [best, *best_pairs.filter(difference=0)["other"]]
    details = f"{fmt.format_number(scores[best], 2)} over {fmt.format_count(pairs['builds'][0], 'failing build')}"
    others = [policy for policy in best_pairs["other"] if policy not in leaders]
    details += _format_other_scores(leaders, others, scores)
    ranking = f"{format_leaders(leaders)} the highest {metric_label} ({details})"
    return ranking + format_significance(best_pairs.select(policy="other", verdict="verdict"), leaders)


def _format_overall_result(tables: Tables, config: ComparisonConfig) -> str:
    ranks = tables["ranks"].filter(role=CONTESTANT)
    best, metric_label = RankRow.read_frame(ranks)[0], fmt.format_metric(config)
    leaders = ranks.filter(mean_rank=best.mean_rank)["policy"].to_list()
    histories = f"{best.histories} histories"
    if generated_count := tables["intervals"].filter("generated")["history"].n_unique():
        histories += f", {generated_count} of them generated"
    if best.highest_on == best.histories:
        ranking = f"{format_leaders(leaders)} the highest {metric_label} on each of {histories}"
    else:
        ranking = f"{format_leaders(leaders)} the best mean rank by {metric_label} over {histories}"
    if len(leaders) == 1:
        scores = dict(tables["ranks"].select("policy", "mean_score").iter_rows())
        other_scores = _format_other_scores(leaders, ranks["policy"][1:].to_list(), scores)
        ranking += f" ({fmt.format_number(best.mean_score, 2)} on average{other_scores})"
    return ranking + format_significance(ranks[1:], leaders, "across them, ")


def format_leaders(leaders: list[str]) -> str:
    return f"{_format_name_list(leaders)} {'share' if len(leaders) > 1 else 'has'}"


def _format_other_scores(leaders: list[str], others: list[str], scores: dict[str, float]) -> str:
    """`others` starts with the runner-up. Quote `recorded` whenever it outscores the leader, contestant or not."""
    quoted = [f"{fmt.format_number(scores[policy], 2)} for {policy}" for policy in others[:1] if policy != RANDOM]
    if RANDOM not in leaders:
        quoted.append(f"{fmt.format_number(scores[RANDOM], 2)} for a random order")
    text = f", against {fmt.format_list(quoted)}" if quoted else ""
    if scores[RECORDED] > scores[leaders[0]]:
        text += f", though the recorded order has {fmt.format_number(scores[RECORDED], 2)}"
    return text


def format_significance(verdicts: pl.DataFrame, leaders: list[str], prefix: str = "") -> str:
    """`verdicts` has the `verdict` on `leaders[0]` against each other `policy`."""
    verdicts = verdicts.filter(~pl.col("policy").is_in(leaders))
    significant = verdicts.filter(verdict=SIGNIFICANT)["policy"].to_list()
    remaining = verdicts.filter(pl.col("verdict") != SIGNIFICANT)["policy"].to_list()
    lead = f"{prefix}its lead" if len(leaders) == 1 else f"{prefix}the lead of {leaders[0]}"
    if verdicts.is_empty():
        return "."
    if (verdicts["verdict"] == INSUFFICIENT_DATA).all():
        return ", but there is too little to tell whether that is chance."
    others = "each of the others" if len(verdicts) > 1 else verdicts["policy"][0]
    if not significant:
        return f", but {lead} over {others} could be chance."
    if not remaining:
        return f"; {lead} over {others} is significant."
    return (
        f"; {lead} over {_format_name_list(significant)} is significant, "
        f"but that over {_format_name_list(remaining)} could be chance."
    )


def _format_name_list(names: list[str]) -> str:
    if len(names) > _MAX_LISTED_NAMES:
        listed = names[: _MAX_LISTED_NAMES - 1]
        names = [*listed, f"{len(names) - len(listed)} others"]
    return fmt.format_list(names)


def _format_time_saved(tables: Tables, config: ComparisonConfig) -> str:
    if tables["time_saved"].is_empty() or tables["ranks"].is_empty():
        return "No time saved can be given: that needs a failing build with a duration."
    # The leader by score may differ, because it was ranked by another metric and at another budget.
    ranking = (
        tables["time_saved"]
        .filter(pl.col("policy") != RECORDED, role=CONTESTANT)
        .group_by("policy", maintain_order=True)
        .agg(median_share=pl.col("saved_share").median(), mean_wait=pl.col("wait_seconds").mean())
        .sort("median_share", "mean_wait", descending=[True, False], nulls_last=True, maintain_order=True)
    )
    savings = tables["time_saved"].filter(policy=ranking["policy"][0])
    return f"{_format_saving(savings, config)}.{_format_runner_up(ranking, len(savings))}"


def _format_saving(savings: pl.DataFrame, config: ComparisonConfig) -> str:
    prefix = f"With every test still running, {savings['policy'][0]} in place of the recorded order would have"
    if len(savings) > _MAX_LISTED_NAMES:
        median, minimum, maximum = (
            fmt.format_percent(savings["saved_share"].quantile(quantile, "linear")) for quantile in (0.5, 0, 1)
        )
        return f"{prefix} saved a median {median} of the wait for the first failure ({minimum} to {maximum} by history)"
    verb = "cut" if (savings["saved_seconds"] > 0).all() else "changed"
    changes = fmt.format_list([_format_wait_change(row) for row in TimeSavedRow.read_frame(savings)])
    return f"{prefix} {verb} the mean wait for the first failure {changes}{_format_uncertainty(savings, config.level)}"


def _format_runner_up(ranking: pl.DataFrame, history_count: int) -> str:
    if len(ranking) < 2:
        return ""
    (_, best_share, best_wait), (policy, share, wait) = ranking.head(2).iter_rows()
    if history_count > 1:
        margin = f"saves a median {fmt.format_percent(share)}, against {fmt.format_percent(best_share)}"
    else:
        margin = f"waits {fmt.format_duration(wait - best_wait)} longer" if wait > best_wait else "waits as long"
    return f" The runner-up, {policy}, {margin}."


def _format_wait_change(row: TimeSavedRow) -> str:
    before, after = fmt.format_duration(row.recorded_seconds), fmt.format_duration(row.wait_seconds)
    return f"from {before} to {after} on {fmt.format_history_label(row.history, row.generated)}"


def _format_uncertainty(savings: pl.DataFrame, level: float) -> str:
    # Each history was tested at `level`, so a sentence about several histories needs a Bonferroni correction.
    significant = savings.filter(pl.col("p_holm") * len(savings) <= level)
    if (savings["verdict"] == INSUFFICIENT_DATA).all():
        return "; there is too little to tell whether that is chance"
    if len(savings) > 1:
        return f"; that is significant on {fmt.format_history_list(significant) or 'none of them'}"
    low, high = savings["low"][0], savings["high"][0]
    caveat = ", which could be chance" if significant.is_empty() or low <= 0 <= high else ""
    interval = f"{fmt.format_duration(low)} to {fmt.format_duration(high)}"
    return f"{caveat}; the saving's {fmt.format_confidence(level)} interval is {interval}"


def _list_cautions(tables: Tables, config: ComparisonConfig) -> Iterator[str]:
    histories, failing_count, untimed_count = tables["histories"], pl.col("failing_builds"), pl.col("untimed_builds")
    inconclusive_histories = tables["pairs"].filter(verdict=INSUFFICIENT_DATA)["history"].to_list()
    is_skewed = pl.col("wait_seconds") > 10 * pl.col("median_wait_seconds")
    skewed_histories = tables["time_saved"].filter(is_skewed, policy=RECORDED)["history"].to_list()
    history_cautions = [
        (pl.col("generated"), "generated, not recorded by a real CI. That shows the method, and is no evidence."),
        (failing_count == 0, "no build failed, so there is nothing to score."),
        (
            (failing_count > 0) & (untimed_count == failing_count),
            "all durations in failing builds are zero, so there is no APFDc, and a time budget cuts nothing.",
        ),
        (
            (untimed_count > 0) & (untimed_count < failing_count),
            "some failing builds take no time, and are left out of APFDc.",
        ),
        (
            pl.col("history").is_in(inconclusive_histories) & (config.seeds > 1),
            f"too few separate breakages for a verdict, which needs {MIN_BLOCKS}, and more with many policies.",
        ),
        (
            (failing_count > 0) & (failing_count < _MIN_FAILING_BUILDS),
            f"fewer than {_MIN_FAILING_BUILDS} failing builds, so every mean is rough.",
        ),
        (
            pl.col("history").is_in(skewed_histories),
            "slow builds make the mean wait over ten times the median. The table of waits has both.",
        ),
        (pl.col("overlaps"), "versions or copies of one source, so no test is made across histories."),
    ]
    for condition, message in history_cautions:
        if names := histories.filter(condition)["history"].to_list():
            yield f"{fmt.format_list(names)}: {message}"
    if config.seeds == 1:
        yield "One seed cannot show how much is luck, so no history has a verdict. Use more seeds."
    ranks = tables["ranks"]
    if len(ranks) and ranks["histories"][0] == 1:
        yield "These scores are from one history, and say nothing about other projects."
    elif (ranks["verdict"] == INSUFFICIENT_DATA).any() and not histories["overlaps"].any():
        yield f"{ranks['histories'][0]} histories are too few for a verdict across them."
