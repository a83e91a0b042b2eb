"""The stored documents of a history. Their field names are part of the store's format."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, get_args

from pydantic import Field, NonNegativeInt, PositiveInt

from coleman_core.history.format_registry import FORMATS, SOURCE_KINDS
from coleman_core.store.digests import digest_json
from coleman_core.store.documents import SCHEMA_VERSION, Document, Identifier, Model, Sha256
from coleman_core.store.file_records import FileRecord

ExecutionOutcome = Literal["passed", "failed", "not_run", "unknown"]
ColumnRole = Literal["build", "test", "duration", "outcome", "position", "group", "time"]
DurationUnit = Literal["ns", "us", "ms", "s", "min", "h"]
TableName = Literal["observations", "jobs", "native"]
UnixSeconds = Annotated[int, Field(ge=0, lt=2**37)]
JobOrder = Literal["numeric", "timestamp", "natural", "file"]
VerificationMethod = Literal["pin", "archive-pin", "crc", "unpinned"]
if TYPE_CHECKING:  # A type checker cannot evaluate a computed `Literal`.
    FormatName = str
    SourceKind = str
else:
    FormatName = Literal[*FORMATS]
    SourceKind = Literal[*SOURCE_KINDS]

# Increment this whenever the same sources and options can yield different rows, as after a fix to a parser.
READER_VERSION = 2

TABLE_NAMES: tuple[TableName, ...] = get_args(TableName)


class ImportOptions(Model):
    """Everything besides the source bytes that determines the rows."""

    columns: dict[ColumnRole, str] = Field(default_factory=dict)
    # The meaning of user-defined words or numbers in the outcome column.
    outcomes: dict[str, ExecutionOutcome] = Field(default_factory=dict)
    context: tuple[str, ...] = ()
    unit: DurationUnit | None = None
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["day-first", "month-first"] | None = Field(default=None, exclude_if=lambda order: not order)
    # Set by the importer, and not by users: see `tables.conventions`.
    conventions: dict[str, str] = Field(default_factory=dict, exclude_if=lambda conventions: not conventions)
    encoding: str | None = None
    by: Literal["test", "class"] = "test"
    jobs: tuple[str, ...] | None = None
    generated: bool = False


class HistorySource(Model):
    kind: SourceKind
    sha256: Sha256
    size: NonNegativeInt
    # A file name or an archive's URL. It is informational, and is never opened.
    origin: str
    member: str | None = None
    crc32: NonNegativeInt | None = None
    checked: VerificationMethod = "unpinned"
    # Reports are cached as one compressed bundle, whose bytes depend on its writer. This digest does not.
    reports: Sha256 | None = None


class SourceFile(NamedTuple):
    """A source and the staged or cached file with its bytes."""

    source: HistorySource
    path: Path
    # The name of the file in messages.
    label: str


class ChangedPath(NamedTuple):
    """Both paths are relative to the repository. `old_path` is set if the file was renamed."""

    path: str
    old_path: str | None = None


class HistoryDeclaration(Document):
    """The content of `declared.json`: a history whose sources are cached, and which can be imported by name."""

    name: Identifier
    sources: tuple[HistorySource, ...] = Field(min_length=1)
    options: ImportOptions


class ExclusionCounts(Model):
    outside_jobs: NonNegativeInt
    not_run: NonNegativeInt
    unknown_outcome: NonNegativeInt
    unavailable_duration: NonNegativeInt


class OutcomeCounts(Model):
    passed: NonNegativeInt
    failed: NonNegativeInt
    not_run: NonNegativeInt
    unknown: NonNegativeInt


class RowCounts(Model):
    input_rows: NonNegativeInt
    observed: NonNegativeInt
    duplicates: NonNegativeInt
    replayable: NonNegativeInt
    excluded: ExclusionCounts
    outcomes: OutcomeCounts
    jobs: NonNegativeInt
    builds: NonNegativeInt
    failing_builds: NonNegativeInt


class PartHead(Model):
    """The number of leading rows in two of a part's files."""

    jobs: NonNegativeInt
    native: NonNegativeInt


class HistoryPart(Model):
    """The three Parquet files in one version's directory. A history's table is the concatenation of its parts."""

    version: PositiveInt
    rows: NonNegativeInt
    observations: FileRecord
    jobs: FileRecord
    native: FileRecord
    # If set, a later version replaced the last jobs of these files, and `rows` counts the observations that remain.
    head: PartHead | None = Field(default=None, exclude_if=lambda head: head is None)

    def get_row_limit(self, table: TableName) -> int | None:
        if self.head is None:
            return None
        return {"observations": self.rows, "jobs": self.head.jobs, "native": self.head.native}[table]


class HistoryManifest(Document):
    """The content of one version's `complete.json`."""

    name: Identifier
    version: PositiveInt
    # Removing builds deletes the earlier versions, and starts again with a version that has no parent.
    first_version: PositiveInt = Field(default=1, exclude_if=lambda version: version == 1)
    identity: Sha256
    parent: Sha256 | None
    package: str
    # It is not serialized at 1, so that older manifests, and their copies in replays, encode to the same bytes.
    reader_version: PositiveInt = Field(default=1, exclude_if=lambda version: version == 1)
    # These six describe what this version added; the others describe the history up to this version.
    sources: tuple[HistorySource, ...] = Field(min_length=1)
    options: ImportOptions
    format: FormatName
    order: JobOrder
    # The number of the parent's leading builds whose rows, changes and groups stay the same. None if all do.
    stable_builds: NonNegativeInt | None = Field(default=None, exclude_if=lambda count: count is None)
    # In the first version: a key for each job that was removed, so that no merge or table adds it again.
    removed: tuple[str, ...] = Field(default=(), exclude_if=lambda keys: not keys)
    # By label, in Unix seconds: when this version's new jobs of reports were added, if they have no start time.
    # After a removal, the first version has those of the remaining jobs.
    added_times: dict[str, UnixSeconds] = Field(default_factory=dict, exclude_if=lambda times: not times)
    counts: RowCounts
    grouped: bool
    content: Sha256
    parts: tuple[HistoryPart, ...] = Field(min_length=1)
    evidence: Literal["posthoc-source-job-serial-simulation"] = "posthoc-source-job-serial-simulation"
    admission: Literal["blocked_missing_temporal_evidence"] = "blocked_missing_temporal_evidence"
    generalization: Literal["insufficient_evidence"] = "insufficient_evidence"

    @property
    def context(self) -> tuple[str, ...]:
        return self.options.context

    @property
    def generated(self) -> bool:
        return self.options.generated


def compute_history_identity(
    parent: str | None,
    sources: Sequence[HistorySource],
    options: ImportOptions,
    reader_version: int = 1,
    removed: Sequence[str] = (),
) -> str:
    """Replays are keyed by the identity, so it must differ if another reader parsed the same sources."""
    return digest_json(
        {
            "schema_version": SCHEMA_VERSION,
            "parent": parent,
            "sources": [[source.kind, source.reports or source.sha256] for source in sources],
            # Defaults are excluded, so that an option added in a later release changes no identity.
            "options": options.model_dump(mode="json", exclude_defaults=True),
            **({} if reader_version == 1 else {"reader_version": reader_version}),
            **({"removed": list(removed)} if removed else {}),
        }
    )
