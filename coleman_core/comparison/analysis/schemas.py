"""The row type of every table. A class's fields are the stored columns, in order, so they cannot be renamed."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self, get_type_hints

import polars as pl

Tables = dict[str, pl.DataFrame]

# Values of the `role` column.
CONTESTANT, BASELINE, REFERENCE = "contestant", "baseline", "reads the answer"
# Values of the `verdict` column.
SIGNIFICANT, NOT_SIGNIFICANT, INSUFFICIENT_DATA = "different", "could be chance", "too little to tell"


class TableRow:
    @classmethod
    def build_frame(cls, rows: Iterable[Self]) -> pl.DataFrame:
        return pl.DataFrame([vars(row) for row in rows], pl.Schema(get_type_hints(cls)))

    @classmethod
    def read_frame(cls, frame: pl.DataFrame) -> list[Self]:
        return [cls(**values) for values in frame.iter_rows(named=True)]


@dataclass(frozen=True)
class HistoryLabels(TableRow):
    """Repeated in every row, so that no exported table omits that a history is generated."""

    history: str
    generated: bool


@dataclass(frozen=True)
class VariantLabels(HistoryLabels):
    policy: str
    role: str


@dataclass(frozen=True)
class ScoreRow(VariantLabels):
    budget: str
    failing_builds: int
    napfd: float | None
    napfd_sd: float | None
    apfdc: float | None
    apfdc_sd: float | None
    first_failure_seconds: float | None
    builds_caught: float | None
    nothing_ran: float
    napfd_green_as_one: float | None
    apfdc_green_as_one: float | None


@dataclass(frozen=True)
class IntervalRow(VariantLabels):
    builds: int
    score: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class TimeSavedRow(VariantLabels):
    builds: int
    median_wait_seconds: float
    wait_seconds: float
    recorded_seconds: float
    saved_share: float | None
    saved_seconds: float
    # The remaining fields are null for `recorded` and `hindsight`.
    low: float | None = None
    high: float | None = None
    blocks: int | None = None
    p: float | None = None
    p_holm: float | None = None
    verdict: str | None = None


@dataclass(frozen=True)
class DetectionRow(VariantLabels):
    budget: float
    time_spent: float | None
    failures_found: float
    builds_caught: float


@dataclass(frozen=True)
class BudgetRow(VariantLabels):
    target: float
    replayed: float
    all_outcomes_known: float


@dataclass(frozen=True)
class MovingMeanRow(VariantLabels):
    failing_build: int
    build: int
    window: int
    score: float


@dataclass(frozen=True)
class FirstFailureRow(VariantLabels):
    first_builds: int
    first_score: float | None
    repeat_builds: int
    repeat_score: float | None


@dataclass(frozen=True)
class FailingTestRow(HistoryLabels):
    test: str
    failing_builds: int
    share: float
    first_failures: int


@dataclass(frozen=True)
class PairRow(HistoryLabels):
    metric: str
    budget: str
    policy: str
    other: str
    builds: int
    difference: float
    low: float | None
    high: float | None
    blocks: int
    p: float | None
    p_holm: float | None
    verdict: str
    wins: int
    ties: int
    losses: int
    wilcoxon_p: float
    wilcoxon_p_holm: float
    a12: float
    effect: str


@dataclass(frozen=True)
class RankRow(TableRow):
    policy: str
    role: str
    histories: int
    mean_score: float
    # The remaining fields are null unless `role` is `CONTESTANT`.
    mean_rank: float | None = None
    highest_on: int | None = None
    verdict: str | None = None
    friedman: float | None = None
    friedman_p: float | None = None
    critical_difference: float | None = None


@dataclass(frozen=True)
class HistoryRow(HistoryLabels):
    version: int
    observed: int
    replayable: int
    builds: int
    failing_builds: int
    untimed_builds: int
    breakages: int
    blocks: int
    grouped: bool
    order: str
    overlaps: bool
    seeds: int
    feedback: str
    identity: str
    content: str
    replay: str
    evidence: str
    admission: str
    generalization: str


@dataclass(frozen=True)
class PolicyRow(TableRow):
    policy: str
    role: str
    summary: str
    parameters: str
    reward: str
    version: str


@dataclass(frozen=True)
class SourceRow(HistoryLabels):
    version: int
    source: str
    bytes: int
    sha256: str
