"""Builds StreamingJob objects and references, and reads the conditions of any object."""

from streamjob_api.model import KubernetesObject
from streamjob_api.v1alpha1.job import API_VERSION, KIND


def build_streaming_job(metadata: KubernetesObject, **fields: KubernetesObject) -> KubernetesObject:
    """Return a StreamingJob object. `fields` are its `spec`, its `status` or both."""
    return {"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata, **fields}


def build_job_reference(name: str, uid: str) -> KubernetesObject:
    """Return a reference to a StreamingJob, for `ownerReferences` or `involvedObject`."""
    return {"apiVersion": API_VERSION, "kind": KIND, "name": name, "uid": uid}


def get_condition(resource: KubernetesObject, condition_type: str) -> KubernetesObject:
    """Return the condition of type `condition_type`, or {} if `resource` has none."""
    conditions = resource.get("status", {}).get("conditions") or []
    return next((item for item in conditions if item["type"] == condition_type), {})


def is_condition_true(resource: KubernetesObject, *condition_types: str) -> bool:
    """Return whether any of `condition_types` has the status True."""
    return any(get_condition(resource, name).get("status") == "True" for name in condition_types)
