"""Extracts a pinned source into the read-only files that a role sees."""

import posixpath
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from coleman_core.errors import ColemanError
from coleman_core.sources.archives import ArchiveMember, create_file_member, open_archive
from coleman_core.sources.spec import PinnedSource

MAX_EXTRACTED_BYTES = 8 * 2**30
MAX_EXTRACTED_FILES = 200_000


def validate_source_files(path: Path, pinned: PinnedSource) -> None:
    """Raise unless the file at `path` can be extracted, and has at least one selected file under `pinned.root`."""
    with open_members(path, pinned) as members:
        if not any(member.name.startswith(f"{pinned.root}/" if pinned.root else "") for member in members):
            location = f" under {pinned.root}" if pinned.root else ""
            raise ColemanError(f"{pinned.origin} has no files{location}. Check its root, include and exclude.")


def extract_source(path: Path, pinned: PinnedSource, destination: Path) -> None:
    """Create only regular files and directories, so that no link leads out of `destination`."""
    with open_members(path, pinned) as members:
        for directory in sorted({(destination / member.name).parent for member in members}):
            directory.mkdir(parents=True, exist_ok=True)
        for member in members:
            with member.open() as source, (destination / member.name).open("xb") as target:
                shutil.copyfileobj(source, target)
            (destination / member.name).chmod(0o555 if member.executable else 0o444)


def validate_members(members: list[ArchiveMember], origin: object) -> None:
    if len(members) > MAX_EXTRACTED_FILES or sum(member.size for member in members) > MAX_EXTRACTED_BYTES:
        raise ColemanError(f"{origin} exceeds the limit of 8 GiB or 200,000 files. Narrow it with include or exclude.")
    names = {member.name for member in members}
    parents = map(PurePosixPath, set(map(posixpath.dirname, names)))
    directory_names = {str(ancestor) for parent in parents for ancestor in (parent, *parent.parents)}
    if len(names) < len(members) or names & directory_names:
        raise ColemanError(f"{origin} has two members with the same name. Use another archive.")


@contextmanager
def open_members(path: Path, pinned: PinnedSource) -> Iterator[list[ArchiveMember]]:
    if pinned.file:
        members = [create_file_member(pinned.file, path)]
        validate_members(members, pinned.origin)
        yield members
    else:
        with open_archive(path, pinned.origin) as archive:
            members = list(archive.iter_members(pinned))
            validate_members(members, pinned.origin)
            yield members
