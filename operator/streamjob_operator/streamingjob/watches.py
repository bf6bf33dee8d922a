"""Routes the watch events of StreamingJobs, Jobs, Pods and Events to their caches."""

from collections.abc import Callable
from typing import Any, NamedTuple

from streamjob_api.kubernetes.labels import NAME_ANNOTATION, RUN_LABEL
from streamjob_api.kubernetes.objects import is_condition_true
from streamjob_api.model import KubernetesObject
from streamjob_api.v1alpha1.job import KIND
from streamjob_operator.controller.event_cache import WarningEventCache
from streamjob_operator.controller.watch_cache import WatchCache
from streamjob_operator.controller.workqueue import NamespacedName
from streamjob_operator.streamingjob.stalls import extract_stall_message


class JobState(NamedTuple):
    """The part of a StreamingJob's status that the metrics read."""

    phase: str
    is_stalled: bool


class JobWatches:
    def __init__(self, enqueue: Callable[[NamespacedName], None]) -> None:
        self.warning_events = WarningEventCache(enqueue, extract_stall_message)
        self.job_cache = WatchCache(KIND, enqueue, extract_state=_extract_job_state)
        self.caches_by_kind: dict[str, WatchCache[Any]] = {KIND: self.job_cache}
        for kind in ("Job", "Pod"):
            self.caches_by_kind[kind] = WatchCache(
                kind, enqueue, label_selector=RUN_LABEL, owner_annotation=NAME_ANNOTATION
            )

    def handle_event(self, kind: str, event_type: str | None, resource: KubernetesObject) -> None:
        """`event_type` is ADDED, MODIFIED, DELETED, or None for an item of the initial list."""
        if kind == "Event":
            if event_type != "DELETED":
                self.warning_events.record_event(resource)
            return
        if kind == "Pod" and event_type == "ADDED":  # its Job's FailedCreate warning is obsolete
            for owner in resource["metadata"].get("ownerReferences", []):
                self.warning_events.remove_warning(owner["uid"])
        self.caches_by_kind[kind].apply_event(resource, is_deleted=event_type == "DELETED")


def _extract_job_state(job: KubernetesObject) -> JobState:
    phase = job.get("status", {}).get("phase", "Pending")
    return JobState(phase, is_condition_true(job, "Stalled"))
