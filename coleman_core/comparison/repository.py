"""Read-only access to stored comparisons. Imports neither scipy nor matplotlib.

    comparisons/ID/   report.html, tables/, figures/, frames/, complete.json (the manifest)

Each directory is published atomically.
"""

from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

import polars as pl
from pydantic import Field, PositiveInt

from coleman_core.comparison.options import ComparisonConfig
from coleman_core.policies import POLICIES
from coleman_core.replay.repository import truncate_digest
from coleman_core.store.artifacts import ManifestFile
from coleman_core.store.digests import digest_file, digest_json
from coleman_core.store.documents import SCHEMA_VERSION, Document, Identifier, Model, Sha256
from coleman_core.store.file_records import FileRecord, RelativePath, verify_files
from coleman_core.store.findings import Rule
from coleman_core.store.identifiers import list_visible_names
from coleman_core.store.workspace import Workspace

REPORT_FILENAME = "report.html"
_ROOT_DIRECTORY = "comparisons"

IDENTITY_RULE = Rule(
    "comparison.identity", "A report's identity or directory does not match its configuration and its replays."
)


class ComparisonInput(Model):
    """One version of a history, with the identities of that version and of its replay."""

    name: Identifier
    version: PositiveInt
    history: Sha256
    replay: Sha256


class ComparisonKey(Model):
    """Everything that determines the content of a report. The field names are stored and hashed."""

    edition: Sha256  # from `compute_generator_digest`
    question: ComparisonConfig
    inputs: tuple[ComparisonInput, ...] = Field(min_length=1)

    @property
    def identity(self) -> str:
        return digest_json([SCHEMA_VERSION, self.model_dump(mode="json")])


class ComparisonManifest(Document):
    identity: Sha256
    subject: ComparisonKey
    lead: str
    saving: str
    cautions: tuple[str, ...]
    files: dict[RelativePath, FileRecord]
    package_version: str


MANIFEST_FILE = ManifestFile("complete.json", ComparisonManifest)


@dataclass(frozen=True)
class Comparison:
    directory: Path
    manifest: ComparisonManifest

    @property
    def identity(self) -> str:
        return self.manifest.identity

    @property
    def config(self) -> ComparisonConfig:
        return self.manifest.subject.question

    @property
    def report(self) -> Path:
        return self.directory / REPORT_FILENAME

    @property
    def lead(self) -> str:
        return self.manifest.lead

    @property
    def saving(self) -> str:
        return self.manifest.saving

    @property
    def histories(self) -> list[str]:
        return [history_input.name for history_input in self.manifest.subject.inputs]

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        return {name: pl.read_parquet(path, glob=False) for name, path in self._find_files(".parquet").items()}

    @property
    def figures(self) -> dict[str, Path]:
        return self._find_files(".svg")

    def _find_files(self, suffix: str) -> dict[str, Path]:
        return {Path(name).stem: self.directory / name for name in self.manifest.files if name.endswith(suffix)}


@cache
def compute_generator_digest() -> str:
    """Hash the code, templates, library versions and policy summaries that generate a report.

    Only a generator with the same digest can reproduce a stored report.
    """
    package_directory = Path(__file__).parent
    paths = sorted([*package_directory.rglob("[!.]*.py"), *package_directory.rglob("templates/[!.]*")])
    library_versions = [version(name) for name in ("jinja2", "numpy", "polars", "scipy")]
    policy_summaries = {name: policy.summary for name, policy in POLICIES.items()}
    return digest_json([[*map(digest_file, paths)], library_versions, policy_summaries])


def get_table_filename(table_name: str) -> str:
    return f"frames/{table_name}.parquet"


def get_comparison_directory(workspace: Workspace, identity: str) -> Path:
    return workspace.output / _ROOT_DIRECTORY / truncate_digest(identity)


def list_comparison_directories(workspace: Workspace) -> list[Path]:
    """Reads no file. A directory's name identifies its comparison."""
    root = workspace.output / _ROOT_DIRECTORY
    return [root / name for name in list_visible_names(root) if (root / name).is_dir()]


def read_comparison(directory: Path) -> Comparison:
    """Load a comparison, and verify its manifest only."""
    manifest = MANIFEST_FILE.read(directory)
    is_valid = manifest.identity == manifest.subject.identity and directory.name == truncate_digest(manifest.identity)
    message = "the identity or the directory name does not match the configuration and the inputs"
    IDENTITY_RULE.require(is_valid, directory / MANIFEST_FILE.name, message)
    return Comparison(directory, manifest)


def open_comparison(directory: Path) -> Comparison:
    """Load a comparison, and verify its manifest and the checksum of every file."""
    comparison = read_comparison(directory)
    verify_files(directory, comparison.manifest.files)
    return comparison
