"""Typed JSON documents: canonical, versioned, and carrying their own checksum in the field `seal`."""

import json
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

from coleman_core.errors import ColemanError, format_validation_error
from coleman_core.store.digests import digest_bytes, encode_canonical_json
from coleman_core.store.findings import Rule
from coleman_core.store.identifiers import IDENTIFIER_PATTERN

SCHEMA_VERSION = 1
MAX_DOCUMENT_BYTES = 64 * 2**20
CHECKSUM_FIELD = "seal"

Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
Identifier = Annotated[str, StringConstraints(pattern=IDENTIFIER_PATTERN)]

MISSING_FILE = Rule("store.missing-file", "A file that the store lists is not there.")
UNREADABLE_DOCUMENT = Rule("store.unreadable-document", "A document is not a JSON object, or is over 64 MiB.")
UNKNOWN_SCHEMA = Rule(
    "store.unknown-schema",
    "A document has no schema version, or one that this release does not know.",
    "Upgrade coleman if a newer release wrote it; otherwise restore the file from a backup.",
)
CHECKSUM_MISMATCH = Rule("store.broken-seal", "A document's bytes do not match the checksum that it carries.")
INVALID_DOCUMENT = Rule("store.invalid-document", "A document has a missing, unknown or impossible field.")


class Model(BaseModel):
    # Validators are built on first use, so that a command pays only for the models that it needs.
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Document(Model):
    schema_version: Literal[1] = 1


def encode_with_checksum(body: dict[str, object]) -> bytes:
    """The checksum detects corruption in a document that no other one references, such as `complete.json`."""
    return _append_checksum(body, encode_canonical_json(body))


def _append_checksum(body: dict[str, object], canonical_body: bytes) -> bytes:
    return encode_canonical_json({**body, CHECKSUM_FIELD: digest_bytes(canonical_body)}) + b"\n"


def encode_document(document: Document) -> bytes:
    data = encode_with_checksum(document.model_dump(mode="json"))
    if len(data) > MAX_DOCUMENT_BYTES:
        raise ColemanError(
            f"A {type(document).__name__} of {len(data):,} bytes exceeds the limit of 64 MiB per document. "
            "Split the work."
        )
    return data


def read_document[D: Document](path: Path, model: type[D]) -> D:
    MISSING_FILE.require(path.is_file(), path, "the file is missing")
    UNREADABLE_DOCUMENT.require(
        path.stat().st_size <= MAX_DOCUMENT_BYTES, path, "the document exceeds the limit of 64 MiB"
    )
    data = path.read_bytes()
    try:
        body = {**json.loads(data)}
        body.pop(CHECKSUM_FIELD, None)
        canonical_body = encode_canonical_json(body)
        expected_data = _append_checksum(body, canonical_body)
    except (ValueError, TypeError, RecursionError) as error:
        raise UNREADABLE_DOCUMENT.create_violation(path, "the file is not a JSON object") from error
    version = body.get("schema_version")
    UNKNOWN_SCHEMA.require(
        type(version) is int and version == SCHEMA_VERSION, path, f"schema_version is {version!r:.40}, not 1"
    )
    CHECKSUM_MISMATCH.require(expected_data == data, path, "the document was changed after it was written")
    try:
        return model.model_validate_json(canonical_body)
    except ValidationError as error:
        raise INVALID_DOCUMENT.create_violation(path, format_validation_error(error)) from error
