"""Merges sorted runs in bounded memory, one key range at a time.

Frames of all runs are loaded in the order of their lower bounds and sorted together. The records up
to the next frame's bound are final. The rest, at most one frame of each run, stay for the next
range. In numpy, sorting a range that fits in the cache is faster than a record-by-record merge.
"""

import bisect
import heapq
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from streamjob_runtime.records.arrays import IntArray
from streamjob_runtime.records.batch import KeyValueBatch, slice_by_size
from streamjob_runtime.sort.buffer import RecordBuffer
from streamjob_runtime.sort.frames import FrameWriter, get_weight_offsets, read_frames
from streamjob_runtime.sort.order import SortColumns, SortKey, SortOrder
from streamjob_runtime.sort.row_sort import sort_rows
from streamjob_runtime.storage.base import Bytes, Location

MIN_RANGE_MEMORY = 8 << 20
_RANGE_TO_CARRY_RATIO = 4  # new records against those that are sorted a second time
_MEMORY_PER_FRAME = 3  # for each run: a frame in the heap, a carried one, and room to progress
_BATCH_WEIGHT = 512 << 10  # stays in the cache on its way to a pipe
_MIN_READ_BYTES, _MAX_LOCAL_READ_BYTES = 16 << 10, 256 << 10


@dataclass(frozen=True)
class SortedRun:
    """The frames of one partition in a byte range of a file."""

    chunks: Iterable[Bytes]  # can be iterated once
    byte_size: int
    max_frame_memory: int
    url: str


def compute_local_read_bytes(available_bytes: int) -> int:
    return min(max(available_bytes, _MIN_READ_BYTES), _MAX_LOCAL_READ_BYTES)


class SortedRange(NamedTuple):
    """`rows` of `columns.batch` in order. They are valid until the next range is requested."""

    columns: SortColumns
    rows: IntArray

    def iter_batches(self) -> Iterator[KeyValueBatch]:
        batch = self.columns.batch
        for positions in slice_by_size(get_weight_offsets(batch, self.rows), _BATCH_WEIGHT):
            yield batch.take(self.rows[positions])


@dataclass
class RunMerger:
    order: SortOrder
    buffer: RecordBuffer
    scratch_directory: Location
    check_cancelled: Callable[[], None]
    spilled_record_count: int = 0  # written to `scratch_directory` by intermediate merges

    def iter_batches(self, runs: Sequence[SortedRun], partition: int) -> Iterator[KeyValueBatch]:
        for sorted_range in self.iter_ranges(runs, partition):
            yield from sorted_range.iter_batches()

    def iter_ranges(self, runs: Sequence[SortedRun], partition: int) -> Iterator[SortedRange]:
        """Merge `runs`. If their frames exceed the buffer, merge some into files first."""
        pending, scratch_files = list(runs), {}
        while fan_in := self._count_runs_to_premerge(pending):
            file = self.scratch_directory / f"run-{os.urandom(8).hex()}"
            merged_runs, pending = pending[:fan_in], pending[fan_in:]
            pending.append(self._write_merged_run(merged_runs, partition, file))
            scratch_files[file.url] = file
            for run in merged_runs:
                if merged_file := scratch_files.pop(run.url, None):
                    merged_file.delete()
        yield from self._merge(pending, partition)
        for file in scratch_files.values():
            file.delete()

    def _count_runs_to_premerge(self, runs: Sequence[SortedRun]) -> int:
        """Return how many leading runs to merge into one, or 0 if all fit in the buffer."""
        budget = self.buffer.capacity // _MEMORY_PER_FRAME
        excess = sum(run.max_frame_memory for run in runs) - budget
        if excess <= 0 or len(runs) <= 2:
            return 0
        memory = largest = 0
        for count, run in enumerate(runs):
            is_sufficient = memory - largest >= excess
            if count >= 2 and (is_sufficient or memory + run.max_frame_memory > budget):
                return count
            memory, largest = memory + run.max_frame_memory, max(largest, run.max_frame_memory)
        return len(runs)

    def _write_merged_run(
        self, runs: Sequence[SortedRun], partition: int, file: Location
    ) -> SortedRun:
        with file.open_writer() as write:
            writer = FrameWriter(write)
            for columns, rows in self._merge(runs, partition):
                writer.write_sorted(columns, rows, partition)
                self.spilled_record_count += int(columns.batch.get_multiplicities()[rows].sum())
        size, step = writer.position, compute_local_read_bytes(writer.max_frame_memory)
        # No file stays open between reads, so `ulimit -n` does not limit the run count.
        chunks = (file.read_range(start, min(start + step, size)) for start in range(0, size, step))
        return SortedRun(chunks, size, writer.max_frame_memory, file.url)

    def _merge(self, runs: Sequence[SortedRun], partition: int) -> Iterator[SortedRange]:
        buffer, separator = self.buffer, self.buffer.separator
        buffer.clear()
        frame_iterators = [
            read_frames(
                run.chunks,
                run.byte_size,
                partition=partition,
                separator=separator,
                url=run.url,
            )
            for run in runs
        ]
        memory_limit = self._compute_range_memory()
        for frame in heapq.merge(*frame_iterators, key=attrgetter("lower_bound")):
            if buffer.memory >= memory_limit:
                yield from self._drain(frame.lower_bound)
                memory_limit = self._compute_range_memory()
            buffer.add_lines(frame.table, frame.lines)
        if buffer.memory:
            yield from self._drain(None)

    def _compute_range_memory(self) -> int:
        """Return how full to fill the buffer, which holds only the carried records."""
        carried = self.buffer.memory
        target = carried + max(MIN_RANGE_MEMORY, _RANGE_TO_CARRY_RATIO * carried)
        return max(min(target, self.buffer.capacity * 2 // 3), carried * 5 // 4 + 1)

    def _drain(self, upper_bound: SortKey | None) -> Iterator[SortedRange]:
        """Yield the buffer's records up to and including `upper_bound`, and keep the others."""
        self.check_cancelled()
        batch = self.buffer.drain()
        columns = self.order.build_columns(batch)
        rows = sort_rows(columns.columns, len(batch))
        final_count = len(rows)
        if upper_bound:
            final_count = bisect.bisect_right(rows.data, upper_bound, key=columns.get_sort_key)
        if final_count:
            yield SortedRange(columns, rows[:final_count])
        if final_count < len(rows):
            self.buffer.add_batch(batch.take(rows[final_count:]))
