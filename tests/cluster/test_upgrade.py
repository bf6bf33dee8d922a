"""A running job keeps its runtime image when the chart is upgraded."""

import json

import pytest

from tests.support import barrier
from tests.support.cluster import ROOT

pytestmark = pytest.mark.disruptive

HELM_UPGRADE = [
    *("helm", "upgrade", "streamjob", ROOT / "charts/streamjob"),
    *("--namespace", "streamjob-system", "--reuse-values", "--wait"),
]


def set_runtime_tag(ns, tag):
    ns.run(*HELM_UPGRADE, "--set-string", f"runtimeImage.tag={tag}")


def test_job_finishes_on_its_first_runtime_image(ns):
    """No node has the new tag, so a Pod that requested it would never start."""
    original_image = ns.get_settings().runtime_image
    ns.create_job("job", **barrier.SPEC, image="debian-plain:test")
    pods = barrier.wait_until_blocked(ns, "job", "map")
    image_id = pods[0]["status"]["initContainerStatuses"][0]["imageID"]
    ns.run_shell("true")  # starts the shell Pod while the settings name an existing image
    try:
        set_runtime_tag(ns, "absent")
        # An operator that predates status.runtimeImage leaves the field unset.
        patch = json.dumps({"status": {"runtimeImage": None}})
        ns.kubectl("patch", "sj", "job", "--subresource=status", "--type=merge", "-p", patch)
        ns.patch_job("job", suspend=True)
        ns.wait_for_status("job", lambda status: status["phase"] == "Suspended")
        barrier.wait_until_workers_exit(ns, "job")
        barrier.release_barriers(ns, "map", "reduce")
        ns.patch_job("job", suspend=False)
        barrier.assert_expected_output(ns, "job")
    finally:
        set_runtime_tag(ns, original_image.rpartition(":")[2])
    assert ns.get_status("job")["runtimeImage"] == {"name": original_image, "id": image_id}
    pods = ns.list_pods("job", "reduce")
    assert {pod["status"]["initContainerStatuses"][0]["imageID"] for pod in pods} == {image_id}
