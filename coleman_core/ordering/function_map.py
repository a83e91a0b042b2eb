"""Which functions each test entered, and what their source was then. The file is JSON, compressed with Zstandard."""

from collections.abc import Mapping, Sequence
from compression import zstd
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, NonNegativeInt, ValidationError

from coleman_core import progress

_MAX_BYTES = 2**29


class FunctionVersion(NamedTuple):
    """Code outside any function has an empty name, and the file's digest."""

    path: str
    file_digest: str
    name: str
    digest: str


class MapEntry(NamedTuple):
    functions: Sequence[FunctionVersion]  # The first is the test's own.
    is_traced: bool  # False if the test ran on a Python without `sys.monitoring`


class StoredFunctionMap(BaseModel):
    schema_version: Literal[1] = 1
    functions: list[FunctionVersion]
    # By the test's stored name: whether it was traced, and its indices into `functions`.
    tests: dict[str, tuple[bool, list[NonNegativeInt]]]


def write_function_map(path: Path, entries: Mapping[str, MapEntry]) -> None:
    functions = sorted(set().union(*(entry.functions for entry in entries.values())))
    get_index = {function: index for index, function in enumerate(functions)}.__getitem__
    tests = {
        name: (entry.is_traced, [get_index(entry.functions[0]), *sorted(map(get_index, entry.functions[1:]))])
        for name, entry in sorted(entries.items())
    }
    stored = StoredFunctionMap.model_construct(functions=functions, tests=tests)
    path.write_bytes(zstd.compress(stored.model_dump_json().encode()))


def read_function_map(path: Path) -> StoredFunctionMap | None:
    """An order does not need the map, so an unreadable one is reported and skipped."""
    try:
        stored = StoredFunctionMap.model_validate_json(
            zstd.ZstdDecompressor().decompress(path.read_bytes(), _MAX_BYTES)
        )
    except OSError, zstd.ZstdError, ValidationError:
        stored = None
    if stored and all(indices and max(indices) < len(stored.functions) for _, indices in stored.tests.values()):
        return stored
    progress.report_message(f"The function map {path} is unreadable, and is ignored.")
    return None
