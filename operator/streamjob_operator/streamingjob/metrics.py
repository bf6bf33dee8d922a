"""Prometheus metrics of StreamingJobs."""

from collections.abc import Callable
from functools import partial
from typing import get_args

from prometheus_client import Counter, Gauge

from streamjob_api.v1alpha1.status import Phase
from streamjob_operator.controller.watch_cache import WatchCache
from streamjob_operator.streamingjob.watches import JobState

JOBS = Gauge("streamjob_jobs", "Existing StreamingJobs.", ["phase"])
STALLED_JOBS = Gauge("streamjob_jobs_stalled", "StreamingJobs whose Stalled condition is True.")
FINISHED_JOBS = Counter("streamjob_jobs_finished", "Finished StreamingJobs.", ["phase", "reason"])


def register_job_gauges(job_cache: WatchCache[JobState]) -> None:
    """Compute the gauges from `job_cache` at each scrape."""

    def count_jobs(predicate: Callable[[JobState], bool]) -> int:
        # Scrapes run in another thread, so iterate over a copy.
        jobs = list(job_cache.objects_by_uid.values())
        return sum(predicate(job.state) for job in jobs if job.state)

    def count_jobs_in_phase(phase: str) -> int:
        return count_jobs(lambda state: state.phase == phase)

    for phase in get_args(Phase):
        JOBS.labels(phase).set_function(partial(count_jobs_in_phase, phase))
    STALLED_JOBS.set_function(partial(count_jobs, lambda state: state.is_stalled))
