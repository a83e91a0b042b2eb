"""A source as a recipe specifies it, and as a plan pins it."""
# ruff: noqa: RUF012 (pydantic copies a mutable default for each instance)

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, NonNegativeInt, StringConstraints, model_validator

from coleman_core.store.documents import Model, Sha256

SOURCE_KINDS = ("path", "git", "url", "maven", "pypi", "installed")
_LICENSE_FILE = re.compile(r"(licen[cs]e|notice|copying|copyright)[^/]*", re.IGNORECASE)


def sort_unique[T: str](values: Iterable[T]) -> list[T]:
    return sorted(set(values))


def _validate_relative_path(path: str) -> str:
    parts = PurePosixPath(path).parts
    # A colon would split the import path or class path that this becomes part of.
    if path.startswith("/") or ".." in parts or re.search(r"[:\x00\n]", path):
        raise ValueError(f"{path!r} must be a relative path without '..' or ':'")
    return "/".join(parts)


def _reject_credentials(url: str) -> str:
    parts = urlsplit(url)
    if parts.password or (parts.username and parts.scheme.startswith("http")):
        raise ValueError(
            "the URL contains credentials, which would be stored with the evidence; use a credential helper"
        )
    return url


NonEmptyText = Annotated[str, StringConstraints(min_length=1, pattern=r"^[^\x00]*$")]
ContainedPath = Annotated[str, AfterValidator(_validate_relative_path)]
PathPatterns = Annotated[list[ContainedPath], AfterValidator(sort_unique)]
PublicUrl = Annotated[NonEmptyText, AfterValidator(_reject_credentials)]


class FileSelection(Model):
    root: ContainedPath = ""
    include: PathPatterns = []
    exclude: PathPatterns = []

    def includes_path(self, name: str) -> bool:
        """A pattern matches files, and everything under a matching directory. License files are always included."""
        if _LICENSE_FILE.fullmatch(name):
            return True
        is_under_root = not self.root or name.startswith(f"{self.root}/")
        return (
            _matches_any_pattern(name, self.include) if self.include else is_under_root
        ) and not _matches_any_pattern(name, self.exclude)


def _matches_any_pattern(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}/*") for pattern in patterns)


class SourceSpec(FileSelection):
    path: NonEmptyText | None = None
    git: PublicUrl | None = None
    commit: Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{40}$")] | None = None
    url: Annotated[PublicUrl, StringConstraints(pattern=r"^https?://")] | None = None
    maven: Annotated[str, StringConstraints(pattern=r"^\w[\w.+-]*(:\w[\w.+-]*){2,3}$")] | None = None
    pypi: Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*==\w[\w.!+-]*$")] | None = None
    installed: NonEmptyText | None = None
    sha256: Sha256 | None = None
    size: NonNegativeInt | None = None
    machine: Literal["x86_64", "arm64"] | None = None
    licence: NonEmptyText | None = None

    @model_validator(mode="after")
    def _validate_kind_and_pin(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in SOURCE_KINDS) != 1:
            raise ValueError(f"give exactly one of {', '.join(SOURCE_KINDS)}")
        if (self.git is None) != (self.commit is None):
            raise ValueError("git and commit go together")
        if self.sha256 is None and (self.url or self.maven or self.pypi):
            raise ValueError(f"{self.origin} needs its sha256")
        return self

    @property
    def origin(self) -> str:
        location = next(value for kind in SOURCE_KINDS if (value := getattr(self, kind)))
        return f"{location} at {self.commit}" if self.commit else str(location)


class PinnedSource(FileSelection):
    """A cached file. It is an archive whose selection is extracted or, if `file` is set, one file of that name."""

    origin: str
    sha256: Sha256
    file: ContainedPath | None = None
    machine: str | None = None

    @property
    def search_path_entry(self) -> str:
        """The entry for the import path or class path, relative to the extraction directory."""
        return self.file or self.root
