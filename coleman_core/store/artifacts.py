"""What all stored results share: how one is published, and how a kind of them is listed and validated."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from coleman_core.store.documents import Document, encode_document, read_document
from coleman_core.store.findings import Finding, Rule
from coleman_core.store.publish import create_staging_directory, publish_directory
from coleman_core.store.workspace import Workspace


@dataclass(frozen=True)
class ManifestFile[M: Document]:
    """The document that describes an artifact's directory."""

    name: str
    model: type[M]

    def read(self, directory: Path) -> M:
        return read_document(directory / self.name, self.model)


def publish_artifact[M: Document](
    workspace: Workspace, directory: Path, manifest_file: ManifestFile[M], write_files: Callable[[Path], M]
) -> M | None:
    """Publish `directory` atomically. `write_files` fills a staging directory and returns its manifest.

    Return that manifest, or None if another writer was first. The caller then loads and verifies that writer's result.
    """
    with create_staging_directory(workspace.output) as staging_directory:
        manifest = write_files(staging_directory)
        (staging_directory / manifest_file.name).write_bytes(encode_document(manifest))
        return manifest if publish_directory(staging_directory, directory) else None


@dataclass(frozen=True)
class ArtifactKind:
    """One directory of the output, such as `trials`. Both functions take the name of an entry, and only read."""

    validate: Callable[[Workspace, str], list[Finding]]
    # Every rule that `validate` can report, besides those of the store and the source cache.
    rules: tuple[Rule, ...]
    # The paths outside the entry that its validity depends on. It may raise `RuleViolationError`.
    list_references: Callable[[Workspace, str], Iterable[Path]]
