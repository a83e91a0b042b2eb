"""Read-only access to stored fault comparisons. Imports neither scipy nor matplotlib.

fault-comparisons/ID/   report.html, tables/, figures/, frames/, inputs/, complete.json (the manifest)
"""

import shlex
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import polars as pl
from pydantic import Field

from coleman_core.comparison.repository import REPORT_FILENAME, compute_generator_digest, get_table_filename
from coleman_core.fault_comparison.options import FaultMetric
from coleman_core.replay.repository import truncate_digest
from coleman_core.store.artifacts import ManifestFile
from coleman_core.store.digests import digest_file, digest_json
from coleman_core.store.documents import SCHEMA_VERSION, Document, Identifier, Model, Sha256, read_document
from coleman_core.store.file_records import FileRecord, RelativePath, verify_files
from coleman_core.store.findings import Rule
from coleman_core.store.workspace import Workspace

ROOT_DIRECTORY = "fault-comparisons"
# Computing these needs Git or the user's code, so validation takes them as given.
CHANGES_FILE, ORDERS_FILE = "inputs/changes.json", "inputs/orders.json"

IDENTITY_RULE = Rule(
    "fault-comparison.identity", "A fault comparison's identity or directory does not match its options and its inputs."
)


class CellInput(Model):
    """One cell of one trial, with the identities of what the report read."""

    trial: Identifier
    cell: Identifier
    dataset: Sha256 | None
    coverage: Sha256 | None = None


class UserTechniqueInput(Model):
    name: str
    # The file's digest in the source cache.
    sha256: Sha256
    sees_fix: bool | None
    # The digests of the user's cached modules, by relative path.
    modules: dict[RelativePath, Sha256] = Field(default_factory=dict, exclude_if=lambda modules: not modules)

    @property
    def version(self) -> str:
        return digest_json([self.sha256, self.modules]) if self.modules else self.sha256

    @property
    def files(self) -> dict[str, str]:
        """The digests of the technique's file and of its modules, by relative path."""
        return self.modules | {self.name: self.sha256}


class FaultComparisonKey(Model):
    """Everything that determines the content of a report. The field names are stored and hashed."""

    generator: Sha256
    # The built-in ones that were named. If none is, the report has all that apply.
    techniques: tuple[str, ...]
    user_techniques: tuple[UserTechniqueInput, ...]
    # The digest of `ORDERS_FILE`, which covers whatever a user's technique imports or reads.
    orders: Sha256
    metric: FaultMetric | None
    level: float = Field(gt=0, lt=0.5)
    inputs: tuple[CellInput, ...] = Field(min_length=1)

    @property
    def identity(self) -> str:
        return digest_json([SCHEMA_VERSION, self.model_dump(mode="json")])

    @property
    def trials(self) -> list[str]:
        return sorted({each.trial for each in self.inputs})

    @property
    def cached_digests(self) -> list[str]:
        return sorted({digest for technique in self.user_techniques for digest in technique.files.values()})

    def list_arguments(self, user_paths: list[str]) -> list[str]:
        """Return the arguments of `coleman` that reproduce the comparison."""
        arguments = ["faults", "compare", *self.trials]
        for technique in (*self.techniques, *user_paths):
            arguments += ["--technique", technique]
        return [*arguments, *(["--metric", self.metric] if self.metric else []), "--level", str(self.level)]

    def format_command(self) -> str:
        return shlex.join(["coleman", *self.list_arguments([each.name for each in self.user_techniques])])


class FaultComparisonManifest(Document):
    identity: Sha256
    subject: FaultComparisonKey
    lead: str
    cautions: tuple[str, ...]
    files: dict[RelativePath, FileRecord]
    package_version: str


MANIFEST_FILE = ManifestFile("complete.json", FaultComparisonManifest)


class StoredChanges(Document):
    changes: dict[Identifier, dict[str, list[int]]]


class StoredOrders(Document):
    # By technique, then by cell.
    orders: dict[str, dict[Identifier, list[str]]]


@dataclass(frozen=True)
class FaultComparison:
    directory: Path
    manifest: FaultComparisonManifest

    @property
    def identity(self) -> str:
        return self.manifest.identity

    @property
    def report(self) -> Path:
        return self.directory / REPORT_FILENAME

    @property
    def lead(self) -> str:
        return self.manifest.lead

    @property
    def scores(self) -> pl.DataFrame:
        return pl.read_parquet(self.directory / get_table_filename("scores"), glob=False)

    def read_orders(self) -> StoredOrders:
        return read_document(self.directory / ORDERS_FILE, StoredOrders)

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        names = (name for name in self.manifest.files if name.endswith(".parquet"))
        return {Path(name).stem: pl.read_parquet(self.directory / name, glob=False) for name in names}


@cache
def compute_fault_generator_digest() -> str:
    """Only a generator with the same digest can reproduce a stored report."""
    paths = sorted(Path(__file__).parent.rglob("[!.]*.py"))
    return digest_json([compute_generator_digest(), *map(digest_file, paths)])


def get_fault_comparison_directory(workspace: Workspace, identity: str) -> Path:
    return workspace.output / ROOT_DIRECTORY / truncate_digest(identity)


def read_fault_comparison(directory: Path) -> FaultComparison:
    """Load a comparison, and verify its manifest only."""
    manifest = MANIFEST_FILE.read(directory)
    is_valid = manifest.identity == manifest.subject.identity and directory.name == truncate_digest(manifest.identity)
    message = "the identity or the directory name does not match the options and the inputs"
    IDENTITY_RULE.require(is_valid, directory / MANIFEST_FILE.name, message)
    return FaultComparison(directory, manifest)


def open_fault_comparison(directory: Path) -> FaultComparison:
    """Load a comparison, and verify its manifest and the checksum of every file."""
    comparison = read_fault_comparison(directory)
    verify_files(directory, comparison.manifest.files)
    return comparison
