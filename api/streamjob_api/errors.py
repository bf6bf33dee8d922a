"""The exceptions for expected failures. Any other exception indicates a bug."""

from typing import Self

from streamjob_api.model import Model
from streamjob_api.reasons import Reason
from streamjob_api.text import escape_control_characters


class JobError(Exception):
    """A failure with a known cause. Unless it is a RetryableError, the task is not retried."""

    def __init__(self, reason: Reason, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.failure = Failure(reason=reason, message=message, hint=hint)

    @classmethod
    def from_failure(cls, failure: Failure) -> Self:
        error = cls.__new__(cls, failure.message)  # `failure.reason` may be from another version
        error.failure = failure
        return error


class RetryableError(JobError):
    """A failure of one task attempt. It is retried, and counts against maxAttempts."""


class WorkerError(Exception):
    """A worker cannot continue, and has stored no result. Other workers may finish the run."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


class Failure(Model):
    reason: str  # the value of a Reason; a stored failure may come from another version
    message: str  # the cause, in one line
    hint: str = ""  # the suggested fix
    stage: str = ""
    task: int | None = None
    attempts: int = 0  # the number of attempts that failed with this cause
    command: str = ""
    exit_code: int | None = None  # negative for a signal
    input: str = ""  # the file and byte range being read
    stderr: str = ""  # the tail of the script's stderr

    def format_summary(self) -> str:
        task_label = "" if self.task is None else f" task {self.task}"
        return escape_control_characters(
            f"{self.stage}{task_label}: {self.message}" if self.stage else self.message
        )

    def format_details(self) -> str:
        """Return the multi-line description that the CLI, the status and Events display."""
        attempts = f"{self.attempts}, all alike" if self.attempts > 1 else ""
        details = {"command": self.command, "input": self.input, "attempts": attempts}
        lines = [
            self.format_summary(),
            *(f"  {name}: {value}" for name, value in details.items() if value),
        ]
        if self.stderr:
            lines += ["  stderr:", *(f"    {line}" for line in self.stderr.split("\n"))]
        if self.hint:
            lines.append(f"  fix: {self.hint}")
        return "\n".join(map(escape_control_characters, lines))
