"""The manifests of batches and replays. Their field names are stored, so they never change."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, StringConstraints, model_validator

from coleman_core.history.models import HistoryManifest
from coleman_core.simulation.run_config import BudgetMode, Feedback, RunConfig
from coleman_core.store.digests import digest_json
from coleman_core.store.documents import SCHEMA_VERSION, Document, Model, Sha256
from coleman_core.store.file_records import FileRecord, RelativePath

MAX_RUNS = 100_000

Requester = Literal["comparison", "grid"]
MeanScore = Annotated[float, Field(ge=0, le=1 + 1e-6)] | None
# False in the stores of releases which promised that no file is ever deleted. Only `coleman gc` deletes from those.
Reclaimable = Annotated[bool, Field(exclude_if=lambda is_reclaimable: not is_reclaimable)]
OptionalScore = Annotated[MeanScore, Field(exclude_if=lambda score: score is None)]
# By `policy_version`, then by path: the digests of a user's cached policy file and of the modules that it imports.
type PolicyFiles = dict[Sha256, dict[RelativePath, Sha256]]
ResultsFileName = Annotated[str, StringConstraints(pattern=r"^results/[0-9]{6}\.parquet$")]


class SeedRange(Model):
    first: NonNegativeInt = Field(lt=2**31)
    count: PositiveInt = Field(le=MAX_RUNS)

    @classmethod
    def from_range(cls, seeds: range) -> Self:
        return cls(first=seeds.start, count=len(seeds))

    @property
    def range(self) -> range:
        return range(self.first, self.first + self.count)


class MeanScores(Model):
    """Means over failing builds. The `green_as_one` pair is over all builds, as COLEMAN's papers report it."""

    builds: PositiveInt
    failing_builds: int
    napfd: MeanScore
    apfdc: MeanScore
    rectified_apfd: MeanScore
    rectified_apfdc: MeanScore
    napfd_green_as_one: MeanScore
    apfdc_green_as_one: MeanScore
    # Only with a `top_k`.
    precision_at_k: OptionalScore = None
    recall_at_k: OptionalScore = None
    average_precision_at_k: OptionalScore = None
    reciprocal_rank_at_k: OptionalScore = None
    ndcg_at_k: OptionalScore = None
    weighted_napfd: OptionalScore = None


class RunSummary(MeanScores):
    """The means of one run."""

    seed: int
    idle_builds: int  # builds in which no test fitted the budget


class ConfigSummary(MeanScores):
    """The means of one configuration over its seeds, and their spread."""

    policy: str
    parameters: str
    reward: str
    budget_mode: BudgetMode
    budget: float
    feedback: Feedback
    top_k: int | None = Field(default=None, exclude_if=lambda k: k is None)
    reference: bool  # the policy reads the current build's outcomes
    seeds: int
    nothing_ran: float  # the share of builds in which no test fitted the budget
    napfd_sd: MeanScore
    napfd_min: MeanScore
    napfd_max: MeanScore
    apfdc_sd: MeanScore
    apfdc_min: MeanScore
    apfdc_max: MeanScore


class BatchManifest(Document):
    """Consecutive seeds of one configuration, over one version of a history."""

    history: Sha256
    history_version: PositiveInt
    setting: RunConfig
    seeds: SeedRange
    tallies: tuple[RunSummary, ...]
    rows: FileRecord
    checkpoint: FileRecord | None  # a user's policy has none. The file is deleted once it is superseded
    package_version: str
    reclaimable: Reclaimable = False

    @model_validator(mode="after")
    def _check_one_summary_per_seed(self) -> Self:
        if [summary.seed for summary in self.tallies] != list(self.seeds.range):
            raise ValueError("`tallies` must have one entry per seed")
        return self


class ReplayManifest(Document):
    identity: Sha256
    history: HistoryManifest
    settings: tuple[RunConfig, ...] = Field(min_length=1)
    seeds: SeedRange
    rows: int
    summary: tuple[ConfigSummary, ...]
    files: dict[ResultsFileName, FileRecord]
    package_version: str
    requested_by: Requester | None = None  # the first writer's, for Dagster; not part of the identity
    reclaimable: Reclaimable = False
    policy_files: PolicyFiles = Field(default_factory=dict, exclude_if=lambda files: not files)

    @property
    def cached_digests(self) -> list[str]:
        return sorted({digest for files in self.policy_files.values() for digest in files.values()})


def compute_replay_identity(history_identity: str, configs: tuple[RunConfig, ...], seeds: SeedRange) -> str:
    return digest_json(
        [SCHEMA_VERSION, history_identity, [config.identity for config in configs], seeds.first, seeds.count]
    )
