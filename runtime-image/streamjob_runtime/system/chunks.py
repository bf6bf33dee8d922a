"""Reads exact byte counts from an iterable of chunks of arbitrary size."""

from collections import deque
from collections.abc import Iterable, Iterator


class ChunkReader:
    """A byte stream over `chunks`, which are consumed only as far as a call requires."""

    def __init__(self, chunks: Iterable[bytes | bytearray | memoryview]) -> None:
        self._source = iter(chunks)
        self._buffered_chunks: deque[bytes | bytearray | memoryview] = deque()
        self._offset = 0  # of the first unread byte in `_buffered_chunks[0]`
        self._unread_bytes = 0

    def read(self, size: int) -> memoryview:
        """Consume and return `size` bytes, or fewer at the end of the stream.

        A range within one chunk is not copied.
        """
        data = self.peek(size)
        self.skip(len(data))
        return data

    def peek(self, size: int) -> memoryview:
        """Return the result of `read(size)` without consuming it."""
        parts, start = [], self._offset
        if self._fill_buffer(size) and size and start + size <= len(self._buffered_chunks[0]):
            return memoryview(self._buffered_chunks[0])[start : start + size]
        for chunk in self._buffered_chunks:
            parts.append(memoryview(chunk)[start : start + size])
            start, size = 0, size - len(parts[-1])
            if not size:
                break
        return parts[0] if len(parts) == 1 else memoryview(b"".join(parts))

    def skip(self, size: int) -> None:
        """Discard up to `size` bytes, without accumulating them in memory."""
        while size and self._fill_buffer(1):
            available_bytes = len(self._buffered_chunks[0]) - self._offset
            skipped_bytes = min(size, available_bytes)
            size -= skipped_bytes
            self._unread_bytes -= skipped_bytes
            self._offset += skipped_bytes
            if skipped_bytes == available_bytes:
                self._buffered_chunks.popleft()
                self._offset = 0

    def is_at_end(self) -> bool:
        return not self._fill_buffer(1)

    def iter_chunks(self) -> Iterator[bytes]:
        """Consume and yield the remainder of the stream."""
        while self._fill_buffer(1):
            chunk = self._buffered_chunks[0][self._offset :]
            self.skip(len(chunk))
            yield bytes(chunk)

    def _fill_buffer(self, size: int) -> bool:
        """Buffer at least `size` unread bytes. Return False if the stream ends first."""
        while self._unread_bytes < size:
            if (chunk := next(self._source, None)) is None:
                return False
            if chunk:
                self._buffered_chunks.append(chunk)
                self._unread_bytes += len(chunk)
        return True
