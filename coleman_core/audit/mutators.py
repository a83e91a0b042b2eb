"""Mutators of stored files. All but `replace_file`, `remove_path` and `swap_paths` keep the digests consistent."""

import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from coleman_core.evidence.captures import MARKER_FILE, CaptureManifest, StartMarker
from coleman_core.evidence.datasets import DatasetManifest
from coleman_core.evidence.index import IndexDocument
from coleman_core.evidence.plans import CellContext, TrialPlan
from coleman_core.evidence.repository import compute_identity
from coleman_core.store.documents import Document, encode_with_checksum, read_document
from coleman_core.store.file_records import compute_file_record
from coleman_core.store.findings import RuleViolationError

DocumentBody = dict[str, Any]
Mutator = Callable[[Path], object]
# By expected finding ID: the name, path pattern and mutator of each fault.
MutationsByRule = dict[str, list[tuple[str, str, Mutator]]]

_MODELS_WITH_IDENTITY: dict[str, type[Document]] = {
    "plan.json": TrialPlan,
    "context.json": CellContext,
    MARKER_FILE: StartMarker,
    "capture.json": CaptureManifest,
    "dataset.json": DatasetManifest,
    "index/*.json": IndexDocument,
}


class Fault(NamedTuple):
    name: str
    expects: str
    # A glob relative to the output directory. `mutate` receives its first match.
    path_pattern: str
    mutate: Mutator


def build_faults(subject: str, mutations: MutationsByRule) -> list[Fault]:
    return [
        Fault(f"{subject}: {name}", finding_id, path_pattern, mutate)
        for finding_id, entries in mutations.items()
        for name, path_pattern, mutate in entries
    ]


def find_first_path(directory: Path, pattern: str) -> Path:
    return min(directory.glob(pattern))


def get_entry_directory(path: Path) -> Path:
    """Return the trial, history, set of replays, report or audit that contains `path`."""
    return next(ancestor for ancestor in (path, *path.parents) if ancestor.parents[1].name == "output")


def get_home_directory(path: Path) -> Path:
    return get_entry_directory(path).parents[2]


def replace_file(path: Path, data: bytes) -> None:
    """Unlink first, because a copy of the fixture store consists of hard links to it."""
    path.unlink(missing_ok=True)
    path.write_bytes(data)


def remove_path(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def swap_paths(first: Path, second: Path) -> None:
    temporary_path = first.rename(first.with_name(".swapped"))
    second.rename(first)
    temporary_path.rename(second)


def read_body(path: Path) -> DocumentBody:
    body: DocumentBody = json.loads(path.read_bytes())
    del body["seal"]
    return body


def rewrite_and_update_digests(path: Path, data: bytes) -> None:
    """Replace a file and its duplicates, then recursively update each document of the entry that references it."""
    entry, old_data, old_references = get_entry_directory(path), path.read_bytes(), _list_reference_values(path)
    for duplicate in entry.rglob(f"*{path.suffix}"):
        if not duplicate.is_symlink() and duplicate.read_bytes() == old_data:
            replace_file(duplicate, data)
    replacements = [
        (old_value, new_value)
        for old_value, new_value in zip(old_references, _list_reference_values(path), strict=False)
        if old_value != new_value
    ]
    path.rename(path.with_stem(_substitute_values(path.stem, replacements)))

    def is_stale(document_path: Path) -> bool:
        body = read_body(document_path)
        return bool(_substitute_values(body, replacements) != body)

    while stale_path := next(filter(is_stale, entry.rglob("*.json")), None):
        rewrite_and_update_digests(
            stale_path, encode_with_checksum(_substitute_values(read_body(stale_path), replacements))
        )


def edit_document(edit_body: Callable[[DocumentBody], object]) -> Mutator:
    def mutate(path: Path) -> None:
        edit_body(body := read_body(path))
        rewrite_and_update_digests(path, encode_with_checksum(body))

    return mutate


def set_fields(object_path: str = "", /, **values: object) -> Mutator:
    """Return a mutator that updates the object at the dotted `object_path`, such as `parts.0`."""

    def update_fields(body: Any) -> None:
        for key in filter(None, object_path.split(".")):
            body = body[int(key) if key.isdecimal() else key]
        body.update(values)

    return edit_document(update_fields)


def transform_bytes(transform: Callable[[bytes], bytes]) -> Mutator:
    return lambda path: rewrite_and_update_digests(path, transform(path.read_bytes()))


def transform_table(transform: Callable[[pl.DataFrame], pl.DataFrame]) -> Mutator:
    return transform_bytes(lambda data: encode_parquet(transform(pl.read_parquet(data))))


def set_columns(**columns: Any) -> Mutator:
    return transform_table(lambda table: table.with_columns(**columns))


def encode_parquet(table: pl.DataFrame) -> bytes:
    table.write_parquet(buffer := BytesIO(), compression="gzip")
    return buffer.getvalue()


drop_first_row = transform_table(lambda table: table[1:])
duplicate_first_row = transform_table(lambda table: pl.concat([table[:1], table]))
truncate_parquet = transform_bytes(lambda data: data[:-20])


def _list_reference_values(path: Path) -> list[object]:
    """Return the file record, digest and identity by which other documents reference `path`."""
    record = compute_file_record(path)
    values: list[object] = [record.model_dump(), record.sha256]
    for model in (model for pattern, model in _MODELS_WITH_IDENTITY.items() if path.match(pattern)):
        with suppress(RuleViolationError):  # A document that cannot be read has no identity.
            document = read_document(path, model)
            if isinstance(document, DatasetManifest):
                return [*values, compute_identity(document.summary), document.summary.model_dump(mode="json")]
            values.append(compute_identity(document))
    return values


def _substitute_values(value: Any, replacements: list[tuple[object, object]]) -> Any:
    for old_value, new_value in replacements:
        if value == old_value:
            return new_value
    if isinstance(value, dict):
        return {key: _substitute_values(item, replacements) for key, item in value.items()}
    return [_substitute_values(item, replacements) for item in value] if isinstance(value, list) else value
