"""REST paths, API errors and Pod waiting reasons."""

import pytest

from streamjob_api.kubernetes.pod_status import WaitingReason, find_waiting_reason
from streamjob_api.kubernetes.rest import ApiError, build_path, suppress_statuses
from tests.support.kubernetes import RUNNING_STATE, build_conditions, build_pod


@pytest.mark.parametrize(
    ("arguments", "expected_path"),
    [
        (["streamingjobs"], "/apis/streamjob.dev/v1alpha1/streamingjobs"),
        (["jobs", "team"], "/apis/batch/v1/namespaces/team/jobs"),
        (["pods", "team", "pod", "log"], "/api/v1/namespaces/team/pods/pod/log"),
        (["pods", "team", "a/b"], "/api/v1/namespaces/team/pods/a%2Fb"),
    ],
)
def test_path_has_api_group_and_escaped_segments(arguments, expected_path):
    assert build_path(*arguments) == expected_path


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        (b'{"message": "denied"}', "denied"),
        (b"Bad Gateway\n", "the API server returned HTTP 502: Bad Gateway"),
        (b"[]", "the API server returned HTTP 502: []"),
    ],
)
def test_error_message_is_read_from_response_body(body, expected_message):
    assert str(ApiError.from_response(502, body)) == expected_message


def test_only_listed_statuses_are_suppressed():
    with suppress_statuses(404):
        raise ApiError(404, "not found")
    with pytest.raises(ApiError, match="conflict"), suppress_statuses(404):
        raise ApiError(409, "conflict")


@pytest.mark.parametrize(
    ("pod", "expected_reason"),
    [
        ({}, None),
        (build_pod(RUNNING_STATE, conditions=build_conditions(PodScheduled=True)), None),
        (build_pod({"waiting": {"reason": "ContainerCreating"}}), None),
        (
            build_pod({"waiting": {"reason": "ImagePullBackOff", "message": "not found"}}),
            WaitingReason("ImagePullBackOff", "not found", "image"),
        ),
        (
            build_pod(conditions=build_conditions(PodScheduled=False)),
            WaitingReason("", "PodScheduled"),
        ),
    ],
)
def test_waiting_reason_is_container_error_or_scheduling_failure(pod, expected_reason):
    assert find_waiting_reason(pod) == expected_reason
