"""The sentences that open a fault comparison."""

from collections.abc import Iterator

import polars as pl

from coleman_core.comparison.analysis.schemas import INSUFFICIENT_DATA, Tables
from coleman_core.comparison.report import formatting as fmt
from coleman_core.comparison.report.summary_text import format_leaders, format_significance
from coleman_core.fault_comparison.options import METRIC_NAMES
from coleman_core.fault_comparison.selection import Selection
from coleman_core.fault_comparison.techniques import RANDOM

_ADVICE_BY_INPUT = {"coverage": " `coleman faults run --coverage` records it."}


def build_technique_labels(tables: Tables) -> dict[str, str]:
    """Return the displayed name of each technique, best first."""
    suffixes = {True: " (sees the fix)", False: "", None: " (may see the fix)"}
    return {
        name: name + suffixes[sees_fix]
        for name, sees_fix in tables["techniques"].select("technique", "sees_fix").rows()
    }


def format_lead(tables: Tables) -> str:
    techniques, labels = tables["techniques"], build_technique_labels(tables)
    best = techniques.row(0, named=True)
    scores = dict(techniques.select("technique", best["metric"]).rows())
    best_pairs = tables["pairs"].filter(technique=best["technique"])
    leaders = [best["technique"], *best_pairs.filter(difference=0)["other"]]
    # The runner-up, the best technique that could be used before the fix exists, and chance.
    others = [name for name in scores if name not in leaders]
    blind = techniques.filter(sees_fix=False)["technique"][0]
    quoted = [name for name in others if name in (others[0], blind, RANDOM)]
    against = fmt.format_list([f"{fmt.format_number(scores[name], 2)} for {labels[name]}" for name in quoted])
    leader_labels = [labels[name] for name in leaders]
    verdicts = best_pairs.select(policy=pl.col("other").replace_strict(labels), verdict="verdict")
    return (
        f"On {fmt.format_count(best['cells'], 'cell')} in {fmt.format_count(best['groups'], 'dependence group')}, "
        f"{format_leaders(leader_labels)} the highest {METRIC_NAMES[best['metric']]} "
        f"({fmt.format_number(scores[leaders[0]], 2)}{against and f', against {against}'})"
        f"{format_significance(verdicts, leader_labels)}"
    )


def list_cautions(tables: Tables, selection: Selection) -> Iterator[str]:
    scored, cells = selection.scored_results, tables["cells"]
    if selection.left_out:
        yield f"Left out of {fmt.format_count(len(cells), 'cell')}: {selection.format_left_out_counts()}."
    if flaky_count := int(cells["flaky_triggers"].sum()):
        yield f"Left out as flaky: {fmt.format_count(flaky_count, 'trigger')}."
    if single_count := sum(result.trial_count == 1 for result in scored):
        yield f"Flaky triggers cannot be detected in {fmt.format_count(single_count, 'cell')} with only one trial."
    omitted: dict[str, list[str]] = {}
    for name, missing_input in {
        name: each for result in scored for name, each in result.missing_inputs.items()
    }.items():
        omitted.setdefault(missing_input, []).append(name)
    for missing_input, names in omitted.items():
        lacking_count = sum(missing_input in result.missing_inputs.values() for result in scored)
        advice = " Name a technique to compare it on the other cells." if lacking_count < len(scored) else ""
        yield (
            f"Omitted, with no {missing_input} for {fmt.format_count(lacking_count, 'cell')}: {fmt.format_list(names)}."
            f"{_ADVICE_BY_INPUT.get(missing_input, '')}{advice}"
        )
    if unmeasured_count := sum(result.unmeasured_count or 0 for result in scored):
        yield (
            f"No coverage was measured for {fmt.format_count(unmeasured_count, 'test')}, which crashed, hung or did "
            "not load. Coverage techniques run such a test last."
        )
    for name in sorted(set[str]().union(*(result.partial_orders for result in scored))):
        yield f"{name} omits some tests. They follow in their original order."
    if untimed_count := tables["scores"].filter(pl.col("apfdc").is_null())["cell"].n_unique():
        yield f"APFDc leaves out {fmt.format_count(untimed_count, 'cell')} with a missing duration, or none above zero."
    if (tables["pairs"]["verdict"] == INSUFFICIENT_DATA).any():
        yield "There are too few dependence groups for a verdict. More cells or trials of the same projects add none."
