"""The interface between the task scheduler and the work that it schedules."""

from abc import ABC, abstractmethod

from streamjob_api.errors import Failure
from streamjob_api.report import AttemptRecord
from streamjob_runtime.coordination.leases import LeaseStore
from streamjob_runtime.state.attempts import TaskAttemptId
from streamjob_runtime.state.results import PhaseResult


class Phase(ABC):
    """A set of independent tasks, whose manifests are combined into one stored result.

    Several workers may call any method concurrently or repeatedly. Only the first stored manifest
    of each task, and the first stored result, take effect.
    """

    is_stage = False  # whether progress and failures identify this phase and its tasks to users
    max_attempts = 1  # failed attempts of one task, after which the phase fails
    speculation = False  # whether an idle worker may start a second attempt of a slow task

    def __init__(self, name: str, task_count: int, input_result: PhaseResult) -> None:
        """`input_result` is the result of the input phase, whose report this phase extends."""
        self.name, self.task_count, self.input_result = name, task_count, input_result

    @abstractmethod
    def run_attempt(self, attempt_id: TaskAttemptId) -> bytes:
        """Run one attempt of a task, and return its manifest.

        Raise RetryableError to fail the attempt, or another JobError to fail the phase.
        """

    @abstractmethod
    def build_result(
        self, manifests: list[bytes], failed_attempts: list[AttemptRecord]
    ) -> PhaseResult:
        """Return the result of the phase, given `manifests` in task order."""

    def abort(self) -> PhaseResult | None:
        """Prepare for a failure to be stored. Return a result to store instead, or None."""
        return None

    def build_failure_result(self, failure: Failure, leases: LeaseStore) -> PhaseResult:
        """Return the result of the failed phase. `leases` provides its attempts."""
        return PhaseResult(report=self.input_result.report.with_failure(failure))


class SingleTaskPhase(Phase):
    """A phase with one task, whose manifest is the result of the phase."""

    def __init__(self, name: str, input_result: PhaseResult) -> None:
        super().__init__(name, 1, input_result)

    @abstractmethod
    def run_task(self, attempt_id: TaskAttemptId) -> PhaseResult:
        """Run one attempt of the task, and return the result of the phase."""

    def run_attempt(self, attempt_id: TaskAttemptId) -> bytes:
        return self.run_task(attempt_id).encode()

    def build_result(
        self, manifests: list[bytes], failed_attempts: list[AttemptRecord]
    ) -> PhaseResult:
        return PhaseResult.model_validate_json(manifests[0])
