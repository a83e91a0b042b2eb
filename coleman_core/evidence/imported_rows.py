"""An imported cell's rows in canonical form, duplicates included, from which its dataset is computed."""

import json
import re
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

import polars as pl
from pydantic import model_validator

from coleman_core.errors import ColemanError
from coleman_core.evidence.harness_protocol import CaseOutcome, Nanoseconds
from coleman_core.evidence.observations import ElapsedStatus
from coleman_core.evidence.schemas import ROW_SCHEMA
from coleman_core.harnesses.base import Role
from coleman_core.sources.spec import NonEmptyText
from coleman_core.store.digests import digest_bytes
from coleman_core.store.documents import (
    CHECKSUM_FIELD,
    MAX_DOCUMENT_BYTES,
    SCHEMA_VERSION,
    Document,
    Model,
    read_document,
)
from coleman_core.store.findings import Rule

CONFLICTING_ROWS = Rule("evidence.conflicting-rows", "Imported rows give one test two different results in one role.")


class ImportedRow(Model):
    test: NonEmptyText
    role: Role
    outcome: CaseOutcome
    elapsed_ns: Nanoseconds | None
    elapsed_status: ElapsedStatus
    capture_started: Nanoseconds | None
    capture_finished: Nanoseconds | None
    diagnostic: str | None

    @model_validator(mode="after")
    def _validate_times(self) -> Self:
        if (self.elapsed_ns is None) == (self.elapsed_status == "observed"):
            raise ValueError(f"elapsed_status is {self.elapsed_status}, but elapsed_ns is {self.elapsed_ns}")
        if self.capture_finished is not None and (self.capture_started or 0) > self.capture_finished:
            raise ValueError("capture_finished is before capture_started")
        return self


class ImportedRows(Document):
    rows: list[ImportedRow]


class ImportedOrder(Document):
    """The tests in the order of the report's rows for the buggy role."""

    tests: list[NonEmptyText]


def find_conflicting_row(rows: pl.DataFrame) -> dict[str, Any] | None:
    is_duplicate = pl.struct("test", "role").is_duplicated()
    conflicts = rows.filter(is_duplicate).unique(maintain_order=True).filter(is_duplicate)
    return conflicts.row(0, named=True) if len(conflicts) else None


def encode_imported_rows(rows: pl.DataFrame) -> bytes:
    """Return what `encode_document` gives for the `ImportedRows` of `rows`, without an object for each row."""
    text = rows.select(sorted(rows.columns)).write_json()
    # Canonical JSON is ASCII. Polars escapes only control characters, quotes and backslashes.
    if not text.isascii() or "\x7f" in text:
        text = re.sub(r"[^\x00-\x7e]+", lambda match: json.dumps(match[0])[1:-1], text)
    members = f'{{"rows":{text},"schema_version":{SCHEMA_VERSION}'.encode()
    data = members + f',"{CHECKSUM_FIELD}":"{digest_bytes(members + b"}")}"}}\n'.encode()
    if len(data) > MAX_DOCUMENT_BYTES:
        raise ColemanError(
            f"A cell's rows take {len(data):,} bytes, which exceeds the limit of 64 MiB. Split the cell."
        )
    return data


def read_imported_rows(path: Path) -> pl.DataFrame:
    rows = read_document(path, ImportedRows).rows
    frame = pl.DataFrame({name: list(map(attrgetter(name), rows)) for name in ROW_SCHEMA}, ROW_SCHEMA)
    CONFLICTING_ROWS.require(find_conflicting_row(frame) is None, path, "one test has two results in one role")
    return frame
