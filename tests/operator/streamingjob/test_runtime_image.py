"""A job stays on its runtime image across an upgrade of the operator."""

import asyncio
import copy

import pytest

from streamjob_api.kubernetes.objects import build_streaming_job
from streamjob_api.kubernetes.rest import ApiError
from streamjob_api.v1alpha1.job import KIND
from streamjob_api.worker_protocol import SUMMARY_PREFIX
from streamjob_operator.streamingjob.reconciler import Reconciler
from streamjob_operator.streamingjob.watches import JobWatches
from tests.support.fake_api import NAMESPACE, FakeApiClient
from tests.support.kubernetes import MINIMAL_SPEC, RUNNING_STATE, SETTINGS, build_pod

OLD_DIGEST, NEW_DIGEST = f"sha256:{'a' * 64}", f"sha256:{'b' * 64}"
OLD_ID, NEW_ID = (f"docker.io/library/runtime@{digest}" for digest in (OLD_DIGEST, NEW_DIGEST))
PINNED_IMAGE = f"runtime@{OLD_DIGEST}"


class Cluster:
    """A fake API with one job, whose operator can be upgraded."""

    def __init__(self, runtime_image="runtime:1", **spec_fields):
        self.api = FakeApiClient()
        self.settings = SETTINGS.model_copy(update={"runtime_image": runtime_image})
        job = build_streaming_job({"name": "job"}, spec=MINIMAL_SPEC | spec_fields)
        self.api.store_object(KIND, job)
        self.reconcile_job()

    @property
    def status(self):
        return self.api.objects[KIND, "job"]["status"]

    @property
    def pod_spec(self):
        """The Pod template's spec in the newest batch Job."""
        return self.api.list_stored("Job")[-1]["spec"]["template"]["spec"]

    def reconcile_job(self):
        warning_events = JobWatches(lambda key: None).warning_events
        asyncio.run(
            Reconciler(self.api, warning_events, self.settings).reconcile((NAMESPACE, "job"))
        )

    def upgrade_operator(self, is_image_recorded=True, **settings):
        self.settings = SETTINGS.model_copy(update={"runtime_image": "runtime:2", **settings})
        if not is_image_recorded:
            del self.status["runtimeImage"]

    def start_pod(self, image_id=OLD_ID, index=0, is_finished=False):
        """Store a running Pod of the newest batch Job, whose runtime container has `image_id`."""
        batch_job = self.api.list_stored("Job")[-1]
        template = copy.deepcopy(batch_job["spec"]["template"])
        pod, name = build_pod(RUNNING_STATE, index), f"{batch_job['metadata']['name']}-{index}"
        pod["metadata"] |= {"name": name, "labels": template["metadata"]["labels"]}
        pod["spec"] |= template["spec"]
        pod["status"]["containerStatuses"][0]["imageID"] = image_id
        if "initContainers" in pod["spec"]:
            pod["status"]["containerStatuses"][0]["imageID"] = f"custom@sha256:{'c' * 64}"
            init_status = {"name": "copy-runtime", "imageID": image_id, "state": {}}
            pod["status"]["initContainerStatuses"] = [init_status]
        self.api.store_object("Pod", pod)
        summary = '{"state":"Running","tasks":1}'
        self.api.logs[name] = SUMMARY_PREFIX + summary if is_finished else ""

    def delete_objects(self, *kinds):
        objects = self.api.objects
        self.api.objects = {key: item for key, item in objects.items() if key[0] not in kinds}

    def set_suspend(self, suspend):
        self.api.objects[KIND, "job"]["spec"]["suspend"] = suspend
        self.reconcile_job()


@pytest.mark.parametrize("is_image_recorded", [True, False])
@pytest.mark.parametrize(
    ("spec_fields", "expected_images"),
    [
        ({}, [PINNED_IMAGE]),
        ({"image": "runtime:1"}, [PINNED_IMAGE]),
        ({"image": "custom:1"}, [PINNED_IMAGE, "custom:1"]),
        ({"image": "runtime:2"}, [PINNED_IMAGE, "runtime:2"]),
    ],
)
def test_every_stage_uses_first_image(is_image_recorded, spec_fields, expected_images):
    cluster = Cluster(steps=[{"name": "a"}, {"name": "b"}], **spec_fields)
    cluster.upgrade_operator(is_image_recorded)
    for launched_count in (2, 3, 4):
        cluster.start_pod(is_finished=True)
        cluster.reconcile_job()
        assert len(cluster.api.list_stored("Job")) == launched_count
        containers = [*cluster.pod_spec.get("initContainers", []), *cluster.pod_spec["containers"]]
        assert [container["image"] for container in containers] == expected_images
    assert cluster.status["runtimeImage"] == {"name": "runtime:1", "id": OLD_ID}


@pytest.mark.parametrize(
    ("name", "image_id", "expected_image", "expected_policy"),
    [
        ("runtime:1", f"docker-pullable://runtime@{OLD_DIGEST}", PINNED_IMAGE, "IfNotPresent"),
        ("host:5000/r:1", f"host:5000/r@{OLD_DIGEST}", f"host:5000/r@{OLD_DIGEST}", "IfNotPresent"),
        ("host:5000/r", f"host:5000/r@{OLD_DIGEST}", f"host:5000/r@{OLD_DIGEST}", "IfNotPresent"),
        (PINNED_IMAGE, NEW_ID, PINNED_IMAGE, "IfNotPresent"),
        ("runtime:1", OLD_DIGEST, OLD_DIGEST, "Never"),
        ("runtime:1", f"docker://{OLD_DIGEST}", OLD_DIGEST, "Never"),
        ("runtime:1", f"docker.io/library/import-2030@{OLD_DIGEST}", "runtime:1", "IfNotPresent"),
        ("runtime:1", "", "runtime:1", "IfNotPresent"),
    ],
)
def test_image_id_is_requested_if_resolvable(name, image_id, expected_image, expected_policy):
    cluster = Cluster(name)
    cluster.upgrade_operator()
    cluster.start_pod(image_id, is_finished=True)
    cluster.reconcile_job()
    [worker] = cluster.pod_spec["containers"]
    assert worker["args"][2] == "reduce"
    assert (worker["image"], worker["imagePullPolicy"]) == (expected_image, expected_policy)


@pytest.mark.parametrize("is_image_recorded", [True, False])
def test_resumed_job_uses_first_image(is_image_recorded):
    cluster = Cluster()
    cluster.start_pod()
    cluster.upgrade_operator(is_image_recorded)
    cluster.set_suspend(True)
    assert (cluster.status["phase"], cluster.api.list_stored("Job")) == ("Suspended", [])
    cluster.delete_objects("Pod")
    cluster.set_suspend(False)
    assert cluster.pod_spec["containers"][0]["image"] == PINNED_IMAGE


def test_batch_job_is_not_deleted_until_image_is_stored():
    cluster = Cluster()
    cluster.start_pod()
    cluster.upgrade_operator(is_image_recorded=False)
    cluster.api.errors["PUT", KIND] = ApiError(409, "modified")
    cluster.set_suspend(True)
    assert len(cluster.api.list_stored("Job")) == 1


def test_recreated_batch_job_overrides_image_in_new_pod_template():
    cluster = Cluster()
    cluster.start_pod()
    cluster.reconcile_job()
    containers = [{"name": "worker", "image": "derived:2"}]
    cluster.upgrade_operator(pod_template={"spec": {"containers": containers}})
    cluster.delete_objects("Job", "Pod")
    cluster.reconcile_job()
    assert cluster.pod_spec["containers"][0]["image"] == PINNED_IMAGE


@pytest.mark.parametrize(
    ("deleted_kind", "expected"), [("Job", PINNED_IMAGE), ("Pod", "runtime:1")]
)
def test_unrecorded_image_is_read_from_earlier_stage(deleted_kind, expected):
    cluster = Cluster()
    cluster.start_pod(is_finished=True)
    cluster.reconcile_job()
    cluster.set_suspend(True)
    cluster.upgrade_operator(is_image_recorded=False)
    cluster.delete_objects(deleted_kind)
    cluster.set_suspend(False)
    [worker] = cluster.pod_spec["containers"]
    assert (worker["args"][2], worker["image"]) == ("reduce", expected)


def test_job_fails_if_image_cannot_be_identified():
    cluster = Cluster()
    cluster.upgrade_operator(is_image_recorded=False)
    cluster.delete_objects("Job")
    cluster.reconcile_job()
    assert (cluster.status["phase"], cluster.status["reason"]) == ("Failed", "RuntimeChanged")
    assert cluster.api.list_stored("Job") == []


def test_job_without_launched_stage_uses_new_image():
    cluster = Cluster(suspend=True)
    cluster.upgrade_operator()
    cluster.set_suspend(False)
    assert cluster.status["runtimeImage"] == {"name": "runtime:2"}


@pytest.mark.parametrize(
    ("second_id", "expected_phase"),
    [(NEW_ID, "Failed"), (f"mirror/runtime@{OLD_DIGEST}", "Reducing"), (NEW_DIGEST, "Reducing")],
)
def test_result_of_pod_on_rebuilt_tag_is_rejected(second_id, expected_phase):
    cluster = Cluster()
    cluster.start_pod(index=1)
    cluster.reconcile_job()
    cluster.start_pod(second_id, is_finished=True)
    cluster.reconcile_job()
    assert cluster.status["phase"] == expected_phase
    assert (NEW_ID in cluster.status["message"]) == (expected_phase == "Failed")
