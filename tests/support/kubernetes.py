"""Builders of minimal Kubernetes objects. A test passes only the fields that it varies."""

from datetime import UTC, datetime, timedelta

from streamjob_api.kubernetes.settings import ClusterSettings
from streamjob_api.v1alpha1.parsing import parse_spec
from streamjob_operator.streamingjob.model import StreamingJob
from streamjob_operator.streamingjob.status import build_initial_status

START_TIME = datetime(2030, 1, 1, tzinfo=UTC)
SETTINGS = ClusterSettings(
    runtime_image="runtime:1",
    resources={"requests": {"cpu": "250m", "memory": "512Mi"}, "limits": {"memory": "2Gi"}},
)
MINIMAL_SPEC = {"inputs": [{"path": "in"}], "output": {"path": "out"}}
RUNNING_STATE = {"running": {}}


def to_timestamp(elapsed_seconds):
    return START_TIME + timedelta(seconds=elapsed_seconds)


def build_metadata(name, **fields):
    creation_time = START_TIME.isoformat()
    return {"name": name, "uid": f"uid-{name}", "creationTimestamp": creation_time, **fields}


def build_job(name="job", status=None, **spec_fields):
    spec = parse_spec(MINIMAL_SPEC | spec_fields)
    return StreamingJob(build_metadata(name), spec, status or build_initial_status(spec))


def build_conditions(**statuses_by_type):
    return [
        {"type": condition_type, "status": str(status), "message": condition_type}
        for condition_type, status in statuses_by_type.items()
    ]


def build_batch_job(suspend=False, **statuses_by_type):
    status = {"conditions": build_conditions(**statuses_by_type)}
    return {"metadata": build_metadata("batch-job"), "spec": {"suspend": suspend}, "status": status}


def build_pod(worker_state=None, index=0, node_name="node", **status_fields):
    annotations = {"batch.kubernetes.io/job-completion-index": str(index)}
    containers = [{"name": "worker", "image": "image", "state": worker_state}]
    phase = "Running" if worker_state == RUNNING_STATE else "Pending"
    if worker_state and "terminated" in worker_state:
        phase = "Failed" if worker_state["terminated"]["exitCode"] else "Succeeded"
    status = {"phase": phase, "containerStatuses": containers if worker_state else []}
    return {
        "metadata": build_metadata(f"pod-{index}", annotations=annotations),
        "spec": {"nodeName": node_name, "containers": [{"name": "worker", "image": "runtime:1"}]},
        "status": status | status_fields,
    }


def build_terminated_state(exit_code, reason="Error", message="", **fields):
    return {"terminated": {"exitCode": exit_code, "reason": reason, "message": message, **fields}}


def build_claim(name="streamjob-data", access_mode="ReadWriteOnce", provisioner="example.csi"):
    annotations = {"volume.kubernetes.io/storage-provisioner": provisioner}
    return {
        "metadata": build_metadata(name, annotations=annotations),
        "spec": {"accessModes": [access_mode]},
        "status": {"phase": "Pending"},
    }
