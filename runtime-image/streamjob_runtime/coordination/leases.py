"""Reads and creates the leases, attempt outcomes and task manifests of one phase."""

from collections.abc import Iterable

from streamjob_api.report import AttemptRecord
from streamjob_runtime.coordination.task_table import TaskTable
from streamjob_runtime.state.attempts import (
    AttemptFailure,
    AttemptOutcome,
    TaskAttemptId,
    get_manifest_name,
)
from streamjob_runtime.storage.base import Location
from streamjob_runtime.system.concurrency import SMALL_REQUEST_CONCURRENCY, map_concurrently


class LeaseStore:
    """Every file is created at most once, so the first writer decides its content."""

    def __init__(self, directory: Location, task_count: int) -> None:
        self._directory, self._task_count = directory, task_count
        self._owner_cache: dict[TaskAttemptId, str] = {}

    def read_task_table(self) -> TaskTable:
        return TaskTable(self._directory.list_names(), self._task_count)

    def acquire_lease(self, attempt_id: TaskAttemptId, worker_name: str) -> bool:
        """Create the lease unless it exists. Return whether `worker_name` owns it."""
        content = worker_name.encode()
        return (self._directory / attempt_id.to_file_name()).create_if_absent(content) == content

    def release_lease(self, attempt_id: TaskAttemptId) -> None:
        """End `attempt_id` without counting it toward any attempt limit."""
        (self._directory / attempt_id.to_file_name("released")).create_if_absent(b"")

    def read_owner(self, attempt_id: TaskAttemptId) -> str:
        if attempt_id not in self._owner_cache:
            self._owner_cache[attempt_id] = self._read_file(attempt_id.to_file_name()).decode()
        return self._owner_cache[attempt_id]

    def write_manifest(self, task_index: int, manifest: bytes) -> None:
        (self._directory / get_manifest_name(task_index)).create_if_absent(manifest)

    def has_manifest(self, task_index: int) -> bool:
        return (self._directory / get_manifest_name(task_index)).stat() is not None

    def read_manifests(self, task_indices: Iterable[int]) -> list[bytes]:
        return self._read_files([get_manifest_name(task_index) for task_index in task_indices])

    def write_failure(
        self, attempt_id: TaskAttemptId, outcome: AttemptOutcome, failure: AttemptFailure
    ) -> None:
        (self._directory / attempt_id.to_file_name(outcome)).create_if_absent(failure.encode())

    def read_failures(
        self, attempt_ids: Iterable[TaskAttemptId], outcome: AttemptOutcome
    ) -> list[AttemptFailure]:
        file_names = [attempt_id.to_file_name(outcome) for attempt_id in attempt_ids]
        return [AttemptFailure.model_validate_json(data) for data in self._read_files(file_names)]

    def read_failed_attempts(self, task_table: TaskTable) -> list[AttemptRecord]:
        """Return the records of the failed attempts in `task_table`, then of the lost ones."""
        outcomes: tuple[AttemptOutcome, ...] = ("failed", "lost")
        return [
            failure.record
            for outcome in outcomes
            for failure in self.read_failures(task_table.list_ended_attempts(outcome), outcome)
        ]

    def _read_files(self, file_names: list[str]) -> list[bytes]:
        concurrent = self._directory.is_remote and len(file_names) > 1
        return list(
            map_concurrently(
                self._read_file,
                file_names,
                concurrent=concurrent,
                max_concurrency=SMALL_REQUEST_CONCURRENCY,
            )
        )

    def _read_file(self, file_name: str) -> bytes:
        return b"".join((self._directory / file_name).read_chunks())
