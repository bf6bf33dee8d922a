"""Writes a shuffle file: sorted runs, each ordered by partition, and then their index."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from streamjob_runtime.records import arrays
from streamjob_runtime.records.arrays import IntArray
from streamjob_runtime.records.batch import KeyValueBatch, slice_by_size
from streamjob_runtime.sort.buffer import RecordBuffer
from streamjob_runtime.sort.frames import (
    FRAME_WEIGHT,
    ROW_MEMORY,
    FrameWriter,
    get_weight_offsets,
    plan_frames,
)
from streamjob_runtime.sort.merge import SortedRange
from streamjob_runtime.sort.order import SortOrder
from streamjob_runtime.sort.row_sort import resolve_ties, sort_by_prefix
from streamjob_runtime.state.shuffle_files import ShuffleFile
from streamjob_runtime.storage.base import Location

# A batch, and the partition of each of its records.
type PartitionedBatch = tuple[KeyValueBatch, IntArray]

INDEX_DTYPE = np.dtype("<i8")
MIN_BLOCK_MEMORY = 16 << 20
_BLOCK_MEMORY_FACTOR = 6
_MIN_PREFIX_BITS = 20  # enough to assign most records to a frame


class Block(NamedTuple):
    batch: KeyValueBatch
    partitions: IntArray
    is_full: bool  # if not, no block follows


def compute_block_memory(input_bytes: int, partition_count: int) -> int:
    """Return how much map output to sort into one run, for a step that reads `input_bytes`.

    A small block stays in the cache, but a reducer holds a frame of every run, so the two are
    balanced by a square root. Each partition should also fill a frame.
    """
    balanced = int(_BLOCK_MEMORY_FACTOR * math.sqrt(input_bytes * FRAME_WEIGHT))
    return max(MIN_BLOCK_MEMORY, balanced, 2 * partition_count * FRAME_WEIGHT)


def write_shuffle_file(
    file: Location,
    batches: Iterable[PartitionedBatch],
    *,
    partition_count: int,
    order: SortOrder,
    buffer: RecordBuffer,
    block_memory: int,
) -> ShuffleFile:
    """Write unsorted `batches` as one run for each `block_memory` bytes of `buffer`."""
    with file.open_writer() as write:
        writer = FrameWriter(write)
        run_offsets = [
            _write_run(writer, block, partitions, partition_count, order)
            for block, partitions, _ in collect_blocks(batches, buffer, block_memory)
        ]
        write(_encode_index(run_offsets))
    return _describe_file(file, writer, len(run_offsets))


def write_merged_file(file: Location, partitions: Iterable[Iterable[SortedRange]]) -> ShuffleFile:
    """Write the sorted records of every partition, in order, as one run."""
    with file.open_writer() as write:
        writer, offsets = FrameWriter(write), [0]
        for partition, sorted_ranges in enumerate(partitions):
            for columns, rows in sorted_ranges:
                writer.write_sorted(columns, rows, partition)
            offsets.append(writer.position)
        write(_encode_index([np.array(offsets)]))
    return _describe_file(file, writer, 1)


def collect_blocks(
    batches: Iterable[PartitionedBatch], buffer: RecordBuffer, block_memory: int
) -> Iterator[Block]:
    """Yield `batches` in blocks of `buffer`. Each is valid until the next is requested."""
    block_memory = min(block_memory, buffer.capacity * 3 // 4)
    buffer.clear()
    partition_chunks: list[IntArray] = []
    for batch, partitions in batches:
        for rows in _slice_by_memory(batch, buffer.capacity // 4):
            buffer.add_batch(batch[rows])
            partition_chunks.append(partitions[rows].astype(np.uint16))
            if buffer.memory >= block_memory:
                yield Block(buffer.drain(), np.concatenate(partition_chunks), is_full=True)
                partition_chunks = []
    if buffer.memory:
        yield Block(buffer.drain(), np.concatenate(partition_chunks), is_full=False)


def _slice_by_memory(batch: KeyValueBatch, max_memory: int) -> Iterable[slice]:
    if batch.get_byte_size() + ROW_MEMORY * len(batch) <= max_memory:
        return [slice(None)] if len(batch) else []
    offsets = arrays.to_offsets(arrays.get_lengths(batch.lines) + ROW_MEMORY)
    return slice_by_size(offsets, max(max_memory, 1))


def _write_run(
    writer: FrameWriter,
    block: KeyValueBatch,
    partitions: IntArray,
    partition_count: int,
    order: SortOrder,
) -> IntArray:
    """Write `block` as one run. Return the offset of each partition's segment, and their end.

    Only the order of frames matters, so ties of the key prefix are resolved only where a frame
    starts. That leaves the weight before each group of ties, and so each start's group, unchanged.
    """
    columns = order.build_columns(block)
    prefix_order = sort_by_prefix(columns.columns, len(block), partitions, _MIN_PREFIX_BITS)
    row_counts = np.bincount(partitions)
    present = np.flatnonzero(row_counts)
    partition_bounds = arrays.to_offsets(row_counts[present])
    weight_offsets = get_weight_offsets(block, prefix_order.rows)
    layout = plan_frames(weight_offsets, present, partition_bounds)
    rows = resolve_ties(columns.columns, prefix_order, layout.starts)
    weight_offsets = get_weight_offsets(block, rows)
    layout = plan_frames(weight_offsets, present, partition_bounds)
    frame_offsets = writer.write_frames(columns, rows, weight_offsets, layout)
    return frame_offsets[np.searchsorted(layout.partitions, np.arange(partition_count + 1))]


def _encode_index(run_offsets: list[IntArray]) -> bytes:
    return np.array(run_offsets, INDEX_DTYPE).T.tobytes()


def _describe_file(file: Location, writer: FrameWriter, run_count: int) -> ShuffleFile:
    return ShuffleFile(
        url=file.url,
        run_count=run_count,
        byte_size=writer.position,
        max_frame_memory=writer.max_frame_memory,
    )
