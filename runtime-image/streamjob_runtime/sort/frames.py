"""The stored form of a sorted run: a sequence of frames with checksums.

A frame's first record is not greater than any later record of the run, and not less than any
record of an earlier frame. The other records of a frame are in no particular order.

A frame is a checksum, a header, its first record's normalized key, a row table, and the lines. The
checksum covers the rest of the frame, and is seeded with the partition. Integers are little-endian.
"""

import struct
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest
lazy import numpy.typing as npt

from streamjob_api.errors import JobError
from streamjob_api.reasons import Reason
from streamjob_runtime.records import arrays
from streamjob_runtime.records.arrays import IntArray
from streamjob_runtime.records.batch import KeyValueBatch, slice_by_size
from streamjob_runtime.sort.order import SortColumns, SortKey, build_sort_key
from streamjob_runtime.storage.base import Bytes, Write
from streamjob_runtime.system.chunks import ChunkReader

FRAME_WEIGHT = 48 << 10
ROW_WEIGHT = 24  # added to a line's length, so that a frame of short lines has a bounded row count
ROW_MEMORY = 112  # the bytes that the sort's arrays need for each row

_VERSION = 2
_CHECKSUM = struct.Struct("<Q")
_HEADER = struct.Struct("<BBIII")  # version, row size, rows, normalized key bytes, line bytes
_PREFIX = struct.Struct("<QBBIII")  # the checksum and the header
_GATHER_BYTES = 256 << 10  # stays in the cache until it is written

# A table row is a line's length and its key's length. A wide row adds its multiplicity.
_NARROW_ROW, _WIDE_ROW = struct.Struct("<HH"), struct.Struct("<IIQ")
_ROW_FORMATS = {row.size: row for row in (_NARROW_ROW, _WIDE_ROW)}


class RowTable(NamedTuple):
    """The line lengths, key lengths and multiplicities of consecutive records."""

    row_size: int
    data: Bytes

    @staticmethod
    def from_batch(batch: KeyValueBatch) -> RowTable:
        lengths = arrays.get_lengths(batch.lines)
        is_narrow = batch.multiplicities is None and lengths.max() < 1 << 16
        table = np.empty((len(batch), 2), "<u2") if is_narrow else np.empty((len(batch), 4), "<u4")
        table[:, 0], table[:, 1] = lengths, batch.key_lengths
        if not is_narrow:
            table.view("<u8")[:, 1] = batch.get_multiplicities()
        return RowTable(table.strides[0], table.reshape(-1).view(np.uint8).data)

    def to_matrix(self) -> npt.NDArray[np.uint16 | np.uint32]:
        if self.row_size == _NARROW_ROW.size:
            return np.frombuffer(self.data, "<u2").reshape(-1, 2)
        return np.frombuffer(self.data, "<u4").reshape(-1, 4)

    def get_multiplicities(self) -> IntArray:
        if self.row_size == _NARROW_ROW.size:
            return np.ones(len(self.data) // self.row_size, np.int64)
        return np.frombuffer(self.data, "<i8")[1::2]

    @property
    def is_wide(self) -> bool:
        return self.row_size == _WIDE_ROW.size


class Frame(NamedTuple):
    lower_bound: SortKey
    table: RowTable
    lines: memoryview


class FrameLayout(NamedTuple):
    """Where `write_frames` divides rows. Each array has one element for each frame."""

    starts: IntArray  # positions in the ordered rows
    partitions: IntArray


def get_weight_offsets(batch: KeyValueBatch, rows: IntArray) -> IntArray:
    """Return the cumulative weight of `rows`, from 0."""
    return arrays.to_offsets(arrays.get_lengths(batch.lines).take(rows) + ROW_WEIGHT)


def plan_frames(
    weight_offsets: IntArray, partitions: IntArray, partition_bounds: IntArray
) -> FrameLayout:
    """Divide the rows between each pair of `partition_bounds` into frames of equal weight."""
    bound_weights = weight_offsets[partition_bounds]
    weights = np.diff(bound_weights)
    frame_counts = -(-weights // FRAME_WEIGHT)
    owners = np.repeat(np.arange(len(weights)), frame_counts)
    frame_indices = np.arange(len(owners)) - arrays.to_offsets(frame_counts)[owners]
    targets = bound_weights[owners] + frame_indices * weights[owners] // frame_counts[owners]
    starts = np.searchsorted(weight_offsets, targets, side="right") - 1
    is_new = np.diff(starts, prepend=-1) > 0  # a long record contains several targets
    return FrameLayout(starts[is_new], partitions[owners[is_new]])


class FrameWriter:
    def __init__(self, write: Write) -> None:
        self._write = write
        self.position = 0
        self.max_frame_memory = 0  # what the largest frame needs in a sort

    def write_sorted(self, columns: SortColumns, rows: IntArray, partition: int) -> None:
        """Write `rows`, which are completely sorted."""
        weight_offsets = get_weight_offsets(columns.batch, rows)
        layout = plan_frames(weight_offsets, np.array([partition]), np.array([0, len(rows)]))
        self.write_frames(columns, rows, weight_offsets, layout)

    def write_frames(
        self, columns: SortColumns, rows: IntArray, weight_offsets: IntArray, layout: FrameLayout
    ) -> IntArray:
        """Write `rows` in the frames of `layout`. Return each frame's offset, and their end."""
        bounds = np.append(layout.starts, len(rows))
        frame_weight_offsets, row_counts = weight_offsets[bounds], np.diff(bounds)
        frame_memory = np.diff(frame_weight_offsets) + row_counts * (ROW_MEMORY - ROW_WEIGHT)
        self.max_frame_memory = max(self.max_frame_memory, int(frame_memory.max()))
        offsets = [self.position]
        for frames in slice_by_size(frame_weight_offsets, _GATHER_BYTES):
            frame_bounds = bounds[frames.start : frames.stop + 1]
            chunks: list[Bytes] = []
            for parts in _encode_frames(columns, rows, frame_bounds, layout.partitions[frames]):
                chunks += parts
                offsets.append(offsets[-1] + sum(map(len, parts)))
            self._write(b"".join(chunks))
        self.position = offsets[-1]
        return np.array(offsets)


def _encode_frames(
    columns: SortColumns, rows: IntArray, bounds: IntArray, partitions: IntArray
) -> Iterator[tuple[Bytes, ...]]:
    """Yield the parts of each frame between `bounds`."""
    rows, bounds = rows[bounds[0] : bounds[-1]], bounds - bounds[0]
    batch = columns.batch.take(rows)
    row_size, table = RowTable.from_batch(batch)
    data, line_offsets = arrays.to_buffers(batch.lines)
    lines = data.data
    frame_bounds = pairwise(zip(bounds.tolist(), line_offsets[bounds].tolist(), strict=True))
    for ((first, start), (last, end)), partition in zip(
        frame_bounds, partitions.tolist(), strict=True
    ):
        normalized_key = columns.get_normalized_key(rows[first])
        header = _HEADER.pack(_VERSION, row_size, last - first, len(normalized_key), end - start)
        frame_table = table[first * row_size : last * row_size]
        metadata, frame_lines = b"".join([header, normalized_key, frame_table]), lines[start:end]
        checksum = _compute_checksum(metadata, frame_lines, partition)
        yield _CHECKSUM.pack(checksum), metadata, frame_lines


def _compute_checksum(metadata: Bytes, lines: Bytes, partition: int) -> int:
    return xxh3_64_intdigest(metadata, partition) ^ xxh3_64_intdigest(lines)


def read_frames(
    chunks: Iterable[Bytes], size: int, *, partition: int, separator: bytes, url: str
) -> Iterator[Frame]:
    """Yield the frames in exactly `size` bytes of `chunks`, which come from the file `url`."""
    reader = ChunkReader(chunks)
    while size > 0:
        prefix = _require_size(reader.peek(_PREFIX.size), _PREFIX.size, url)
        checksum, version, row_size, row_count, key_bytes, line_bytes = _PREFIX.unpack(prefix)
        table_start = _PREFIX.size + key_bytes
        lines_start = table_start + row_size * row_count
        size -= lines_start + line_bytes
        if version != _VERSION or size < 0:
            raise build_corruption_error(url, "invalid frame header")
        frame = _require_size(reader.read(lines_start + line_bytes), lines_start + line_bytes, url)
        metadata, lines = frame[_CHECKSUM.size : lines_start], frame[lines_start:]
        if (actual := _compute_checksum(metadata, lines, partition)) != checksum:
            raise build_corruption_error(url, f"expected checksum {checksum:x}, got {actual:x}")
        line_length, key_length, *_ = _ROW_FORMATS[row_size].unpack_from(frame, table_start)
        normalized_key = bytes(frame[_PREFIX.size : table_start])
        lower_bound = build_sort_key(
            normalized_key, lines[:line_length], key_length, len(separator)
        )
        yield Frame(lower_bound, RowTable(row_size, frame[table_start:lines_start]), lines)


def _require_size(data: memoryview, size: int, url: str) -> memoryview:
    if len(data) < size:
        raise build_corruption_error(
            url, f"truncated frame: expected {size} bytes, got {len(data)}"
        )
    return data


def build_corruption_error(url: str, detail: str) -> JobError:
    return JobError(
        Reason.SHUFFLE_DAMAGED,
        f"corrupt shuffle data in {url}: {detail}",
        "check the storage, and run the job again",
    )
