"""Parses the coverage records of a packet. Each is a line of the token, `:coverage`, a space and a JSON object.

Its `lines` are Base64 of zlib-compressed text, with a line `BITMAP PATH` for each file. The bitmap is a hexadecimal
integer in which bit N is set if the test executed line N.
"""

import base64
import zlib
from collections.abc import Iterator

from coleman_core.store.documents import Model

_MAX_RECORD_BYTES = 64 * 2**20

# A bitmap of line numbers for each file, by its path from the subject's root.
type LineBitmaps = dict[str, int]


class _CoverageRecord(Model):
    test: str
    lines: str


def parse_coverage_records(data: bytes, token: str) -> Iterator[tuple[str, LineBitmaps]]:
    """Yield each test's ID and lines. Raise `ValueError` for an invalid record."""
    prefix = f"{token}:coverage ".encode()
    # Anything after the last newline is a truncated record.
    for line in data.split(b"\n")[:-1]:
        if line.startswith(prefix):
            record = _CoverageRecord.model_validate_json(line[len(prefix) :])
            yield record.test, _decode_bitmaps(record.lines)


def list_line_numbers(bitmap: int) -> list[int]:
    return [number for number, bit in enumerate(reversed(f"{bitmap:b}")) if bit == "1"]


def _decode_bitmaps(encoded: str) -> LineBitmaps:
    decompressor = zlib.decompressobj()
    try:
        text = decompressor.decompress(base64.b64decode(encoded, validate=True), _MAX_RECORD_BYTES)
    except zlib.error as error:
        raise ValueError(str(error)) from error
    if not decompressor.eof:
        raise ValueError("the lines are truncated, or exceed 64 MiB")
    entries = (line.split(" ", 1) for line in text.decode(errors="replace").split("\n")[:-1])
    return {path: abs(int(bitmap, 16)) for bitmap, path in entries}
