"""Random access to the content of a compressed file that can be decompressed only from its start.

The stored bytes are divided into intervals of equal size. The content offset of an interval is the
number of bytes that all preceding stored bytes decompress to, so every worker computes the same
one. A worker keeps its cursor between tasks, so it decompresses the file once for all its splits.
"""

import bisect
import copy
import sys
import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from streamjob_runtime.compression import StreamDecompressor
from streamjob_runtime.inputs.file_reader import FileReader, TextDecoder
from streamjob_runtime.storage.base import Bytes
from streamjob_runtime.system.chunks import ChunkReader

_MAX_INTERVAL_COUNT = 128  # also limits the splits, each of which may read all preceding bytes
_READ_BYTES = 128 << 10
_HISTORY_BYTES = 4 << 20  # covers the read-ahead at the end of a split


@dataclass
class _StreamState:
    decompressor: StreamDecompressor
    decoder: TextDecoder | None
    stored_offset: int = 0
    content_offset: int = 0


class ContentCursor:
    """Reads the decompressed and decoded bytes of one file. This is thread-safe."""

    def __init__(self, file_reader: FileReader) -> None:
        self.file_reader = file_reader
        self._interval_bytes = compute_interval_size(file_reader.file.size)
        self._lock = threading.Lock()
        self._content_offsets = {0: 0}  # by the stored offset of each interval reached so far
        self._record_offsets: list[int] = []  # ascending
        self._checkpoints: list[_StreamState] = []  # ascending
        self._state: _StreamState | None = None
        self._stored_reader: ChunkReader | None = None  # at `_state.stored_offset`
        self._history: deque[tuple[int, bytes]] = deque()  # the last chunks, with their offsets

    def get_content_offset(self, stored_offset: int) -> int:
        """Return where the interval at `stored_offset` starts, or sys.maxsize until it is reached.

        The end of the file is never reached, so that the last split verifies the checksum.
        """
        return self._content_offsets.get(stored_offset, sys.maxsize)

    def find_content_offset(self, stored_offset: int) -> int:
        """Return where the interval at `stored_offset` starts, decompressing up to it if needed."""
        with self._lock:
            current_offset = self._state.content_offset if self._state else 0
            last_offset = max(current_offset, *self._content_offsets.values())
        for _ in self.read_chunks(last_offset, stored_offset):
            pass
        return self._content_offsets[stored_offset]

    def read_chunks(self, content_offset: int, stored_end: int = -1) -> Iterator[bytes]:
        """Yield the content from `content_offset`, up to the interval at `stored_end` if any."""
        while content_offset < self.get_content_offset(stored_end):
            with self._lock:
                chunk = self._read_chunk(content_offset)
            # No chunk spans two intervals.
            if not chunk or content_offset >= self.get_content_offset(stored_end):
                return
            content_offset += len(chunk)
            yield chunk

    def release_stream(self) -> None:
        """End the open request or file, and keep the state of the decompressor."""
        with self._lock:
            self._stored_reader = None

    def add_record_offset(self, content_offset: int) -> None:
        """Store the start of a record, from which a later split can resume parsing."""
        with self._lock:
            if not self._record_offsets or content_offset > self._record_offsets[-1]:
                self._record_offsets.append(content_offset)

    def find_record_offset(self, max_offset: int) -> int | None:
        """Return the last stored start of a record that is at most `max_offset`."""
        index = bisect.bisect_right(self._record_offsets, max_offset)
        return self._record_offsets[index - 1] if index else None

    def _read_chunk(self, content_offset: int) -> bytes:
        """Return some bytes from `content_offset`, or none at the end of the content."""
        try:
            state = self._seek_state(content_offset)
            while state.content_offset <= content_offset:
                if not (chunk := self._decompress_chunk(state)):
                    return b""
                self._history.append((state.content_offset, chunk))
                state.content_offset += len(chunk)
                while self._history[0][0] < state.content_offset - len(chunk) - _HISTORY_BYTES:
                    self._history.popleft()
        except BaseException:
            self._state = None  # an interrupted decompressor may have consumed input
            raise
        offset, chunk = next(item for item in reversed(self._history) if item[0] <= content_offset)
        return chunk[content_offset - offset :]

    def _seek_state(self, content_offset: int) -> _StreamState:
        """Select the current state or a checkpoint, whichever is closer before `content_offset`."""
        index = bisect.bisect_right(
            self._checkpoints, content_offset, key=lambda checkpoint: checkpoint.content_offset
        )
        checkpoint = self._checkpoints[index - 1] if index else None
        if state := self._state:
            min_offset = self._history[0][0] if self._history else state.content_offset
            is_behind = checkpoint and checkpoint.content_offset > state.content_offset
            if min_offset <= content_offset and not is_behind:
                return state
        self._history.clear()
        self._stored_reader = None
        self._state = copy.deepcopy(checkpoint) or _StreamState(
            self.file_reader.create_decompressor(), self.file_reader.create_decoder()
        )
        return self._state

    def _decompress_chunk(self, state: _StreamState) -> bytes:
        """Return the bytes that follow `state`, or none at the end of the content."""
        while True:
            if chunk := state.decompressor.read_output():
                if chunk := state.decoder.decode_chunk(chunk) if state.decoder else chunk:
                    return chunk
            elif state.stored_offset < self.file_reader.file.size:
                self._register_interval(state)
                state.decompressor.set_input(self._read_stored_bytes(state))
            else:
                state.decompressor.validate_end()
                return state.decoder.decode_chunk(b"", is_last=True) if state.decoder else b""

    def _register_interval(self, state: _StreamState) -> None:
        offset = state.stored_offset
        if offset % self._interval_bytes == 0 and offset not in self._content_offsets:
            self._content_offsets[offset] = state.content_offset
            if state.decompressor.is_copyable and not state.decoder:
                self._checkpoints.append(copy.deepcopy(state))

    def _read_stored_bytes(self, state: _StreamState) -> Bytes:
        """Consume a range that is independent of the storage's chunk sizes, within one interval."""
        offset = state.stored_offset
        if self._stored_reader is None:
            self._stored_reader = ChunkReader(self.file_reader.read_stored_bytes(offset, None))
        size = min(_READ_BYTES, self._interval_bytes - offset % self._interval_bytes)
        state.stored_offset += size
        return self._stored_reader.read(size)


_cached_cursors: deque[ContentCursor] = deque(maxlen=1)


def compute_interval_size(file_size: int) -> int:
    """Return the number of stored bytes of which every split offset must be a multiple."""
    return -(-file_size // _MAX_INTERVAL_COUNT) or 1


def get_cursor(file_reader: FileReader) -> ContentCursor:
    """Return the cursor of this process's preceding split if it read the same file."""
    for cursor in list(_cached_cursors):
        if cursor.file_reader == file_reader:
            return cursor
    _cached_cursors.append(cursor := ContentCursor(file_reader))
    return cursor
