"""Reads a trial's many small files with few system calls. If one is not intact, the store's reader says why."""

import os
import re
from pathlib import Path

from pydantic import ValidationError

from coleman_core.store.digests import digest_bytes
from coleman_core.store.documents import CHECKSUM_FIELD, SCHEMA_VERSION, Document, read_document
from coleman_core.store.file_records import FileRecord, verify_file

_MAX_BYTES = 2**16
_CHECKSUM_MEMBER = re.compile(rf'"schema_version":{SCHEMA_VERSION}(,"{CHECKSUM_FIELD}":"([0-9a-f]{{64}})")'.encode())


def read_small_file(path: str) -> bytes | None:
    """Return None if the file is large or cannot be read."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            data = os.read(descriptor, _MAX_BYTES)
        finally:
            os.close(descriptor)
    except OSError:
        return None
    return data if len(data) < _MAX_BYTES else None


def decode_intact_document[D: Document](data: bytes | None, model: type[D]) -> D | None:
    """The checksum covers the bytes around it, so it can be verified without encoding the document again."""
    if data and data.endswith(b"\n") and (match := _CHECKSUM_MEMBER.search(data)):
        body = data[: match.start(1)] + data[match.end(1) : -1]
        if digest_bytes(body).encode() == match[2]:
            try:
                return model.model_validate_json(body)
            except ValidationError:
                return None
    return None


def read_small_document[D: Document](path: str, model: type[D]) -> D:
    return decode_intact_document(read_small_file(path), model) or read_document(Path(path), model)


def verify_small_file(path: str, record: FileRecord) -> bytes | None:
    """Return the file's bytes if it is small."""
    data = read_small_file(path) if record.size < _MAX_BYTES else None
    if data is not None and len(data) == record.size and digest_bytes(data) == record.sha256:
        return data
    verify_file(Path(path), record)
    return None
