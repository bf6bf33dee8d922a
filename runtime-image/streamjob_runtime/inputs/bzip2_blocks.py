"""Decompresses the blocks of a bzip2 file that start in a byte range, without the preceding ones.

A split starts at the first marker in its range whose block matches its CRC. From there, each block
must be followed by a valid one. A split also decompresses the first block after its range, so
corrupt data that one split skips as a false marker fails the preceding split.
"""

from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
lazy import bz2

from streamjob_runtime import compression
from streamjob_runtime.inputs import bzip2_markers
from streamjob_runtime.inputs.bzip2_markers import CRC_BITS, MARKER_BITS, Marker, MarkerScanner
from streamjob_runtime.inputs.file_reader import FileReader
from streamjob_runtime.storage.base import CHUNK_BYTES

_HEADER_BITS = 32
_HEADERS = [int.from_bytes(b"BZh%d" % level) for level in range(1, 10)]
_MAX_BLOCK_BITS = 20_000_000  # 900,000 symbols of at most 20 bits, and the code tables
_SCAN_BYTES = 8 << 20


class _Block(NamedTuple):
    marker: Marker
    next_marker: Marker
    content: bytes


class Bzip2Split:
    """The content of the blocks whose marker starts from byte `start` to before byte `end`."""

    def __init__(self, file_reader: FileReader, start: int, end: int) -> None:
        self._file_reader = file_reader
        self._start_bit, self._end_bit = 8 * start, 8 * end
        self._scanner = MarkerScanner(file_reader.read_stored_bytes(start, None), start)
        self._blocks = self._iter_blocks()
        self._following_block: _Block | None = None

    def read_chunks(self) -> Iterator[bytes]:
        for block in self._blocks:
            if block.marker.bit_offset >= self._end_bit:
                self._following_block = block
                return
            yield from _split_content(block)

    def read_following_chunks(self) -> Iterator[bytes]:
        """Yield the content after that of `read_chunks`, which must have been read to its end."""
        if self._following_block:
            yield from _split_content(self._following_block)
            for block in self._blocks:
                yield from _split_content(block)

    def _iter_blocks(self) -> Iterator[_Block]:
        """Yield the blocks from the first one of the range to the end of the file."""
        marker: Marker | None
        stream_crc: int | None = 0  # None if the stream starts before the range
        if self._start_bit == 0:
            marker = self._read_stream_header(0)
        elif block := self._find_first_block():
            self._reject_nested_blocks(block)
            yield block
            marker, stream_crc = block.next_marker, None
        else:
            return
        is_owned = True  # whether the last block starts in the range
        while marker:
            self._scanner.discard_before(marker.bit_offset)
            if marker.is_block:
                if (block := self._decompress_block(marker)) is None:
                    raise self._build_block_error(marker.bit_offset)
                self._reject_nested_blocks(block)
                yield block
                if stream_crc is not None:
                    stream_crc = _rotate_left(stream_crc, 1) ^ marker.crc
                is_owned, marker = marker.bit_offset < self._end_bit, block.next_marker
                continue
            if stream_crc is None and is_owned:
                self._verify_stream_crc(marker)
            elif stream_crc not in (None, marker.crc):
                raise self._build_corruption_error("wrong CRC of the stream", marker.bit_offset)
            marker, stream_crc = self._read_stream_header(_get_stream_end(marker)), 0

    def _read_stream_header(self, offset: int) -> Marker | None:
        """Return the first marker of the stream at byte `offset`, or None if the file ends."""
        if offset == self._file_reader.file.size:
            return None
        marker_bit = 8 * offset + _HEADER_BITS
        if self._scanner.read_bits(8 * offset, _HEADER_BITS) not in (*_HEADERS, None):
            raise self._build_corruption_error("invalid stream header", 8 * offset)
        if marker := self._scanner.find_marker(marker_bit, marker_bit):
            return marker
        raise self._build_block_error(marker_bit)

    def _find_first_block(self) -> _Block | None:
        bit_offset = self._start_bit
        while bit_offset < self._end_bit:
            max_bit_offset = min(bit_offset + _MAX_BLOCK_BITS, self._end_bit - 1)
            marker = self._scanner.find_marker(bit_offset, max_bit_offset)
            if marker and (block := self._decompress_block(marker)):
                return block
            bit_offset = (marker.bit_offset if marker else max_bit_offset) + 1
            self._scanner.discard_before(bit_offset - MARKER_BITS)
        return None

    def _decompress_block(self, marker: Marker) -> _Block | None:
        """Return None unless a valid block starts at `marker`. It ends at some later marker."""
        start = marker.bit_offset
        candidate = marker if marker.is_block else None
        while candidate := candidate and self._scanner.find_marker(
            candidate.bit_offset + 1, start + _MAX_BLOCK_BITS
        ):
            bit_count = candidate.bit_offset - start
            bits = self._scanner.read_bits(start, bit_count)
            assert bits is not None
            content = _decompress_stream(_build_stream(bits, bit_count, marker.crc))
            if content is not None:
                return _Block(marker, candidate, content)
        return None

    def _reject_nested_blocks(self, block: _Block) -> None:
        """Raise if a false marker inside `block` starts a valid block, as a split would read it."""
        marker: Marker | None = block.marker
        while marker := marker and self._scanner.find_marker(
            marker.bit_offset + 1, block.next_marker.bit_offset - 1
        ):
            if self._decompress_block(marker):
                raise self._build_corruption_error("a block inside a block", marker.bit_offset)

    def _verify_stream_crc(self, end_marker: Marker) -> None:
        """Compare the CRC of a stream with those of its blocks, which other splits verify."""
        crc = 0
        for index, marker in enumerate(self._scan_backward(end_marker)):
            if not marker.is_block:
                break
            crc ^= _rotate_left(marker.crc, index % CRC_BITS)
        if crc != end_marker.crc:  # only decompression distinguishes this from a false marker
            chunks = self._file_reader.read_stored_bytes(0, _get_stream_end(end_marker))
            deque(compression.decompress_chunks(self._file_reader.file.url, chunks, "bzip2"), 0)

    def _scan_backward(self, end_marker: Marker) -> Iterator[Marker]:
        """Yield the markers before `end_marker` in descending order."""
        end_bit, request_bytes = end_marker.bit_offset, _SCAN_BYTES // 8 or 1
        while end_bit > 0:
            start = max(end_bit // 8 - request_bytes, 0)
            chunks = self._file_reader.read_stored_bytes(start, (end_bit + MARKER_BITS + 7) // 8)
            markers = bzip2_markers.find_markers(b"".join(chunks), start)
            yield from (marker for marker in reversed(markers) if marker.bit_offset < end_bit)
            end_bit, request_bytes = 8 * start, _SCAN_BYTES

    def _build_block_error(self, bit_offset: int) -> Exception:
        """Return the error for an invalid block. It is truncated if the file ends inside it."""
        max_bit_offset = bit_offset + _MAX_BLOCK_BITS
        is_near_end = max_bit_offset >= 8 * self._file_reader.file.size
        if is_near_end and not self._scanner.find_marker(bit_offset + 1, max_bit_offset):
            return compression.build_truncation_error(self._file_reader.file.url, "bzip2")
        return self._build_corruption_error("invalid block", bit_offset)

    def _build_corruption_error(self, description: str, bit_offset: int) -> Exception:
        detail = f"{description} at byte {bit_offset // 8}"
        return compression.build_corruption_error(self._file_reader.file.url, "bzip2", detail)


def _build_stream(block_bits: int, bit_count: int, crc: int) -> bytes:
    """Return a bzip2 stream of one block. Its CRC equals that of the block."""
    padding_bits = -bit_count % 8
    trailer = (bzip2_markers.END_MAGIC << CRC_BITS | crc) << padding_bits
    body = block_bits << (MARKER_BITS + padding_bits) | trailer
    return b"BZh9" + body.to_bytes((bit_count + MARKER_BITS + padding_bits) // 8)


@lru_cache(maxsize=1)  # the block that completes a split's last record starts the next split
def _decompress_stream(stream: bytes) -> bytes | None:
    """Return None if `stream` is corrupt or incomplete."""
    decompressor = bz2.BZ2Decompressor()
    try:
        content = decompressor.decompress(stream)
    except OSError:
        return None
    return content if decompressor.eof else None


def _get_stream_end(end_marker: Marker) -> int:
    return (end_marker.bit_offset + MARKER_BITS + 7) // 8


def _rotate_left(crc: int, bit_count: int) -> int:
    return (crc << bit_count | crc >> (CRC_BITS - bit_count)) & 0xFFFFFFFF


def _split_content(block: _Block) -> Iterator[bytes]:
    """Yield chunks of bounded size, since a block of repeated bytes can expand to 46 MB."""
    for start in range(0, len(block.content), CHUNK_BYTES):
        yield block.content[start : start + CHUNK_BYTES]
