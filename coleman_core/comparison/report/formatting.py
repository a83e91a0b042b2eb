"""Formats numbers and labels for sentences, tables and figures."""

from collections.abc import Sequence

import polars as pl

from coleman_core.comparison.analysis.schemas import REFERENCE
from coleman_core.comparison.options import METRIC_NAMES, ComparisonConfig
from coleman_core.simulation.run_config import Budget

MISSING_VALUE = "\N{EN DASH}"
FEEDBACK_DESCRIPTIONS = {"budget": "only the tests that ran", "full": "every earlier outcome"}


def format_number(value: float | None, decimals: int = 3) -> str:
    return MISSING_VALUE if value is None else f"{value:z,.{decimals}f}".replace("-", "−")


def format_percent(value: float | None, decimals: int = 0) -> str:
    """A value strictly between 0 and 1 is never rounded to 0% or 100%."""
    if value is None:
        return MISSING_VALUE
    step = 10.0**-decimals
    if 0 < value * 100 < step / 2 or 0 < 100 - value * 100 <= step / 2:
        return f"<{step:g}%" if value < 0.5 else f">{100 - step:g}%"
    return format_number(value * 100, decimals) + "%"


def format_seconds(value: float | None) -> str:
    """Use three significant digits and no unit, with at most 3 decimals unless `value` is below 0.001."""
    if not value:
        return format_number(value, 0)
    exponent = int(f"{value:.2e}".partition("e")[2])
    return format_number(value, max(min(2 - exponent, 3), -exponent, 0))


def format_duration(seconds: float) -> str:
    unit_seconds, unit = (3600, "h") if abs(seconds) >= 7200 else (60, "min") if abs(seconds) >= 120 else (1, "s")
    return f"{format_seconds(seconds / unit_seconds)} {unit}"


def format_p_value(value: float | None) -> str:
    return "<0.001" if value is not None and value < 0.001 else format_number(value)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def format_budget(budget: str) -> str:
    mode, size = Budget.parse(budget)
    return {"ratio": f"{size * 100:g}%", "seconds": f"{size:,g} s", "tests": format_count(int(size), "test")}[mode]


def format_confidence(level: float) -> str:
    return f"{100 - level * 100:g}%"


def format_metric(config: ComparisonConfig, metric: str | None = None) -> str:
    return f"{METRIC_NAMES[metric or config.metric]} at a budget of {format_budget(config.focus)}"


def format_policy_label(policy: str, role: str) -> str:
    return f"{policy} ({REFERENCE})" if role == REFERENCE else policy


def list_policy_labels(frame: pl.DataFrame) -> list[str]:
    return [format_policy_label(*values) for values in frame.select("policy", "role").iter_rows()]


def format_history_label(history: str, is_generated: bool) -> str:
    return f"{history} (generated)" if is_generated else history


def format_history_list(frame: pl.DataFrame) -> str:
    return format_list([format_history_label(*values) for values in frame.select("history", "generated").iter_rows()])


def partition_by_history(frame: pl.DataFrame, build_count_column: str | None = None) -> dict[str, pl.DataFrame]:
    """Return each history's rows under its label, followed by its `build_count_column` if that is given."""
    partitions = {}
    for partition in frame.partition_by("history"):
        heading = format_history_label(partition["history"][0], partition["generated"][0])
        if build_count_column:
            heading += f", {format_count(partition[build_count_column][0], 'failing build')}"
        partitions[heading] = partition
    return partitions
