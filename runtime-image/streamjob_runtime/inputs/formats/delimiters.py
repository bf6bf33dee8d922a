"""Finds record delimiters: all of them in a block, or the first one after any offset of a file."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from streamjob_runtime.records import arrays
from streamjob_runtime.records.arrays import ByteArray, IntArray
lazy from streamjob_runtime.inputs.formats.record_offsets import RecordBoundaries

_CR, _LF = b"\r\n"


@dataclass(frozen=True)
class RecordDelimiter:
    """Aligns a split offset to a record boundary.

    Adjacent splits compute the same boundary, so no record is lost or duplicated.
    """

    pattern: re.Pattern[bytes]
    max_length: int  # of a match; also an upper bound for the pattern's lookbehind

    @staticmethod
    def from_text(text: str | None) -> RecordDelimiter:
        """Return the delimiter `text`, or the one for LF, CRLF and CR if `text` is None."""
        if text is None:
            return RecordDelimiter(re.compile(rb"\r\n?|\n"), 2)
        delimiter = text.encode()
        # Which `;;` in `;;;` is a delimiter depends on all preceding bytes, so only a match that
        # overlaps no preceding match is guaranteed to end a record.
        periods = [
            shift for shift in range(1, len(delimiter)) if delimiter.startswith(delimiter[shift:])
        ]
        lookbehinds = b"".join(
            b"(?<!%b)" % re.escape(delimiter[:period] + delimiter) for period in periods
        )
        return RecordDelimiter(re.compile(re.escape(delimiter) + lookbehinds), len(delimiter))

    def find_record_end(self, chunks: Iterable[bytes], min_offset: int) -> int:
        """Return the end of the first delimiter at or after `min_offset`, or the total length."""
        window, window_offset = b"", 0
        for chunk in chunks:
            window += chunk
            match = self.pattern.search(window, max(min_offset - window_offset, 0))
            if match and match.end() < len(window):  # a final CR may be the start of a CRLF
                return window_offset + match.end()
            min_offset = max(min_offset, window_offset + len(window) - self.max_length)
            discarded_bytes = max(len(window) - 2 * self.max_length, 0)
            window, window_offset = window[discarded_bytes:], window_offset + discarded_bytes
        return window_offset + len(window)


def find_lines(block: ByteArray, is_last: bool) -> RecordBoundaries:
    """Return the records in `block` that end with LF, CRLF or CR."""
    if not is_last and len(block) and block[-1] == _CR:
        block = block[:-1]  # the next block may start with its LF
    offsets = np.flatnonzero(block <= _CR)
    characters = block[offsets]
    is_line_ending = (characters == _CR) | (characters == _LF)
    offsets, characters = offsets[is_line_ending], characters[is_line_ending]
    is_crlf = (characters[:-1] == _CR) & (characters[1:] == _LF) & (np.diff(offsets) == 1)
    if not is_crlf.any():
        return _build_boundaries(offsets, offsets + 1, len(block), is_last)
    ends, stops = offsets[np.append(True, ~is_crlf)], offsets[np.append(~is_crlf, True)] + 1
    return _build_boundaries(ends, stops, len(block), is_last)


def find_delimited_records(delimiter: bytes, block: ByteArray, is_last: bool) -> RecordBoundaries:
    ends = arrays.drop_overlapping_matches(arrays.find_pattern(block, delimiter), len(delimiter))
    return _build_boundaries(ends, ends + len(delimiter), len(block), is_last)


def _build_boundaries(
    ends: IntArray, stops: IntArray, block_size: int, is_last: bool
) -> RecordBoundaries:
    """Derive the starts, and include an unterminated final record if `is_last` is set."""
    starts = np.append(0, stops)
    if is_last and starts[-1] < block_size:
        ends, stops = np.append(ends, block_size), np.append(stops, block_size)
        return RecordBoundaries(starts, ends, stops, block_size)
    return RecordBoundaries(starts[:-1], ends, stops, int(starts[-1]))
