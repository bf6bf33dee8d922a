"""Decides which storage errors a worker retries, and for how long."""

import time
from collections.abc import Callable

from streamjob_runtime.coordination.cancellation import CancellationToken
from streamjob_runtime.coordination.timeouts import Timeouts
from streamjob_runtime.storage.errors import is_non_retryable, is_outage, to_job_error
from streamjob_runtime.system.retry import compute_backoff

_MAX_QUICK_RETRIES, _MAX_QUICK_SECONDS = 8, 30  # the limits for errors other than outages
_MAX_OPERATION_SECONDS = 60  # the maximum that one failed operation adds to the outage duration
_MAX_BACKOFF_SECONDS = 10
_MAX_BACKOFF_EXPONENT = 10
_STALL_EXPIRY_SECONDS = 90  # a retry that runs this long without an error has recovered


class StorageRetry:
    """Tracks one worker's consecutive storage errors. `reset` ends a sequence."""

    def __init__(
        self, timeouts: Timeouts, cancellation: CancellationToken, *, waits_for_outages: bool
    ) -> None:
        self.waits_for_outages = waits_for_outages
        self._timeouts, self._cancellation = timeouts, cancellation
        self._error_count = 0
        self._outage_seconds = 0.0
        self._last_error = ("", 0.0)  # its message and time

    @property
    def stall_message(self) -> str:
        """The error that the worker is retrying after, or an empty string."""
        message, error_time = self._last_error
        is_recent = time.monotonic() - error_time < _STALL_EXPIRY_SECONDS
        return message if self._error_count > 1 and is_recent else ""

    def reset(self) -> None:
        self._error_count, self._outage_seconds = 0, 0.0

    def call[T](self, operation: Callable[[], T]) -> T:
        """Repeat `operation` after storage errors. Raise JobError when retrying ends."""
        while True:
            start_time = time.monotonic()
            try:
                return operation()
            except OSError as error:
                if not self.wait_before_retry(error, start_time):
                    raise to_job_error(error) from error

    def wait_before_retry(self, error: OSError, start_time: float) -> bool:
        """Back off after an operation that began at `start_time`. Return whether to retry."""
        if is_non_retryable(error):
            return False
        if is_outage(error) and self.waits_for_outages:
            can_retry = self._outage_seconds < self._timeouts.outage_timeout
        else:
            can_retry = (
                self._error_count < _MAX_QUICK_RETRIES and self._outage_seconds < _MAX_QUICK_SECONDS
            )
        if not can_retry:
            return False
        now = time.monotonic()
        backoff = self._compute_backoff()
        self._last_error = str(error), now
        self._error_count += 1
        self._outage_seconds += min(now - start_time, _MAX_OPERATION_SECONDS) + backoff
        while (remaining_seconds := now + backoff - time.monotonic()) > 0:
            self._cancellation.check_cancelled()
            time.sleep(min(remaining_seconds, 0.1))
        return True

    def _compute_backoff(self) -> float:
        if self._error_count == 0:  # the first retry is immediate
            return 0
        retry_index = min(self._error_count, _MAX_BACKOFF_EXPONENT)
        base_seconds = self._timeouts.max_poll_delay / 16
        return compute_backoff(retry_index, base_seconds, _MAX_BACKOFF_SECONDS)
