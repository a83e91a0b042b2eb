"""The row type of every table. A class's fields are the stored columns, in order, so they cannot be renamed."""

from dataclasses import dataclass

from coleman_core.comparison.analysis.schemas import TableRow


@dataclass(frozen=True)
class CellScoreRow(TableRow):
    cell: str
    dependence_group: str
    technique: str
    sees_fix: bool | None
    tests: int
    rank: float
    apfd: float
    apfdc: float | None


@dataclass(frozen=True)
class GroupScoreRow(TableRow):
    dependence_group: str
    technique: str
    cells: int
    apfd: float
    apfdc: float | None


@dataclass(frozen=True)
class TechniqueRow(TableRow):
    """The scores are means of the groups' means, and the interval is that of `metric`."""

    technique: str
    sees_fix: bool | None
    summary: str
    cells: int
    groups: int
    apfd: float
    apfdc: float | None
    metric: str
    low: float | None
    high: float | None
    mean_rank: float


@dataclass(frozen=True)
class TechniquePairRow(TableRow):
    metric: str
    technique: str
    other: str
    groups: int
    difference: float
    low: float | None
    high: float | None
    p: float | None
    p_holm: float | None
    verdict: str
    wins: int
    ties: int
    losses: int
    a12: float


@dataclass(frozen=True)
class CellRow(TableRow):
    cell: str
    project: str | None
    fault: str | None
    dependence_group: str | None
    trials: int
    tests: int
    triggers: int
    flaky_triggers: int
    tests_without_coverage: int | None
    # Why the cell has no scores, or null.
    left_out: str | None
