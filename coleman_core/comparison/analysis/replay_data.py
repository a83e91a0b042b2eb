"""Loads the replay of one history into the arrays and means from which the tables are computed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from coleman_core.comparison.analysis.failure_episodes import assign_episodes, classify_failures
from coleman_core.comparison.analysis.policy_variants import PolicyVariant, build_variants
from coleman_core.comparison.analysis.schemas import CONTESTANT
from coleman_core.comparison.options import FULL_BUDGET, ComparisonConfig
from coleman_core.history.repository import History
from coleman_core.policies.array_types import FloatMatrix, IntArray
from coleman_core.replay.models import ConfigSummary
from coleman_core.replay.repository import Replay
from coleman_core.replay.result_schema import CONFIG_COLUMNS
from coleman_core.simulation.run_config import Budget, RunConfig

_SettingKey = tuple[object, ...]


class SettingMeans(NamedTuple):
    """Means over seeds and failing builds."""

    time_spent: float | None
    failures_found: float
    builds_caught: float
    first_failure_seconds: float


class BuildValues(NamedTuple):
    """One result column, restricted to the failing builds for which it is defined."""

    builds: pl.DataFrame  # rows of `assign_episodes`
    by_variant: dict[str, FloatMatrix]  # label -> array of shape (seeds, builds). Empty if `builds` is empty

    @property
    def episode_ids(self) -> IntArray:
        return self.builds["episode_id"].to_numpy()


@dataclass(frozen=True)
class ReplayData:
    label: str
    history: History
    replay: Replay
    config: ComparisonConfig
    variants: list[PolicyVariant]
    failures: pl.DataFrame  # from `classify_failures`
    failing_builds: pl.DataFrame  # from `assign_episodes`
    _means: dict[_SettingKey, SettingMeans]
    _results: dict[_SettingKey, pl.DataFrame]  # failing builds only, at the focus budget and at `FULL_BUDGET`

    @property
    def contestants(self) -> list[PolicyVariant]:
        return [variant for variant in self.variants if variant.role == CONTESTANT]

    @property
    def focus_budget(self) -> Budget:
        return Budget.parse(self.config.focus)

    @property
    def focus_scores(self) -> BuildValues:
        return self.get_build_values(self.config.metric, self.focus_budget)

    @property
    def has_durations(self) -> bool:
        """Whether some failing build has a nonzero duration."""
        return self.replay.summary[0].apfdc is not None

    @property
    def history_labels(self) -> tuple[str, bool]:
        """The fields of `HistoryLabels`."""
        return self.label, self.history.manifest.generated

    def get_labels(self, variant: PolicyVariant) -> tuple[str, bool, str, str]:
        """Return the fields of `VariantLabels`."""
        return *self.history_labels, variant.label, variant.role

    def get_summary(self, variant: PolicyVariant, budget: Budget) -> ConfigSummary:
        return self.replay.summary[self.replay.manifest.settings.index(variant.settings[budget])]

    def get_means(self, variant: PolicyVariant, budget: Budget) -> SettingMeans:
        """Requires at least one failing build."""
        return self._means[_get_setting_key(variant.settings[budget])]

    def get_build_values(self, column: str, budget: Budget) -> BuildValues:
        """`budget` must be the focus budget or `FULL_BUDGET`."""
        if self.failing_builds.is_empty():
            return BuildValues(self.failing_builds, {})
        shape = self.config.seeds, len(self.failing_builds)
        arrays = {
            variant.label: self._results[_get_setting_key(variant.settings[budget])][column].to_numpy().reshape(shape)
            for variant in self.variants
        }
        is_defined = ~np.isnan(arrays[self.variants[0].label][0])
        by_variant = {label: array[:, is_defined] for label, array in arrays.items() if is_defined.any()}
        return BuildValues(self.failing_builds.filter(is_defined), by_variant)


def load_replay_data(label: str, history: History, replay: Replay, config: ComparisonConfig) -> ReplayData:
    failing_rows = replay.scan().filter(pl.col("failures") > 0)
    failures = classify_failures(history.scan_native())
    variants = build_variants(replay.manifest.settings, config.policies)
    results = _collect_results(failing_rows, replay, {Budget.parse(config.focus), FULL_BUDGET})
    means = _compute_means(failing_rows)
    return ReplayData(label, history, replay, config, variants, failures, assign_episodes(failures), means, results)


def _compute_means(failing_rows: pl.LazyFrame) -> dict[_SettingKey, SettingMeans]:
    means = failing_rows.group_by(CONFIG_COLUMNS).agg(
        time_spent=(pl.col("seconds_spent") / pl.col("build_seconds")).fill_nan(None).mean(),
        failures_found=(pl.col("found") / pl.col("failures")).mean(),
        builds_caught=(pl.col("found") > 0).sum() / pl.len(),
        first_failure_seconds=pl.col("uncut_first_failure_seconds").mean(),
    )
    rows = means.collect(engine="streaming").rows_by_key(CONFIG_COLUMNS, named=True, unique=True)
    return {key: SettingMeans(**values) for key, values in rows.items()}


def _collect_results(
    failing_rows: pl.LazyFrame, replay: Replay, budgets: set[Budget]
) -> dict[_SettingKey, pl.DataFrame]:
    """Slice the rows, which are sorted by setting. Grouping by `SETTING_COLUMNS` would double the memory use."""
    is_selected = pl.any_horizontal(
        (pl.col("budget_mode") == budget.mode) & (pl.col("budget") == budget.size) for budget in budgets
    )
    rows = (
        failing_rows.filter(is_selected)
        .select("napfd", "apfdc", "build_seconds", wait_seconds="uncut_first_failure_seconds")
        .collect()
    )
    settings = [s for s in replay.manifest.settings if Budget(s.budget_mode, s.budget) in budgets]
    row_count = len(rows) // len(settings)
    return {_get_setting_key(s): rows.slice(index * row_count, row_count) for index, s in enumerate(settings)}


def _get_setting_key(setting: RunConfig) -> _SettingKey:
    return tuple(setting.labels[column] for column in CONFIG_COLUMNS)
