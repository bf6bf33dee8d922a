"""Computes the shuffle's read requests from the product's own planning functions."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import obstore.store

from streamjob_runtime.inputs.splits import compute_split_size
from streamjob_runtime.shuffle import reader
from streamjob_runtime.shuffle.merge_plan import plan_merge
from streamjob_runtime.shuffle.writer import INDEX_DTYPE, compute_block_memory
from streamjob_runtime.sort.frames import ROW_MEMORY
from streamjob_runtime.state.shuffle_files import ShuffleFile
from streamjob_runtime.storage.object_store import ObjectStoreLocation
from streamjob_runtime.tasks.context import MemoryBudget


@dataclass(frozen=True)
class ShuffleReads:
    index_count: int = 0
    data_count: int = 0
    max_index_bytes: int = 0  # the largest index slice in one worker

    def __add__(self, other: ShuffleReads) -> ShuffleReads:
        return ShuffleReads(
            self.index_count + other.index_count,
            self.data_count + other.data_count,
            max(self.max_index_bytes, other.max_index_bytes),
        )


def divide_evenly(partition_count: int, worker_count: int) -> list[range]:
    """Return each worker's partitions, if no worker takes a task from another's range."""
    bounds = (partition_count * index // worker_count for index in range(worker_count + 1))
    return [range(start, end) for start, end in pairwise(bounds)]


@dataclass(frozen=True)
class ShuffleModel:
    partition_count: int
    worker_count: int
    budget: MemoryBudget

    def describe_map_output(self, input_bytes: int, line_bytes: int) -> list[ShuffleFile]:
        """Return the files of mappers that print their input."""
        map_count = math.ceil(input_bytes / compute_split_size(input_bytes))
        file_bytes = input_bytes // map_count
        # The writer fills at most three quarters of the sort buffer.
        block_memory = min(
            compute_block_memory(input_bytes, self.partition_count), self.budget.sort_bytes * 3 // 4
        )
        run_count = math.ceil(file_bytes / line_bytes * (line_bytes + ROW_MEMORY) / block_memory)
        return [_describe_file(file_bytes, run_count)] * map_count

    def plan_merge_groups(self, files: Sequence[ShuffleFile]) -> list[list[ShuffleFile]]:
        return plan_merge(
            files,
            partition_count=self.partition_count,
            worker_count=min(self.worker_count, self.partition_count),
            memory=self.budget.transfer_bytes,
            is_remote=True,
        )

    def compute_merge_reads(self, groups: Iterable[Sequence[ShuffleFile]]) -> ShuffleReads:
        partitions = [range(self.partition_count)]
        reads = (self._compute_reads(files, self.partition_count, partitions) for files in groups)
        return sum(reads, ShuffleReads())

    def compute_reduce_reads(
        self, files: Sequence[ShuffleFile], assignments: Iterable[Sequence[int]] | None = None
    ) -> ShuffleReads:
        """`assignments` has the partitions of each worker, by default an even division."""
        assignments = assignments or divide_evenly(self.partition_count, self.worker_count)
        partitions_per_worker = math.ceil(self.partition_count / self.worker_count)
        return self._compute_reads(files, partitions_per_worker, assignments)

    def _compute_reads(
        self,
        files: Sequence[ShuffleFile],
        partitions_per_worker: int,
        assignments: Iterable[Sequence[int]],
    ) -> ShuffleReads:
        memory, partition_count = self.budget.transfer_bytes, self.partition_count
        fetch_window = reader.count_partitions_per_fetch(
            files, partition_count, partitions_per_worker, memory, is_remote=True
        )
        location = ObjectStoreLocation(obstore.store.MemoryStore(), "", "s3://model")
        index_window = reader.ShuffleReader(
            files,
            lambda url: location,
            partition_count=partition_count,
            partitions_per_worker=partitions_per_worker,
            memory=memory,
        )._partitions_per_index_read
        run_count = sum(file.run_count for file in files)
        requests_per_fetch = run_count
        if fetch_window == 1:
            segment_bytes = sum(file.byte_size for file in files) / run_count / partition_count
            request_bytes = min(memory // (2 * run_count), reader.MAX_REQUEST_BYTES)
            if request_bytes < min(reader.MIN_REMOTE_REQUEST_BYTES, segment_bytes):
                request_bytes = reader.MAX_REQUEST_BYTES  # the segments are downloaded to disk
            requests_per_fetch *= math.ceil(segment_bytes / request_bytes)
        return ShuffleReads(
            len(files) * _count_window_loads(assignments, index_window),
            requests_per_fetch * _count_window_loads(assignments, fetch_window),
            (min(index_window, partition_count) + 1) * run_count * INDEX_DTYPE.itemsize,
        )


def describe_merged_files(groups: Iterable[Sequence[ShuffleFile]]) -> list[ShuffleFile]:
    return [_describe_file(sum(file.byte_size for file in files), 1) for files in groups]


def _describe_file(byte_size: int, run_count: int) -> ShuffleFile:
    return ShuffleFile(url="", run_count=run_count, byte_size=byte_size, max_frame_memory=0)


def _count_window_loads(assignments: Iterable[Sequence[int]], window_size: int) -> int:
    """A reader caches one aligned window of `window_size` partitions."""
    return sum(
        1
        for partitions in assignments
        for _ in groupby(partitions, key=lambda partition: partition // window_size)
    )
