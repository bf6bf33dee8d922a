"""The state that all phases of one run share, derived from the results of finished phases."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from streamjob_api.v1alpha1.step import Stage
from streamjob_runtime.shuffle.reader import ShuffleReader
from streamjob_runtime.state.layout import START_PHASE, get_plan_phase_name
from streamjob_runtime.state.plan import Plan
from streamjob_runtime.state.results import PhaseResult, RunMetadata
from streamjob_runtime.state.shuffle_files import MapOutput, ShuffleFile, build_version_error
from streamjob_runtime.storage.base import Location
from streamjob_runtime.tasks.runner import TaskRunner, WorkerContext


@dataclass(frozen=True)
class RunContext:
    worker_context: WorkerContext
    get_phase_result: Callable[[str], PhaseResult]  # takes the name of a finished phase
    worker_count: int
    durable: bool  # whether intermediate files are flushed to disk
    commit_recovery_timeout: float  # seconds to wait before applying another run's commit

    def get_run_metadata(self) -> RunMetadata:
        run_metadata = self.get_phase_result(START_PHASE).run_metadata
        assert run_metadata
        return run_metadata

    def get_previous_result(self, stage: Stage) -> PhaseResult:
        """Return the result of the stage before `stage`, or of the start phase if there is none."""
        names = [
            START_PHASE,
            *(item.name for item in self.worker_context.config.spec.list_stages()),
        ]
        return self.get_phase_result(names[names.index(stage.name) - 1])

    def get_upstream_outputs(self, stage: Stage) -> dict[str, list[str]]:
        """Return the part URLs of each step that `stage` reads or ships, by step name."""
        step, stages = stage.step, self.worker_context.config.spec.list_stages()
        step_names = {item.step for item in step.inputs} | {item.step for item in step.ship}
        last_stage_names = {item.step.name: item.name for item in stages}
        return {
            step_name: [
                part.url for part in self.get_phase_result(last_stage_names[step_name]).parts
            ]
            for step_name in step_names
            if step_name
        }

    def get_plan(self, stage: Stage) -> Plan:
        return Plan.model_validate_json(
            self.get_phase_result(get_plan_phase_name(stage.step.name)).plan
        )

    def is_resumed_step(self, stage: Stage) -> bool:
        """Return whether the plan of `stage` was copied from the resumed run."""
        resume_source = self.get_run_metadata().resume_source
        return resume_source is not None and stage.step.name in resume_source.shipped

    def apply_resumed_versions(self, stage: Stage, plan: Plan) -> Plan:
        """If `plan` was copied from the resumed run, replace its shipped file versions."""
        resume_source = self.get_run_metadata().resume_source
        if resume_source and stage.step.name in resume_source.shipped:
            return plan.model_copy(update={"shipped": resume_source.shipped[stage.step.name]})
        return plan

    def create_task_runner(self, stage: Stage, plan: Plan) -> TaskRunner:
        map_count = len(plan.tasks) if stage.step.join_files else sum(map(len, plan.tasks))
        upstream_outputs = self.get_upstream_outputs(stage)
        return TaskRunner(
            self.worker_context,
            stage,
            self.locate_intermediate_directory(),
            upstream_outputs,
            plan.shipped,
            map_count,
        )

    def locate_intermediate_directory(self) -> Location:
        url = self.get_run_metadata().intermediate_url
        return self.worker_context.storage.resolve_url(url, durable=self.durable)

    def get_map_output(self, reduce_stage: Stage) -> MapOutput:
        if map_output := self.get_previous_result(reduce_stage).map_output:
            return map_output
        raise build_version_error()

    def create_shuffle_reader(
        self, stage: Stage, files: Sequence[ShuffleFile], worker_count: int
    ) -> ShuffleReader:
        """Return a reader for one of `worker_count` workers that share the partitions."""
        return ShuffleReader(
            files,
            self.worker_context.storage.resolve_url,
            partition_count=stage.step.reducers,
            partitions_per_worker=math.ceil(stage.step.reducers / worker_count),
            memory=self.worker_context.budget.transfer_bytes,
        )

    def install_packages(self, stage: Stage, plan: Plan) -> None:
        """Install `pip` from the first step's working directory, even if that step is resumed."""
        spec = self.worker_context.config.spec
        if not spec.pip:
            return
        first_stage = spec.list_stages()[0]
        if stage.step.name != first_stage.step.name:
            plan = self.apply_resumed_versions(first_stage, self.get_plan(first_stage))
        workspace = self.create_task_runner(first_stage, plan).workspace
        workspace.install_packages(spec.pip_timeout, self.worker_context.check_cancelled)
