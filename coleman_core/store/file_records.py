"""A file's size and digest as a manifest records them, and their verification."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import NonNegativeInt, StringConstraints

from coleman_core.store.digests import digest_file
from coleman_core.store.documents import MISSING_FILE, Model, Sha256
from coleman_core.store.findings import Rule

# No component starts with a dot, so a manifest cannot point outside its directory.
RelativePath = Annotated[str, StringConstraints(pattern=r"^[^./][^/]*(/[^./][^/]*)*$")]

CHANGED_FILE = Rule("store.changed-file", "A file's bytes do not match the digest that was recorded for it.")


class FileRecord(Model):
    size: NonNegativeInt
    sha256: Sha256


def compute_file_record(path: Path) -> FileRecord:
    return FileRecord(size=path.stat().st_size, sha256=digest_file(path))


def compute_file_records(directory: Path) -> dict[str, FileRecord]:
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): compute_file_record(path) for path in paths}


def verify_file(path: Path, record: FileRecord) -> Path:
    MISSING_FILE.require(path.is_file(), path, "the file is missing")
    CHANGED_FILE.require(compute_file_record(path) == record, path, "the file was changed after it was written")
    return path


def verify_files(directory: Path, records: Mapping[str, FileRecord]) -> None:
    for relative_path, record in records.items():
        verify_file(directory / relative_path, record)
