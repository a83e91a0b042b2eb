"""Opens and lists stored histories and declarations. Nothing here writes or downloads."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from coleman_core.errors import ColemanError
from coleman_core.history.models import (
    HistoryDeclaration,
    HistoryManifest,
    HistoryPart,
    TableName,
    compute_history_identity,
)
from coleman_core.sources.cache import get_cache_path
from coleman_core.store.documents import read_document
from coleman_core.store.file_records import verify_file
from coleman_core.store.findings import Rule, RuleViolationError
from coleman_core.store.identifiers import list_identifiers, list_visible_names, validate_identifier
from coleman_core.store.workspace import Workspace

if TYPE_CHECKING:
    import polars as pl

MANIFEST_NAME = "complete.json"
DECLARATION_NAME = "declared.json"

WRONG_IDENTITY = Rule("history.identity", "A version's identity does not match its sources, options and parent.")
MISPLACED_MANIFEST = Rule("history.misplaced", "A manifest is in the directory of another history or version.")


class Ancestor(NamedTuple):
    identity: str
    builds: int


@dataclass(frozen=True)
class History:
    """One version of a history. `root` contains a numbered directory for each version."""

    root: Path
    manifest: HistoryManifest

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def identity(self) -> str:
        return self.manifest.identity

    @property
    def directory(self) -> Path:
        return get_version_directory(self.root, self.manifest.version)

    @property
    def versions(self) -> range:
        """The numbers of this version and of the earlier ones that are stored."""
        return range(self.manifest.first_version, self.manifest.version + 1)

    @property
    def ancestors(self) -> Iterator[Ancestor]:
        """The earlier versions that a replay can resume from, newest first. Each is read on demand.

        An ancestor's native rows and changes are a prefix of this version's, and none of its groups has grown since.
        """
        manifest, stable_builds = self.manifest, self.manifest.counts.builds
        for version in reversed(self.versions[:-1]):
            if manifest.stable_builds is not None:
                stable_builds = min(stable_builds, manifest.stable_builds)
            manifest = read_version(self.root, version).manifest
            if manifest.counts.builds <= stable_builds:
                yield Ancestor(manifest.identity, manifest.counts.builds)

    def get_part_path(self, part: HistoryPart, table: TableName) -> Path:
        return get_version_directory(self.root, part.version) / f"{table}.parquet"

    def verify_parts(self, table: TableName, first_part: int = 0) -> None:
        for part in self.manifest.parts[first_part:]:
            verify_file(self.get_part_path(part, table), getattr(part, table))

    def scan(self, table: TableName) -> pl.LazyFrame:
        """Scan all parts of `table`. The native files are verified by `open_history`, and the others here."""
        from coleman_core.history.schemas import HISTORY_COLUMNS  # It loads Polars.

        if table != "native":
            self.verify_parts(table)
        rows = self.scan_parts(self.manifest.parts, table)
        return rows.select(*HISTORY_COLUMNS["jobs"]) if table == "jobs" else rows

    def scan_native(self) -> pl.LazyFrame:
        return self.scan("native")

    def scan_job_records(self) -> pl.LazyFrame:
        """Scan the jobs with every column of `JOB_RECORD_SCHEMA`."""
        self.verify_parts("jobs")
        return self.scan_parts(self.manifest.parts, "jobs")

    def scan_observations(self, offset: int, row_count: int) -> pl.LazyFrame:
        """Scan a range of rows, and verify only the parts from the one in which it starts."""
        parts = self.manifest.parts
        first_rows = [0, *accumulate(part.rows for part in parts[:-1])]
        index = bisect_right(first_rows, offset) - 1
        self.verify_parts("observations", index)
        return self.scan_parts(parts[index:], "observations").slice(offset - first_rows[index], row_count)

    def scan_parts(self, parts: Sequence[HistoryPart], table: TableName) -> pl.LazyFrame:
        """Scan the rows of `parts` without verifying them."""
        import polars as pl

        from coleman_core.history.schemas import JOB_RECORD_SCHEMA
        from coleman_core.tables.parquet import scan_parquet_files

        options = {"schema": JOB_RECORD_SCHEMA, "missing_columns": "insert"} if table == "jobs" else {}
        frames = []
        # One scan reads each run of complete parts.
        for (_, row_limit), run in groupby(parts, lambda part: (part.head and part.version, part.get_row_limit(table))):
            frame = scan_parquet_files([self.get_part_path(part, table) for part in run], **options)
            frames.append(frame if row_limit is None else frame.head(row_limit))
        return pl.concat(frames)

    def read_changes(self) -> pl.DataFrame:
        """Return the files that each build changed, as the columns BuildId, Path and OldPath, in that order."""
        changes = self.scan_job_records().select("changes", BuildId="build").drop_nulls()
        return (
            changes.explode("changes", empty_as_null=False)
            .unnest("changes")
            .select("BuildId", "Path", "OldPath")
            .collect()
        )

    def list_function_maps(self, workspace: Workspace) -> list[Path]:
        """Return the cached files of `--function-map`, newest build first. Each is named by its SHA-256 digest."""
        digests = self.scan_job_records().select("function_maps").drop_nulls().collect().to_series()
        newest_first = digests.explode(empty_as_null=False).reverse().unique(maintain_order=True)
        return [get_cache_path(workspace, digest) for digest in newest_first]


def get_history_directory(workspace: Workspace, name: str) -> Path:
    return workspace.output / "histories" / validate_identifier("history name", name)


def get_version_directory(root: Path, version: int) -> Path:
    return root / f"{version:06}"


def get_latest_version(root: Path) -> int:
    """Return 0 if there is no version."""
    return max((int(name) for name in list_visible_names(root) if name.isdecimal()), default=0)


def list_versions(root: Path) -> range:
    """Return the versions that the latest readable manifest builds on, and any after it."""
    latest_version = get_latest_version(root)
    for version in range(latest_version, 0, -1):
        with suppress(RuleViolationError):
            return range(read_version(root, version).manifest.first_version, latest_version + 1)
    return range(1, latest_version + 1)


def list_history_names(workspace: Workspace) -> list[str]:
    histories_directory = workspace.output / "histories"
    # Testing for version 1 avoids listing thousands of versions. It is absent after a prune.
    return [
        name
        for name in list_identifiers(histories_directory)
        if get_version_directory(histories_directory / name, 1).is_dir()
        or get_latest_version(histories_directory / name)
    ]


def read_version(root: Path, version: int) -> History:
    """Read a version, and verify only its manifest."""
    path = get_version_directory(root, version) / MANIFEST_NAME
    manifest = read_document(path, HistoryManifest)
    MISPLACED_MANIFEST.require(
        (manifest.name, manifest.version) == (root.name, version),
        path,
        f"the manifest belongs to {manifest.name}:{manifest.version}",
    )
    identity = compute_history_identity(
        manifest.parent, manifest.sources, manifest.options, manifest.reader_version, manifest.removed
    )
    WRONG_IDENTITY.require(manifest.identity == identity, path, "the identity does not match the sources and options")
    return History(root, manifest)


def resolve_version(workspace: Workspace, name: str) -> tuple[Path, int]:
    """Return the root directory and the version number that `NAME` or `NAME:VERSION` refers to."""
    name, colon, version_text = name.partition(":")
    root = get_history_directory(workspace, name)
    latest_version = get_latest_version(root)
    if not latest_version:
        stored_names = ", ".join(list_history_names(workspace)[:20]) or "none"
        raise ColemanError(
            f"There is no history {name!r} (stored: {stored_names}). Add one with `coleman history add`."
        )
    if not colon:
        return root, latest_version
    versions = list_versions(root)
    if not (version_text.isdecimal() and int(version_text) in versions):
        raise ColemanError(
            f"The history {name} has no version {version_text!r}. Its versions are {versions[0]} to {versions[-1]}."
        )
    return root, int(version_text)


def open_history(workspace: Workspace, name: str, version: int | None = None) -> History:
    """Read a version, and verify its manifest and native files, but not its sources."""
    history = read_version(*resolve_version(workspace, name if version is None else f"{name}:{version}"))
    history.verify_parts("native")
    return history


def read_latest_version(workspace: Workspace, name: str) -> History:
    """Read a history for a listing, and verify only its manifest."""
    return read_version(*resolve_version(workspace, name))


def get_declaration_path(workspace: Workspace, name: str) -> Path:
    return get_history_directory(workspace, name) / DECLARATION_NAME


def read_declaration(workspace: Workspace, name: str) -> HistoryDeclaration:
    path = get_declaration_path(workspace, name)
    declaration = read_document(path, HistoryDeclaration)
    MISPLACED_MANIFEST.require(declaration.name == name, path, f"the declaration belongs to {declaration.name}")
    return declaration


def list_declared_names(workspace: Workspace) -> list[str]:
    """List the histories that are declared and not yet imported."""
    histories_directory = workspace.output / "histories"
    return [
        name
        for name in list_identifiers(histories_directory)
        if (histories_directory / name / DECLARATION_NAME).is_file()
        and not get_latest_version(histories_directory / name)
    ]


def load_declaration(workspace: Workspace, name: str) -> HistoryDeclaration:
    """Return the sources and options of the latest version or, if there is none, of the stored declaration."""
    if get_declaration_path(workspace, name).exists() and not get_latest_version(
        get_history_directory(workspace, name)
    ):
        return read_declaration(workspace, name)
    manifest = read_latest_version(workspace, name).manifest
    options = manifest.options.model_copy(update={"conventions": {}})
    return HistoryDeclaration(name=name, sources=manifest.sources, options=options)
