"""The means of each run, and of each configuration over its seeds."""

import statistics
from collections.abc import Sequence

import numpy as np
import polars as pl

from coleman_core.policies import POLICIES
from coleman_core.replay.models import ConfigSummary, RunSummary
from coleman_core.replay.result_schema import SCORE_COLUMNS, TOP_K_SCORE_COLUMNS
from coleman_core.simulation.run_config import RunConfig


def summarize_runs(rows: pl.DataFrame, seeds: range) -> list[RunSummary]:
    """`rows` are sorted by seed, and each seed has the same builds."""
    build_count = len(rows) // len(seeds)
    failing_rows = np.flatnonzero(rows["failures"].to_numpy() > 0)
    failing_count = len(failing_rows) // len(seeds)
    idle_counts = (rows["tests_ran"].to_numpy() == 0).reshape(len(seeds), build_count).sum(axis=1)
    fields = [
        {"seed": seed, "builds": build_count, "failing_builds": failing_count, "idle_builds": int(idle_count)}
        for seed, idle_count in zip(seeds, idle_counts, strict=True)
    ]
    means: list[dict[str, float | None]] = [{} for _ in seeds]
    for name in (*SCORE_COLUMNS, *(TOP_K_SCORE_COLUMNS if "top_k" in rows.columns else ())):
        values = rows[name][failing_rows].to_numpy().reshape(len(seeds), failing_count)
        scored_counts = (~np.isnan(values)).sum(axis=1).tolist()
        # A cumulative sum is sequential, so it is identical on every machine.
        totals = np.nancumsum(values, axis=1)[:, -1].tolist() if failing_count else [0.0] * len(seeds)
        for run, total, scored_count in zip(means, totals, scored_counts, strict=True):
            run[name] = total / scored_count if scored_count else None
            if name in ("napfd", "apfdc"):
                passing_count = build_count - failing_count
                run[f"{name}_green_as_one"] = (
                    (total + passing_count) / (scored_count + passing_count) if scored_count + passing_count else None
                )
    return [RunSummary.model_validate({**counts, **run}) for counts, run in zip(fields, means, strict=True)]


def summarize_config(config: RunConfig, runs: Sequence[RunSummary]) -> ConfigSummary:
    fields: dict[str, object] = {
        **config.labels,
        "reference": config.policy in POLICIES and "Verdict" in POLICIES[config.policy].native_columns,
        "seeds": len(runs),
        "builds": runs[0].builds,
        "failing_builds": runs[0].failing_builds,
        "nothing_ran": sum(run.idle_builds for run in runs) / sum(run.builds for run in runs),
    }
    for name in (*SCORE_COLUMNS, *TOP_K_SCORE_COLUMNS, "napfd_green_as_one", "apfdc_green_as_one"):
        values = [value for run in runs if (value := getattr(run, name)) is not None]
        fields[name] = statistics.fmean(values) if values else None
        if name in ("napfd", "apfdc"):
            fields[f"{name}_sd"] = statistics.stdev(values) if len(values) > 1 else None
            fields[f"{name}_min"], fields[f"{name}_max"] = min(values, default=None), max(values, default=None)
    return ConfigSummary.model_validate(fields)
