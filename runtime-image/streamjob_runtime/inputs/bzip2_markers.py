"""Finds the 48-bit markers of a bzip2 file, which can start at any bit."""

from collections import defaultdict, deque
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from streamjob_runtime.records.arrays import BoolMask

BLOCK_MAGIC = 0x314159265359
END_MAGIC = 0x177245385090  # of a stream
MAGIC_BITS = 48
CRC_BITS = 32
MARKER_BITS = MAGIC_BITS + CRC_BITS


class Marker(NamedTuple):
    """A match of a magic number. Compressed data can contain one by chance."""

    bit_offset: int  # in the file
    is_block: bool  # otherwise it ends a stream
    crc: int  # of the block or of the stream


class MarkerScanner:
    """A buffer over `chunks`, which start at byte `offset` of the file."""

    def __init__(self, chunks: Iterable[bytes], offset: int) -> None:
        self._chunks = iter(chunks)
        self._buffer, self._buffer_offset = b"", offset
        self._markers: deque[Marker] = deque()

    def find_marker(self, min_bit_offset: int, max_bit_offset: int) -> Marker | None:
        """Return the first marker that starts from `min_bit_offset` through `max_bit_offset`."""
        while True:
            for marker in self._markers:
                if marker.bit_offset >= min_bit_offset:
                    return marker if marker.bit_offset <= max_bit_offset else None
            if self._get_end_bit() >= max_bit_offset + MARKER_BITS or not self._extend_buffer():
                return None

    def read_bits(self, bit_offset: int, bit_count: int) -> int | None:
        """Return the bits as a number, or None if the file ends before the last one."""
        while self._get_end_bit() < bit_offset + bit_count:
            if not self._extend_buffer():
                return None
        return _extract_bits(self._buffer, bit_offset - 8 * self._buffer_offset, bit_count)

    def discard_before(self, bit_offset: int) -> None:
        """Release the data before `bit_offset`, which must not be read again."""
        while self._markers and self._markers[0].bit_offset < bit_offset:
            self._markers.popleft()
        byte_count = min(bit_offset // 8 - self._buffer_offset, len(self._buffer))
        if 2 * byte_count > len(self._buffer):  # keeps the cost of the copies linear
            self._buffer = self._buffer[byte_count:]
            self._buffer_offset += byte_count

    def _get_end_bit(self) -> int:
        return 8 * (self._buffer_offset + len(self._buffer))

    def _extend_buffer(self) -> bool:
        if (chunk := next(self._chunks, None)) is None:
            return False
        scanned_bits = self._get_end_bit()
        start = max(len(self._buffer) - MARKER_BITS // 8, 0)
        self._buffer += chunk
        markers = find_markers(self._buffer[start:], self._buffer_offset + start)
        self._markers.extend(
            marker for marker in markers if marker.bit_offset + MARKER_BITS > scanned_bits
        )
        return True


def find_markers(data: bytes, offset: int) -> list[Marker]:
    """Return the complete markers in `data`, which starts at byte `offset`, in ascending order."""
    is_candidate, shifts_by_word = _build_word_tables()
    words = np.frombuffer(data, ">u2", len(data) // 2)
    markers = []
    for index in np.flatnonzero(is_candidate.take(words)).tolist():
        for magic, shift in shifts_by_word[int(words[index])]:
            start = 16 * index - shift
            if 0 <= start <= 8 * len(data) - MARKER_BITS:
                actual_magic, crc = divmod(_extract_bits(data, start, MARKER_BITS), 1 << CRC_BITS)
                if actual_magic == magic:
                    markers.append(Marker(8 * offset + start, magic == BLOCK_MAGIC, crc))
    return sorted(markers)


@cache
def _build_word_tables() -> tuple[BoolMask, dict[int, list[tuple[int, int]]]]:
    """Index the first aligned 16-bit word of each magic number, for each of its 16 alignments."""
    shifts_by_word = defaultdict(list)
    for magic in (BLOCK_MAGIC, END_MAGIC):
        for shift in range(16):
            shifts_by_word[magic >> (MAGIC_BITS - 16 - shift) & 0xFFFF].append((magic, shift))
    is_candidate = np.zeros(1 << 16, bool)
    is_candidate[list(shifts_by_word)] = True
    return is_candidate, shifts_by_word


def _extract_bits(data: bytes, start: int, bit_count: int) -> int:
    end = start + bit_count
    return int.from_bytes(data[start // 8 : (end + 7) // 8]) >> (-end % 8) & ((1 << bit_count) - 1)
