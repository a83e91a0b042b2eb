"""Copies a table to a staged file, in one pass that also hashes it and enforces the size limits."""

import hashlib
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO

import numpy as np

from coleman_core import progress
from coleman_core.errors import ColemanError
from coleman_core.store.file_records import FileRecord
from coleman_core.tables.limits import MAX_LINE_BYTES, check_row_count
from coleman_core.tables.parquet import PARQUET_MAGIC

_MAX_PENDING_BLOCKS = 16


class _LineCounter:
    """No block is longer than `MAX_LINE_BYTES`, so only a line that spans blocks can exceed that limit."""

    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.line_count = 0
        self.partial_line_bytes = 0

    def add_block(self, block: bytes) -> None:
        terminator = b"\n" if b"\n" in block else b"\r"
        first_end = block.find(terminator)
        line_bytes = self.partial_line_bytes + (len(block) if first_end < 0 else first_end)
        if line_bytes - (block[first_end - 1 : first_end] == b"\r") > MAX_LINE_BYTES:
            raise ColemanError(
                f"{self.origin}, line {self.line_count + 1} exceeds the limit of 1 MiB per line. "
                "Check that it is a CSV file."
            )
        self.partial_line_bytes = line_bytes if first_end < 0 else len(block) - block.rfind(terminator) - 1
        self.line_count += int(np.count_nonzero(np.frombuffer(block, np.uint8) == terminator[0]))
        check_row_count(self.line_count - 1, self.origin)


def copy_table(stream: IO[bytes], size: int, staged_path: Path, origin: str) -> FileRecord:
    digest, line_counter = hashlib.sha256(), _LineCounter(origin)
    pending: deque[Future[None]] = deque()
    with (
        staged_path.open("wb") as file,
        ThreadPoolExecutor(1) as writer,
        progress.track_task(f"Copying {Path(origin).name}", size) as advance,
    ):

        def write_block(block: bytes) -> None:
            digest.update(block)
            advance(file.write(block))

        block = stream.read(MAX_LINE_BYTES)
        is_text = not block.startswith(PARQUET_MAGIC)
        while block:
            if is_text:
                line_counter.add_block(block)
            pending.append(writer.submit(write_block, block))
            if len(pending) > _MAX_PENDING_BLOCKS:
                pending.popleft().result()
            block = stream.read(MAX_LINE_BYTES)
        for future in pending:
            future.result()
        return FileRecord(size=file.tell(), sha256=digest.hexdigest())
