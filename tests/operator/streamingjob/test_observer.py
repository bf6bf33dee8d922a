"""The messages that the observer reads from termination messages and logs."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from streamjob_api.errors import Failure
from streamjob_api.kubernetes.labels import RUN_LABEL, STAGE_LABEL
from streamjob_api.kubernetes.rest import ApiError
from streamjob_api.report import Progress
from streamjob_api.worker_protocol import (
    SCRIPT_PREFIX,
    Summary,
    to_log_line,
    to_termination_message,
)
from streamjob_operator.streamingjob.observer import observe_stage
from streamjob_operator.streamingjob.watches import JobWatches
from tests.support.fake_api import NAMESPACE, FakeApiClient
from tests.support.kubernetes import (
    RUNNING_STATE,
    build_batch_job,
    build_job,
    build_pod,
    build_terminated_state,
)

RESULT = Summary(state="Succeeded")
LARGE_RESULT = Summary(state="Succeeded", task_count=3, preview=["x" * 400] * 10)
WORKER_FAILURE = Summary(
    state="Failed", failure=Failure(reason="DiskFull", message="no space"), worker_failed=True
)


def build_terminated_pod(summary, index=0, seconds_since_exit=0):
    exit_time = datetime.now(UTC) - timedelta(seconds=seconds_since_exit)
    state = build_terminated_state(
        exit_code=int(summary.worker_failed),
        message=to_termination_message(summary),
        finishedAt=exit_time.isoformat(),
    )
    return build_pod(state, index)


def observe_pods(pods, logs=None, stage_name="map"):
    """Observe a job's map stage. `pods` and their batch Job are labelled with `stage_name`."""
    api, job = FakeApiClient(), build_job()
    api.logs = logs or {}
    for kind, resource in [("Job", build_batch_job()), *(("Pod", pod) for pod in pods)]:
        resource["metadata"]["labels"] = {RUN_LABEL: job.uid, STAGE_LABEL: stage_name}
        api.store_object(kind, resource)
    job = replace(job, metadata=job.metadata | {"namespace": NAMESPACE})
    return asyncio.run(observe_stage(api, JobWatches(lambda key: None).warning_events, job))


def test_progress_is_read_from_first_running_standby_worker():
    pods = [build_pod(RUNNING_STATE, 2), build_pod(RUNNING_STATE, 1), build_pod(index=0)]
    logs = {f"pod-{index}": to_log_line(Progress(stage="map", done=index)) for index in range(3)}
    assert observe_pods(pods, logs).progress.done == 1


@pytest.mark.parametrize(
    ("logs", "expected_summary"),
    [
        ({"pod-0": to_log_line(RESULT)}, RESULT),
        ({"pod-0": to_log_line(WORKER_FAILURE)}, None),
        ({"pod-0": SCRIPT_PREFIX + to_log_line(RESULT)}, None),
        ({"pod-0": to_log_line(RESULT)[:-5]}, None),
        ({}, None),
    ],
)
def test_running_worker_reports_only_a_valid_stage_result(logs, expected_summary):
    assert observe_pods([build_pod(RUNNING_STATE)], logs).summary == expected_summary


def test_objects_of_another_stage_are_ignored():
    observed = observe_pods([build_terminated_pod(RESULT)], stage_name="reduce")
    assert (observed.batch_job, observed.pods, observed.summary) == (None, [], None)


def test_truncated_summary_is_completed_from_any_log():
    pods = [build_terminated_pod(LARGE_RESULT, index) for index in (0, 1)]
    assert observe_pods(pods, {"pod-1": to_log_line(LARGE_RESULT)}).summary == LARGE_RESULT


def test_lost_log_is_retried_after_a_recent_exit():
    with pytest.raises(ApiError, match="cannot read a worker's report"):
        observe_pods([build_terminated_pod(LARGE_RESULT)])


def test_lost_log_yields_truncated_summary_after_retry_period():
    summary = observe_pods([build_terminated_pod(LARGE_RESULT, seconds_since_exit=60)]).summary
    assert (summary.state, summary.task_count, summary.preview) == ("Succeeded", 3, [])
    assert "log was lost" in summary.warnings[0]


def test_worker_failure_is_final_only_without_active_workers():
    failed_pod = build_terminated_pod(WORKER_FAILURE)
    assert observe_pods([failed_pod, build_pod(RUNNING_STATE, index=1)]).summary is None
    assert observe_pods([failed_pod]).summary == WORKER_FAILURE


def test_stored_result_takes_precedence_over_worker_failure():
    pods = [build_terminated_pod(WORKER_FAILURE), build_terminated_pod(RESULT, index=1)]
    assert observe_pods(pods).summary == RESULT
