"""Byte ranges of a buffer, one for each row, read as integers that compare as the bytes do."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
lazy import numpy.typing as npt

from streamjob_runtime.records import arrays
from streamjob_runtime.records.arrays import BinaryArray, ByteArray, IntArray

type WordArray = npt.NDArray[np.uint64]

WORD_BYTES = 8
_GATHER_BYTES = 32  # a gather of this width costs numpy no more than one of a single word
_PREFIX_MASKS = np.array([2**64 - 2 ** (64 - 8 * length) for length in range(9)], np.uint64)


@dataclass(frozen=True)
class ByteRanges:
    """Row i is `data[starts[i]:starts[i] + lengths[i]]`. Nothing is copied."""

    data: ByteArray
    starts: IntArray
    lengths: IntArray

    @staticmethod
    def from_array(array: BinaryArray) -> ByteRanges:
        data, offsets = arrays.to_buffers(array)
        return ByteRanges(data, offsets[:-1], np.diff(offsets))

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, row_indices: IntArray) -> ByteRanges:
        return ByteRanges(self.data, self.starts.take(row_indices), self.lengths.take(row_indices))

    def to_matrix(self) -> ByteArray:
        """Return a copy of each row, padded with zeros to the same multiple of WORD_BYTES."""
        width = max(-(-int(self.lengths.max()) // WORD_BYTES), 1) * WORD_BYTES
        words = _gather_bytes(self.data, self.starts, width).view(np.uint64).reshape(len(self), -1)
        words &= get_row_masks(width).take(self.lengths, axis=0)
        return words.view(np.uint8)

    def to_array(self) -> BinaryArray:
        """Copy the rows, which must be ascending and must not overlap."""
        return arrays.copy_ranges(self.data, self.starts, self.starts + self.lengths)

    def get_row(self, row_index: int) -> bytes:
        start = self.starts[row_index]
        return self.data[start : start + self.lengths[row_index]].tobytes()

    def iter_words(self, depth: int = 0) -> Iterator[WordArray]:
        """Yield each row's big-endian words from byte `depth` to the end of the longest row.

        Bytes after a row's end are zero. The caller may modify the arrays.
        """
        min_length, max_length = int(self.lengths.min()), int(self.lengths.max())
        while depth < max_length:
            word_count = min(-(-(max_length - depth) // WORD_BYTES), _GATHER_BYTES // WORD_BYTES)
            matrix = _gather_bytes(self.data, self.starts + depth, word_count * WORD_BYTES)
            for column in matrix.view(">u8").reshape(-1, word_count).T:
                words = column.astype(np.uint64)
                if min_length == max_length < depth + WORD_BYTES:
                    words &= _PREFIX_MASKS[min_length - depth]
                elif min_length < depth + WORD_BYTES:
                    words &= _PREFIX_MASKS.take(self.lengths - depth, mode="clip")
                yield words
                depth += WORD_BYTES


@cache
def get_row_masks(width: int) -> WordArray:
    """Return a matrix whose row i selects the first i of `width` bytes."""
    return (np.tri(width + 1, width, -1, np.uint8) * np.uint8(0xFF)).view(np.uint64)


def _gather_bytes(data: ByteArray, starts: IntArray, width: int) -> npt.NDArray[np.void]:
    """Return `width` bytes at each of `starts`. Bytes after the end of `data` are zero."""
    last_start = len(data) - width
    if starts.max() <= last_start:
        return view_windows(data, width)[starts]
    tail_start = max(last_start, 0)
    padded_tail = np.concatenate([data[tail_start:], np.zeros(width, np.uint8)])
    if last_start < 0:
        return view_windows(padded_tail, width)[np.minimum(starts, len(data))]
    matrix = view_windows(data, width)[np.minimum(starts, last_start)]
    tail_rows = np.flatnonzero(starts > last_start)
    tail_offsets = np.minimum(starts[tail_rows], len(data)) - tail_start
    matrix[tail_rows] = view_windows(padded_tail, width)[tail_offsets]
    return matrix


def view_windows(data: ByteArray, width: int) -> npt.NDArray[np.void]:
    """Return a view whose element i is `data[i:i + width]`."""
    return np.ndarray(len(data) - width + 1, f"V{width}", data.data, strides=(1,))
