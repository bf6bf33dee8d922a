"""Counts the OOM kills in this process's cgroup, with one read for each of consecutive scripts."""

import math
import time

from streamjob_runtime.system import cgroups

_MAX_AGE_SECONDS = 0.02


class OomKillCounter:
    def __init__(self) -> None:
        self._count, self._read_time = 0, -math.inf

    def read_count(self) -> int:
        self._count, self._read_time = cgroups.count_oom_kills(), time.monotonic()
        return self._count

    def get_recent_count(self) -> int:
        """Return a count that is at most _MAX_AGE_SECONDS old."""
        is_recent = time.monotonic() - self._read_time < _MAX_AGE_SECONDS
        return self._count if is_recent else self.read_count()
