"""Zero-copy conversions between Arrow binary arrays and numpy buffers, and operations on them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
lazy import numpy.typing as npt

from streamjob_runtime.storage.base import Bytes
from streamjob_runtime.system import arrow_compute as pc

type IntArray = npt.NDArray[np.integer[Any]]
type BoolMask = npt.NDArray[np.bool_]
type ByteArray = npt.NDArray[np.uint8]
type BinaryArray = Any  # a pyarrow.LargeBinaryArray with no nulls


def as_byte_array(data: Bytes | ByteArray) -> ByteArray:
    return np.frombuffer(data, np.uint8)


def from_buffers(data: ByteArray, offsets: IntArray) -> BinaryArray:
    """Return the array whose row i is `data[offsets[i]:offsets[i + 1]]`."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets, np.int64)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def to_buffers(array: BinaryArray) -> tuple[ByteArray, IntArray]:
    """Return the bytes of all rows, and their offsets from 0. The inverse of `from_buffers`."""
    _, offset_buffer, data = array.buffers()
    if not len(array):
        return as_byte_array(b""), np.zeros(1, np.int64)
    offsets = np.frombuffer(offset_buffer, np.int64, len(array) + 1, array.offset * 8)
    start = offsets[0]
    return as_byte_array(data or b"")[start : offsets[-1]], offsets - start if start else offsets


def from_list(rows: Sequence[bytes]) -> BinaryArray:
    lengths = np.fromiter(map(len, rows), np.int64)
    return from_buffers(as_byte_array(b"".join(rows)), to_offsets(lengths))


def as_memoryview(array: BinaryArray) -> memoryview:
    return to_buffers(array)[0].data


def to_arrow(values: IntArray) -> Any:
    """Return an Arrow view of `values`. `pyarrow.array` would import pandas if it is installed."""
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def to_numpy(array: Any) -> IntArray:
    """Return a numpy view of an Arrow array of 64-bit integers."""
    return np.frombuffer(array.buffers()[1] or b"", np.int64, len(array), array.offset * 8)


def to_scalar(value: bytes) -> Any:
    return from_buffers(as_byte_array(value), np.array([0, len(value)]))[0]


def to_offsets(lengths: IntArray) -> IntArray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def get_lengths(array: BinaryArray) -> IntArray:
    offsets = to_buffers(array)[1]
    return offsets[1:] - offsets[:-1]


def take_rows(array: BinaryArray, row_indices: IntArray) -> BinaryArray:
    return pc.take(array, to_arrow(row_indices))


def copy_ranges(data: ByteArray, starts: IntArray, ends: IntArray) -> BinaryArray:
    """Copy ranges of `data` into a new array. They must be ascending and must not overlap."""
    offsets = np.zeros(2 * len(starts) + 1, np.int64)
    offsets[1::2], offsets[2::2] = starts, ends
    return take_rows(from_buffers(data, offsets), np.arange(1, len(offsets), 2))


def join_columns(*columns: BinaryArray | bytes) -> BinaryArray:
    """Concatenate `columns` row by row. A `bytes` column is a constant."""
    operands = [to_scalar(column) if isinstance(column, bytes) else column for column in columns]
    return pc.binary_join_element_wise(*operands, to_scalar(b""))


def concat_arrays(chunks: Sequence[BinaryArray]) -> BinaryArray:
    return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)


def find_pattern(data: ByteArray, pattern: bytes) -> IntArray:
    """Return the offset of every match, including overlapping ones such as `;;` in `;;;`."""
    matches = _find_true_indices(data[: max(len(data) - len(pattern) + 1, 0)] == pattern[0])
    for index in range(1, len(pattern)):
        matches = matches[data[matches + index] == pattern[index]]
    return matches


def _find_true_indices(mask: BoolMask) -> IntArray:
    """Return `np.flatnonzero(mask)`. Faster if each 8 elements contain at most one true value."""
    bitmap = np.packbits(mask, bitorder="little")
    indices: IntArray = (bitmap != 0).nonzero()[0]
    nonzero_bytes = bitmap.take(indices)
    lower_bits = nonzero_bytes - 1
    if (nonzero_bytes & lower_bits).any():
        return mask.nonzero()[0]
    indices <<= 3
    indices += np.bitwise_count(lower_bits)
    return indices


def drop_overlapping_matches(matches: IntArray, pattern_length: int) -> IntArray:
    """Return the `matches` that a left-to-right scan would find."""
    if pattern_length == 1 or not (np.diff(matches) < pattern_length).any():
        return matches
    return matches[follow_links(np.searchsorted(matches, matches + pattern_length))]


def follow_links(next_indices: IntArray) -> IntArray:
    """Return 0, `next_indices[0]` and so on to the end of the linked list, by pointer jumping."""
    jumps = np.append(next_indices, len(next_indices))
    indices = np.zeros(1, np.int64)
    while indices[-1] < len(next_indices):
        indices, jumps = np.append(indices, jumps[indices]), jumps[jumps]
    return indices[indices < len(next_indices)]
