"""The intervals and timeouts of the worker protocol."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Timeouts:
    """All values are in seconds."""

    poll_interval: float = 0.25  # between checks for progress and for a superseded attempt
    heartbeat_interval: float = 1
    heartbeat_read_interval: float = 2  # between reads of another worker's heartbeat
    lease_timeout: float = 15  # without a new heartbeat, before a worker's leases expire
    speculation_delay: float = 20  # the minimum delay before a speculative attempt
    stall_delay: float = 5  # without a response from storage, before a stall is reported
    outage_timeout: float = 660  # ten minutes, plus one request that began within them
    min_poll_delay: float = 0.001
    max_poll_delay: float = 0.25

    def compute_poll_delay(self, idle_seconds: float) -> float:
        """Return 5% of `idle_seconds`, clamped to `min_poll_delay` and `max_poll_delay`."""
        return min(max(idle_seconds / 20, self.min_poll_delay), self.max_poll_delay)


REMOTE_TIMEOUTS = Timeouts(poll_interval=2, min_poll_delay=0.02, max_poll_delay=1)
