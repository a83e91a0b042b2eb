"""Accidental corruption of each type of file. No digest is updated afterwards."""

from collections.abc import Callable, Iterator
from pathlib import Path

from coleman_core.audit.mutators import (
    Fault,
    Mutator,
    find_first_path,
    get_home_directory,
    read_body,
    remove_path,
    replace_file,
    set_fields,
)
from coleman_core.store.documents import MAX_DOCUMENT_BYTES, encode_with_checksum

_CELL = "trials/complete/cells/sample"
_BATCH = "replays/ci/*/runs/*/*"
_COMPLETE = "trials/complete/complete.json"

_DOCUMENTS = {
    "plan": "trials/complete/plan.json",
    "context": f"{_CELL}/context.json",
    "start marker": f"{_CELL}/buggy/started.json",
    "capture": f"{_CELL}/buggy/result/capture.json",
    "dataset manifest": f"{_CELL}/dataset/dataset.json",
    "index": "trials/complete/index/*.json",
    "first history manifest": "histories/ci/000001/complete.json",
    "last history manifest": "histories/ci/000002/complete.json",
    "batch manifest": f"{_BATCH}/batch.json",
    "replay manifest": "replays/ci/*/grids/*/complete.json",
    "report manifest": "comparisons/*/complete.json",
}
# Nothing references these, so a store that lacks one is still valid.
_UNREFERENCED_DOCUMENTS = {
    "trial's complete.json": _COMPLETE,
    "cell's pins": "sources/sample/*.json",
    "declaration": "histories/declared/declared.json",
    "audit manifest": "audits/*/complete.json",
}
_FILES = {
    "packet": f"{_CELL}/fixed/result/packet.log",
    "output log": f"{_CELL}/fixed/result/output.log",
    "observations table": f"{_CELL}/dataset/observations.parquet",
    "pairs table": f"{_CELL}/dataset/pairs.parquet",
    "executions table": "histories/ci/000001/observations.parquet",
    "jobs table": "histories/ci/000002/jobs.parquet",
    "native table": "histories/ci/000001/native.parquet",
    "batch's rows": f"{_BATCH}/rows.parquet",
    "checkpoint": f"{_BATCH}/checkpoint.parquet",
    "results table": "replays/ci/*/grids/*/results/*.parquet",
    "report page": "comparisons/*/report.html",
    "report frame": "comparisons/*/frames/scores.parquet",
    "report CSV": "comparisons/*/tables/scores.csv",
    "report LaTeX": "comparisons/*/tables/scores.tex",
    "report SVG": "comparisons/*/figures/*.svg",
    "report PDF": "comparisons/*/figures/*.pdf",
}
# The pattern of a document, and a function that reads from it the digest of a cached file.
_CACHED_FILES: dict[str, tuple[str, Callable[[Path], str]]] = {
    "cached revision": (f"{_CELL}/context.json", lambda path: read_body(path)["inputs"]["buggy"]["sha256"]),
    "cached harness": ("sources/sample/*.json", lambda path: read_body(path)["harness"]["sha256"]),
    "cached report": ("trials/imported/cells/regular/context.json", lambda path: read_body(path)["report"]),
    "cached imported rows": ("trials/imported/cells/regular/context.json", lambda path: read_body(path)["rows"]),
    "cached CSV": ("histories/declared/declared.json", lambda path: read_body(path)["sources"][0]["sha256"]),
    "cached JUnit XML": ("histories/ci/000002/complete.json", lambda path: read_body(path)["sources"][0]["sha256"]),
}
_DIRECTORIES = {
    "cell": _CELL,
    "role": f"{_CELL}/fixed",
    "capture's result": f"{_CELL}/buggy/result",
    "dataset": f"{_CELL}/dataset",
    "index directory": "trials/complete/index",
    "interrupted role": "trials/interrupted/cells/sample/fixed",
    "first version of a history": "histories/ci/000001",
    "results directory": "replays/ci/*/grids/*/results",
    "report's replay": "replays/compared",
}


def _corrupt_bytes(transform: Callable[[bytes], bytes]) -> Mutator:
    return lambda path: replace_file(path, transform(path.read_bytes()))


def _flip_bit(path: Path) -> None:
    """In a document, change a letter of the first key, so that it remains JSON whatever its values are."""
    data = bytearray(path.read_bytes())
    data[2 if path.suffix == ".json" else len(data) // 2] ^= 1
    replace_file(path, bytes(data))


def _mutate_cached_file(get_digest: Callable[[Path], str], mutate: Mutator) -> Mutator:
    return lambda path: mutate(find_first_path(get_home_directory(path), f"cache/sha256/*/{get_digest(path)}"))


def _drop_field(key: str) -> Mutator:
    return lambda path: replace_file(
        path, encode_with_checksum({name: value for name, value in read_body(path).items() if name != key})
    )


def _exceed_size_limit(path: Path) -> None:
    replace_file(path, path.read_bytes())
    with path.open("r+b") as file:
        file.truncate(MAX_DOCUMENT_BYTES + 1)


def _replace_with_directory(path: Path) -> None:
    path.unlink()
    path.mkdir()


def _generate_faults_by_file_type() -> Iterator[Fault]:
    for file_type, pattern in (_DOCUMENTS | _UNREFERENCED_DOCUMENTS).items():
        yield Fault(f"{file_type}: a flipped byte", "store.broken-seal", pattern, _flip_bit)
        yield Fault(
            f"{file_type}: an unknown schema version", "store.unknown-schema", pattern, set_fields(schema_version=2)
        )
    for file_type, pattern in _FILES.items():
        yield Fault(f"{file_type}: a flipped byte", "store.changed-file", pattern, _flip_bit)
    for file_type, pattern in (_DOCUMENTS | _FILES | _DIRECTORIES).items():
        yield Fault(f"{file_type}: missing", "store.missing-file", pattern, remove_path)
    for file_type, (pattern, get_digest) in _CACHED_FILES.items():
        yield Fault(
            f"{file_type}: a flipped byte", "source.changed", pattern, _mutate_cached_file(get_digest, _flip_bit)
        )
        yield Fault(f"{file_type}: missing", "source.missing", pattern, _mutate_cached_file(get_digest, remove_path))


_PLAN, _PAIRS = _DOCUMENTS["plan"], _FILES["pairs table"]
FAULTS = [
    *_generate_faults_by_file_type(),
    Fault("plan: truncated", "store.unreadable-document", _PLAN, _corrupt_bytes(lambda data: data[:50])),
    Fault("plan: zeroed", "store.unreadable-document", _PLAN, _corrupt_bytes(lambda data: bytes(len(data)))),
    Fault("plan: nested too deeply", "store.unreadable-document", _PLAN, _corrupt_bytes(lambda data: b"[" * 10**5)),
    Fault("plan: over the size limit", "store.unreadable-document", _PLAN, _exceed_size_limit),
    Fault("plan: no schema version", "store.unknown-schema", _PLAN, _drop_field("schema_version")),
    Fault("plan: a boolean schema version", "store.unknown-schema", _PLAN, set_fields(schema_version=True)),
    Fault("plan: a missing field", "store.invalid-document", _PLAN, _drop_field("cells")),
    Fault("plan: an unknown field", "store.invalid-document", _PLAN, set_fields(verified=True)),
    Fault("plan: replaced by a directory", "store.missing-file", _PLAN, _replace_with_directory),
    Fault("trial's complete.json: empty", "store.unreadable-document", _COMPLETE, _corrupt_bytes(lambda data: b"")),
    Fault("pairs table: empty", "store.changed-file", _PAIRS, _corrupt_bytes(lambda data: b"")),
    Fault(
        "packet: CRLF",
        "store.changed-file",
        _FILES["packet"],
        _corrupt_bytes(lambda data: data.replace(b"\n", b"\r\n")),
    ),
]
