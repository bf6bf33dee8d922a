"""Connects a worker's tasks to the shuffle, with buffers that they reuse."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from streamjob_api.v1alpha1.step import StepSpec
from streamjob_runtime.shuffle.reader import ShuffleReader
from streamjob_runtime.shuffle.writer import PartitionedBatch, write_shuffle_file
from streamjob_runtime.sort.buffer import RecordBuffer
from streamjob_runtime.sort.merge import RunMerger
from streamjob_runtime.sort.order import get_sort_order
from streamjob_runtime.state.shuffle_files import ShuffleFile
from streamjob_runtime.storage.base import Location
from streamjob_runtime.storage.filesystem import FilesystemLocation


@dataclass(frozen=True)
class TaskSorter:
    step: StepSpec
    memory: int  # for the writer's buffer, and again for the merger's
    check_cancelled: Callable[[], None]

    def write_file(
        self, file: Location, batches: Iterable[PartitionedBatch], block_memory: int
    ) -> ShuffleFile:
        return write_shuffle_file(
            file,
            batches,
            partition_count=self.step.reducers,
            order=get_sort_order(self.step),
            buffer=self._block_buffer,
            block_memory=block_memory,
        )

    def write_scratch_file(
        self,
        directory: Location,
        batches: Iterable[PartitionedBatch],
        block_memory: int,
        read_memory: int,
    ) -> ShuffleReader:
        """Write `batches` as sorted runs in `directory`, and return their reader."""
        location = directory / "runs"
        return ShuffleReader(
            [self.write_file(location, batches, block_memory)],
            lambda _: location,
            partition_count=self.step.reducers,
            partitions_per_worker=self.step.reducers,
            memory=read_memory,
        )

    def create_merger(self, scratch_path: Path) -> RunMerger:
        scratch_directory = FilesystemLocation(scratch_path, str(scratch_path), durable=False)
        order = get_sort_order(self.step)
        return RunMerger(order, self._merge_buffer, scratch_directory, self.check_cancelled)

    @cached_property
    def _block_buffer(self) -> RecordBuffer:
        return self._create_buffer()

    @cached_property
    def _merge_buffer(self) -> RecordBuffer:
        return self._create_buffer()

    def _create_buffer(self) -> RecordBuffer:
        return RecordBuffer(self.memory, self.step.key.separator.encode())
