"""Cooperative cancellation of a worker, or of the attempt that it is running."""

from streamjob_runtime.state.attempts import TaskAttemptId

type AttemptKey = tuple[str, TaskAttemptId]  # the phase name makes the attempt ID unique in a run


class ShutdownRequested(BaseException):
    """The worker must release its lease and exit."""


class AttemptCancelled(BaseException):
    """Another attempt of the task has succeeded, or the phase has a result."""


class CancellationToken:
    """Takes no lock, so signal handlers and other threads can call every method."""

    def __init__(self) -> None:
        self.running_attempt: AttemptKey | None = None
        self._cancelled_attempt: AttemptKey | None = None
        self._is_shutdown_requested = False

    def request_shutdown(self) -> None:
        self._is_shutdown_requested = True

    def cancel_attempt(self, attempt_key: AttemptKey) -> None:
        """Cancel `attempt_key`. This has no effect if the worker has started another attempt."""
        self._cancelled_attempt = attempt_key

    def check_cancelled(self) -> None:
        """Raise ShutdownRequested or AttemptCancelled if the current work must end."""
        if self._is_shutdown_requested:
            raise ShutdownRequested
        if self._cancelled_attempt and self._cancelled_attempt == self.running_attempt:
            raise AttemptCancelled
