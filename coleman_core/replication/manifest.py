"""The manifest of a package, and the names that its files may have."""

import re
from pathlib import Path, PurePosixPath
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from coleman_core.artifact_kinds import ARTIFACT_KINDS, StoreEntry
from coleman_core.store.documents import Document, Identifier, Sha256
from coleman_core.store.file_records import FileRecord, RelativePath
from coleman_core.store.identifiers import IDENTIFIER_PATTERN
from coleman_core.store.workspace import Workspace

MANIFEST_NAME, README_NAME = "package.json", "README.md"
# The directory, in the archive and in the importing workspace, of the files that are no part of the store.
PACKAGE_DIRECTORY = "replication"

_CODE_DIGEST_LENGTH = 12
_IDENTIFIER = IDENTIFIER_PATTERN.strip("^$")
_FILE_NAME = re.compile(
    rf"output/({'|'.join(ARTIFACT_KINDS)})/{_IDENTIFIER}/.+|cache/sha256/[0-9a-f]{{2}}/[0-9a-f]{{64}}"
    rf"|{PACKAGE_DIRECTORY}/(code|recipes)/.+|{re.escape(README_NAME)}"
)


def _validate_file_name(name: str) -> str:
    if not _FILE_NAME.fullmatch(name) or "\0" in name:
        raise ValueError(f"a package cannot hold the file {name!r:.100}")
    return name


class PackageManifest(Document):
    files: dict[Annotated[RelativePath, AfterValidator(_validate_file_name)], FileRecord]
    # The trial that defines each cell of the importing workspace.
    cells: dict[Identifier, Identifier] = Field(default_factory=dict)
    # The author's index of each trial from which paths were removed, or None if it had none.
    redacted_trials: dict[Identifier, Sha256 | None] = Field(default_factory=dict)
    package_version: str

    @model_validator(mode="after")
    def _validate_directories(self) -> Self:
        if self.files.keys() & {str(parent) for name in self.files for parent in PurePosixPath(name).parents}:
            raise ValueError("a name is both a file and a directory")
        return self

    @property
    def entries(self) -> list[StoreEntry]:
        """A kind comes after those that it references."""
        entries = {StoreEntry(*name.split("/")[1:3]) for name in self.files if name.startswith("output/")}
        return sorted(entries, key=lambda entry: (list(ARTIFACT_KINDS).index(entry.directory), entry.name))

    def list_names(self, directory: str) -> list[str]:
        return [entry.name for entry in self.entries if entry.directory == directory]


def get_package_directory(workspace: Workspace) -> Path:
    return workspace.home / PACKAGE_DIRECTORY


def format_code_label(digest: str, name: str) -> str:
    """Return the name in messages of one version of a user's policy."""
    return f"{name} ({digest[:_CODE_DIGEST_LENGTH]})"


def format_code_path(digest: str, name: str) -> str:
    """Return the path in the package's directory of a user's policy or technique. Several may share a name."""
    return f"code/{digest[:_CODE_DIGEST_LENGTH]}/{name}"
