"""The optional phase between map and reduce, which merges groups of shuffle files."""

import tempfile
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path

from streamjob_api.errors import Failure
from streamjob_api.report import AttemptRecord
from streamjob_api.v1alpha1.step import Stage
from streamjob_runtime.coordination.leases import LeaseStore
from streamjob_runtime.coordination.phase import Phase
from streamjob_runtime.shuffle.reader import validate_bytes_read
from streamjob_runtime.shuffle.writer import write_merged_file
from streamjob_runtime.sort.merge import RunMerger, SortedRange
from streamjob_runtime.state.attempts import TaskAttemptId
from streamjob_runtime.state.layout import get_merge_phase_name
from streamjob_runtime.state.results import PhaseResult
from streamjob_runtime.state.shuffle_files import ShuffleFile
from streamjob_runtime.tasks.sorting import TaskSorter
from streamjob_runtime.worker.run_context import RunContext


class MergePhase(Phase):
    """Runs in the workers of the reduce `stage`, and in parallel with none of its tasks."""

    def __init__(self, run_context: RunContext, stage: Stage) -> None:
        self._map_output = run_context.get_map_output(stage)
        bounds = pairwise(accumulate(self._map_output.merge_group_sizes, initial=0))
        self._groups = [self._map_output.files[start:end] for start, end in bounds]
        name, input_result = (
            get_merge_phase_name(stage.step.name),
            run_context.get_previous_result(stage),
        )
        super().__init__(name, len(self._groups), input_result)
        self.speculation = stage.step.speculation
        self._run_context, self._stage = run_context, stage
        worker = run_context.worker_context
        map_step = stage.step.model_copy(update={"sort_by": self._map_output.sort_by})
        self._sorter = TaskSorter(map_step, worker.budget.sort_bytes, worker.check_cancelled)

    def run_attempt(self, attempt_id: TaskAttemptId) -> bytes:
        worker = self._run_context.worker_context
        file_name = f"{self.name}/{attempt_id.to_file_name()}-{worker.worker_name}-shuffle"
        file = self._run_context.locate_intermediate_directory() / file_name
        with tempfile.TemporaryDirectory(dir=worker.scratch_directory) as scratch_directory:
            merger = self._sorter.create_merger(Path(scratch_directory))
            partitions = self._merge_partitions(self._groups[attempt_id.task_index], merger)
            return write_merged_file(file, partitions).model_dump_json().encode()

    def _merge_partitions(
        self, files: Sequence[ShuffleFile], merger: RunMerger
    ) -> Iterator[Iterator[SortedRange]]:
        reader = self._run_context.create_shuffle_reader(self._stage, files, worker_count=1)
        bytes_read = 0
        for partition in range(self._stage.step.reducers):
            runs = reader.open_runs(partition, merger.scratch_directory)
            bytes_read += sum(run.byte_size for run in runs)
            yield merger.iter_ranges(runs, partition)
        validate_bytes_read(files, bytes_read)

    def build_result(
        self, manifests: list[bytes], failed_attempts: list[AttemptRecord]
    ) -> PhaseResult:
        files = [ShuffleFile.model_validate_json(manifest) for manifest in manifests]
        map_output = self._map_output.model_copy(update={"files": files, "merge_group_sizes": []})
        return PhaseResult(report=self.input_result.report, map_output=map_output)

    def build_failure_result(self, failure: Failure, leases: LeaseStore) -> PhaseResult:
        failure = failure.model_copy(update={"stage": self._stage.name})
        return super().build_failure_result(failure, leases)
