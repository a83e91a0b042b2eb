"""One interface to the files in a directory, a ZIP or tar archive, or a single file."""

# Pathlib and buffering cost more than reading a small JUnit report does.
# ruff: noqa: PTH111, PTH112, PTH113, PTH116, PTH123

import heapq
import lzma
import os
import posixpath
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import IO, NamedTuple, NoReturn, cast

from coleman_core.errors import ColemanError
from coleman_core.sources.spec import FileSelection

MAX_MEMBER_BYTES = 8 * 2**30
ZIP_MAGIC = b"PK\x03\x04"

# Tools create these in a project. Including them would change its pin whenever someone ran the tests by hand.
_IGNORED_NAMES = {".git", ".hg", ".svn", ".DS_Store", "__pycache__", ".venv", ".tox"}
_IGNORED_NAMES |= {".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"}
_REPOSITORY_NAMES = (".git", ".hg", ".svn")
# macOS writes a file's extended attributes under its name with this prefix.
_RESOURCE_FORK_PREFIX = "._"
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    NotImplementedError,
    UnicodeDecodeError,
)


class ArchiveMember(NamedTuple):
    name: str
    size: int
    executable: bool
    open: Callable[[], AbstractContextManager[IO[bytes]]]

    def read_bytes(self) -> bytes:
        with self.open() as stream:
            return stream.read()


@dataclass(frozen=True)
class SingleFile:
    """A tree of one member, whose name is empty."""

    path: str
    origin: str
    pinned: bool = False

    @property
    def visible_names(self) -> list[str]:
        return [""]

    def get_member(self, name: str) -> ArchiveMember:
        return create_file_member(name, self.path)


@dataclass(frozen=True)
class Directory:
    path: str
    origin: str
    pinned = False

    @cached_property
    def visible_names(self) -> list[str]:
        return [name for name in self._all_names if "/." not in f"/{name}"]

    @cached_property
    def hidden_names(self) -> list[str]:
        return [name for name in self._all_names if "/." in f"/{name}"]

    @cached_property
    def _all_names(self) -> list[str]:
        """Follow links, but list each file once: under a visible name if it has one, and else not as a link."""
        names: list[str] = []
        visited_paths: set[str] = set()
        pending = [(False, False, "", os.path.realpath(self.path), True)]
        while pending:
            is_hidden, _, name, real_path, is_directory = heapq.heappop(pending)
            if real_path in visited_paths:
                continue
            visited_paths.add(real_path)
            if not is_directory:
                names.append(name)
                continue
            with suppress(PermissionError) if is_hidden else nullcontext(), os.scandir(real_path) as entries:
                for entry in entries:
                    if entry.name not in _REPOSITORY_NAMES and not entry.name.startswith(_RESOURCE_FORK_PREFIX):
                        is_link, child_name = entry.is_symlink(), f"{name}/{entry.name}" if name else entry.name
                        path = os.path.realpath(entry.path) if is_link else entry.path
                        is_child_hidden = is_hidden or entry.name.startswith(".")
                        is_child_directory = os.path.isdir(path) if is_link else entry.is_dir()
                        heapq.heappush(pending, (is_child_hidden, is_link, child_name, path, is_child_directory))
        return sorted(names)

    def get_member(self, name: str) -> ArchiveMember:
        return create_file_member(name, f"{self.path}/{name}")

    def iter_members(self, selection: FileSelection) -> Iterator[ArchiveMember]:
        root = Path(self.path).resolve()
        # `Path.walk` lists a symlink to a directory among the files.
        for parent, directory_names, file_names in root.walk(on_error=_raise_error):
            directory_names[:] = set(directory_names) - _IGNORED_NAMES
            for path in (parent / name for name in set(file_names) - _IGNORED_NAMES):
                name = path.relative_to(root).as_posix()
                if selection.includes_path(name):
                    if not path.is_file() or (path.is_symlink() and not path.resolve().is_relative_to(root)):
                        raise create_link_error(root, name)
                    yield create_file_member(name, path)


@dataclass(frozen=True)
class ZipArchive:
    file: zipfile.ZipFile
    origin: str
    pinned: bool = False
    remote: bool = False

    @cached_property
    def visible_names(self) -> list[str]:
        names = (info.filename for info in self.file.infolist() if not info.is_dir())
        return sorted({name for name in names if not name.rpartition("/")[2].startswith(".")})

    @cached_property
    def hidden_names(self) -> list[str]:
        names = {info.filename for info in self.file.infolist() if not info.is_dir()}.difference(self.visible_names)
        return sorted(name for name in names if not name.rpartition("/")[2].startswith(_RESOURCE_FORK_PREFIX))

    def get_member(self, name: str) -> ArchiveMember:
        return self._create_member(name, self.file.getinfo(name))

    def iter_members(self, selection: FileSelection) -> Iterator[ArchiveMember]:
        for info in self.file.infolist():
            name = _normalize_member_name(info.filename, self.origin)
            if not info.is_dir() and selection.includes_path(name):
                if stat.S_ISLNK(info.external_attr >> 16):
                    raise create_link_error(self.origin, name)
                yield self._create_member(name, info)

    def _create_member(self, name: str, info: zipfile.ZipInfo) -> ArchiveMember:
        executable = bool(info.external_attr >> 16 & stat.S_IXUSR)
        return ArchiveMember(name, info.file_size, executable, partial(self._open_member, info))

    @contextmanager
    def _open_member(self, info: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
        """Reading to the end verifies the CRC, and never yields more than the size that the archive declares."""
        label = f"{info.filename} in {self.origin}"
        if info.file_size > MAX_MEMBER_BYTES:
            raise ColemanError(f"{label} exceeds the limit of 8 GiB per extracted member. Split it.")
        if info.flag_bits & 1:
            raise ColemanError(f"{label} is encrypted. Extract the archive, and use the extracted files.")
        with translate_archive_errors(self.origin):
            if not 0 <= info.header_offset < 2**48:
                raise zipfile.BadZipFile("a member's offset is out of range")
            with self.file.open(info) as stream:
                yield stream


@dataclass(frozen=True)
class TarArchive:
    file: tarfile.TarFile
    origin: str

    def iter_members(self, selection: FileSelection) -> Iterator[ArchiveMember]:
        entries = {_normalize_member_name(info.name, self.origin): info for info in self.file if not info.isdir()}
        for name, info in entries.items():
            if selection.includes_path(name):
                link_path = posixpath.join(posixpath.dirname(name) if info.issym() else "", info.linkname)
                target = entries.get(posixpath.normpath(link_path)) if info.issym() or info.islnk() else info
                if target is None or not target.isfile():
                    raise create_link_error(self.origin, name)
                executable = bool(target.mode & stat.S_IXUSR)
                yield ArchiveMember(name, target.size, executable, partial(self._open_member, target))

    def _open_member(self, info: tarfile.TarInfo) -> IO[bytes]:
        return cast(IO[bytes], self.file.extractfile(info))


# The trees whose members can be read by name. `origin` names one in messages, and `pinned` says that it was verified.
type FileTree = SingleFile | Directory | ZipArchive


@contextmanager
def open_archive(path: Path, origin: str) -> Iterator[ZipArchive | TarArchive]:
    # `zipfile.is_zipfile` also accepts a tar archive that ends with a jar.
    with path.open("rb") as file:
        is_zip = file.read(4) in (ZIP_MAGIC, b"PK\x05\x06")
    with translate_archive_errors(origin), zipfile.ZipFile(path) if is_zip else tarfile.open(path) as archive:
        yield ZipArchive(archive, origin) if isinstance(archive, zipfile.ZipFile) else TarArchive(archive, origin)


@contextmanager
def translate_archive_errors(origin: str) -> Iterator[None]:
    try:
        yield
    except _CORRUPTION_ERRORS as error:
        reason = str(error).partition("\n")[0].rstrip(":") or "unexpected end of file"
        raise ColemanError(f"{origin} is a truncated or corrupt archive ({reason}). Get a complete copy.") from error


def create_file_member(name: str, path: str | Path) -> ArchiveMember:
    status = os.stat(path)
    return ArchiveMember(name, status.st_size, bool(status.st_mode & stat.S_IXUSR), partial(_open_unbuffered, path))


def create_link_error(origin: object, name: str) -> ColemanError:
    return ColemanError(f"{origin}: {name} is not a file, or a link to a file in the same source. Exclude it.")


def write_reproducible_zip(members: Iterable[ArchiveMember], zip_path: Path, prefix: str = "") -> None:
    """Write a ZIP archive whose bytes depend only on the names, contents and executable bits of `members`."""
    # Uncompressed, because zlib implementations differ in their output.
    with zipfile.ZipFile(zip_path, "w") as archive:
        for member in sorted(members, key=lambda member: member.name):
            if member.name.encode(errors="ignore").decode() != member.name:
                raise ColemanError(f"The file name {member.name!a} is not UTF-8. Rename or exclude it.")
            info = zipfile.ZipInfo(f"{prefix}/{member.name}" if prefix else member.name)
            info.external_attr = (0o100755 if member.executable else 0o100644) << 16
            info.file_size = member.size
            with member.open() as source, archive.open(info, "w") as target:
                shutil.copyfileobj(source, target)


def expand_user_path(path: str) -> Path:
    """`Path.expanduser` raises for a "~name" that is not a user."""
    return Path(os.path.expanduser(path))


def is_file(path: Path) -> bool:
    """`Path.is_file` raises for a name that is too long."""
    return os.path.isfile(path)


def _normalize_member_name(name: str, origin: str) -> str:
    if name.startswith("/") or ".." in name.split("/"):
        raise ColemanError(f"{origin}: the member {name!r} is outside the archive's root. Use another archive.")
    return posixpath.normpath(name)


def _open_unbuffered(path: str | Path) -> IO[bytes]:
    return open(path, "rb", buffering=0)


def _raise_error(error: OSError) -> NoReturn:
    raise error
