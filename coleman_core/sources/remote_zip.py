"""A remote ZIP archive: at most three range requests for its directory, and one for each member that is read."""

import io
import zipfile
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager

from coleman_core.sources.endpoints import Endpoint
from coleman_core.sources.http import HttpClient

# `zipfile` makes several small reads in the end-of-central-directory records, which this suffix contains.
_TAIL_BYTES = 2**16
# `zipfile` seeks past a local header's extra field, whose length is a 16-bit integer.
_MAX_SKIP_BYTES = 2**16


@contextmanager
def open_remote_zip(endpoint: Endpoint) -> Iterator[zipfile.ZipFile]:
    with closing(HttpClient(endpoint)) as client, _RemoteFile(client) as file, zipfile.ZipFile(file) as archive:
        file.boundaries += [member.header_offset for member in archive.infolist()]
        yield archive


class _RemoteFile(io.BufferedIOBase):
    """A seekable file. Sequential reads share one response, which ends at the next offset in `boundaries`."""

    def __init__(self, client: HttpClient) -> None:
        self._client = client
        self._position = 0
        self._chunks: Generator[bytes] | None = None
        self._chunk, self._chunk_start, self._response_end = b"", 0, 0
        # Requests the first byte to learn the size: some servers that support ranges reject a suffix range.
        list(client.iter_chunks(0, 1))
        self._size = client.size or 0
        self._tail_start = max(0, self._size - _TAIL_BYTES)
        self._tail = b"".join(client.iter_chunks(self._tail_start, self._size))
        self.boundaries = [self._tail_start]

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        if position < 0:
            raise OSError(f"negative seek position {position}")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        end = self._size if size is None or size < 0 else min(self._size, self._position + size)
        parts = []
        while self._position < end:
            chunk_start, chunk = self._load_chunk()
            parts.append(chunk[self._position - chunk_start : end - chunk_start])
            self._position += len(parts[-1])
        return b"".join(parts)

    def close(self) -> None:
        self._close_response()
        super().close()

    def _load_chunk(self) -> tuple[int, bytes]:
        """Return the offset and the bytes of a chunk that contains the current position."""
        position = self._position
        if position >= self._tail_start:
            return self._tail_start, self._tail
        reusable_end = min(self._response_end, self._chunk_start + len(self._chunk) + _MAX_SKIP_BYTES)
        if self._chunks is None or not self._chunk_start <= position < reusable_end:
            self._close_response()
            self._response_end = min(offset for offset in self.boundaries if offset > position)
            self._chunks = self._client.iter_chunks(position, self._response_end)
            self._chunk, self._chunk_start = b"", position
        # A generator that has raised is exhausted, so it is kept only after `next` succeeds.
        chunks, self._chunks = self._chunks, None
        while position >= self._chunk_start + len(self._chunk):
            self._chunk_start, self._chunk = self._chunk_start + len(self._chunk), next(chunks)
        self._chunks = chunks
        return self._chunk_start, self._chunk

    def _close_response(self) -> None:
        if self._chunks:
            self._chunks.close()
