"""Routing of watch events, and the gauges that are computed from them."""

from prometheus_client import REGISTRY

from streamjob_operator.streamingjob.metrics import register_job_gauges
from streamjob_operator.streamingjob.watches import JobWatches
from tests.support.kubernetes import build_conditions, build_metadata

KEY = ("namespace", "job")


def build_object(name, **metadata):
    return {
        "metadata": build_metadata(name, namespace="namespace", resourceVersion="1", **metadata)
    }


def build_quota_event(pod_name):
    message = f'Error creating: pods "{pod_name}" is forbidden: exceeded quota: q'
    return {"reason": "FailedCreate", "involvedObject": {"uid": "batch-job"}, "message": message}


def test_repeated_warning_enqueues_subscriber_once():
    enqueued_keys = []
    watches = JobWatches(enqueued_keys.append)
    watches.warning_events.set_subscriptions(KEY, ["batch-job"])
    assert watches.warning_events.get_warnings(["batch-job"]) == {}
    for pod_name in ("a", "b"):
        watches.handle_event("Event", "ADDED", build_quota_event(pod_name))
    assert enqueued_keys == [KEY]
    assert watches.warning_events.get_warnings(["batch-job"]) == {"batch-job": "exceeded quota: q"}


def test_new_pod_removes_warning_of_its_owner():
    watches = JobWatches(lambda key: None)
    watches.handle_event("Event", "ADDED", build_quota_event("a"))
    watches.handle_event("Pod", "ADDED", build_object("b", ownerReferences=[{"uid": "batch-job"}]))
    assert watches.warning_events.get_warnings(["batch-job"]) == {}


def test_gauges_count_cached_jobs():
    watches = JobWatches(lambda key: None)
    register_job_gauges(watches.job_cache)
    status = {"phase": "Mapping", "conditions": build_conditions(Stalled=True)}
    for job in (build_object("a"), build_object("b"), build_object("c") | {"status": status}):
        watches.handle_event("StreamingJob", "ADDED", job)
    assert REGISTRY.get_sample_value("streamjob_jobs", {"phase": "Pending"}) == 2
    assert REGISTRY.get_sample_value("streamjob_jobs", {"phase": "Mapping"}) == 1
    assert REGISTRY.get_sample_value("streamjob_jobs_stalled") == 1
