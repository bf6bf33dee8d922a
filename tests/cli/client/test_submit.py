"""Submission against an in-memory API server."""

import base64
import re
from dataclasses import replace

import pytest

from streamjob.client.storage import ClusterStorage
from streamjob.client.submission import job_secret
from streamjob.client.submission.submit import submit_job
from streamjob.client.submission.upload import UploadPlan
from streamjob.hadoop.errors import UsageError
from streamjob.jobfile.job import load_job
from streamjob.sensitive.secret_variables import get_secret_values
from streamjob_api.v1alpha1.job import KIND, PLURAL
from tests.support.inputs import assert_job_error, write_files

PASSWORD_ARGS = ("-cmdenv", "DB_PASSWORD=dummy-password")
UPLOAD_ARGS = ("-files", "./script")


@pytest.fixture
def submit(api, working_directory):
    """Return a function that submits a job with Hadoop's arguments and the given metadata."""
    write_files(working_directory, {"script": "cat"})

    def submit_arguments(*args, output="out", replace_existing=False, resume_from=None, **metadata):
        job = load_job([*args, "-input", "in", "-output", output, "-mapper", "cat"])
        secret_values = get_secret_values(job.spec)
        job = replace(job, name=metadata.get("name", job.name), metadata=metadata)
        job = job.with_options(resume_from=resume_from)
        return submit_job(api, job, secret_values, replace_existing=replace_existing)

    return submit_arguments


def get_owner_uids(api):
    (secret,) = api.objects["secrets"].values()
    return [owner["uid"] for owner in secret["metadata"]["ownerReferences"]]


def test_explicit_name_conflict_is_rejected_before_upload(api, submit, volume):
    existing_job = submit(name="a")
    with assert_job_error("JobExists"):
        submit(*UPLOAD_ARGS, name="a")
    assert api.jobs == {"a": existing_job.manifest}
    assert list(volume.iterdir()) == []


def test_derived_name_gets_a_suffix_on_conflict(submit):
    first_job, second_job = submit(), submit()
    assert re.fullmatch(f"{first_job.name}-[0-9a-f]{{6}}", second_job.name)


def test_replace_deletes_the_existing_job_first(api, submit):
    existing_job = submit(name="a")
    assert submit(name="a", replace_existing=True).uid != existing_job.uid
    assert api.writes == [("POST", PLURAL), ("DELETE", PLURAL), ("POST", PLURAL)]


def test_replace_keeps_the_existing_job_if_the_new_one_is_rejected(api, submit):
    existing_job = submit(name="a")
    api.errors["POST", PLURAL, True] = 422
    with assert_job_error("KubernetesError"):
        submit(name="a", replace_existing=True)
    assert api.jobs == {"a": existing_job.manifest}


def test_resume_replaces_only_a_failed_job(api, submit):
    existing_job = submit(name="a")
    with assert_job_error("JobExists"):
        submit(name="a", resume_from="reduce")
    api.jobs["a"]["status"] = {"phase": "Failed"}
    assert submit(name="a", resume_from="reduce").uid != existing_job.uid


def test_metadata_namespace_must_match_the_flag(api, submit):
    assert submit(name="a", namespace="other").manifest["metadata"]["namespace"] == "other"
    with pytest.raises(UsageError, match="third, but -n is other"):
        submit(name="b", namespace="third")


def test_secret_is_created_after_its_owner(api, submit):
    job = submit(*PASSWORD_ARGS)
    ((secret_name, secret),) = api.objects["secrets"].items()
    (owner,) = secret["metadata"]["ownerReferences"]
    reference = job.spec.env[0].value_from["secretKeyRef"]
    assert api.writes == [("POST", PLURAL), ("PATCH", "secrets")]
    assert (owner["kind"], owner["name"], owner["uid"]) == (KIND, job.name, job.uid)
    assert reference["name"] == secret_name
    assert base64.b64decode(secret["data"][reference["key"]]) == b"dummy-password"
    assert "dummy-password" not in repr([api.jobs, api.notices])


def test_jobs_with_equal_values_share_a_secret(api, submit):
    uids = [submit(*PASSWORD_ARGS).uid for _ in range(2)]
    assert get_owner_uids(api) == uids


def test_secret_is_reapplied_after_garbage_collection(api, submit, monkeypatch):
    submit(*PASSWORD_ARGS, name="a")
    monkeypatch.setattr(job_secret.time, "sleep", lambda seconds: api.objects["secrets"].clear())
    job = submit(*PASSWORD_ARGS, name="a", replace_existing=True)
    assert get_owner_uids(api) == [job.uid]


def test_missing_secret_permission_changes_nothing(api, submit, volume):
    api.errors["PATCH", "secrets", True] = 403
    with assert_job_error("SecretForbidden", "DB_PASSWORD"):
        submit(*PASSWORD_ARGS, *UPLOAD_ARGS)
    assert (api.writes, list(volume.iterdir())) == ([], [])


def test_missing_job_permission_uploads_nothing(api, submit, volume):
    api.errors["POST", PLURAL, True] = 403
    with assert_job_error("KubernetesError"):
        submit(*UPLOAD_ARGS)
    assert (api.writes, list(volume.iterdir())) == ([], [])


def test_job_is_deleted_if_its_secret_cannot_be_created(api, submit):
    api.errors["PATCH", "secrets", False] = 500
    with assert_job_error("KubernetesError"):
        submit(*PASSWORD_ARGS)
    assert api.writes == [("POST", PLURAL), ("DELETE", PLURAL)]


def test_job_is_suspended_during_an_upload_that_needs_its_secret(api, submit, monkeypatch):
    states = []

    def record_state(plan, storage, callbacks):
        assert isinstance(storage, ClusterStorage)
        states.append((api.jobs["a"]["spec"]["suspend"], len(api.objects["secrets"])))

    monkeypatch.setattr(UploadPlan, "upload_files", record_state)
    job = submit(*PASSWORD_ARGS, *UPLOAD_ARGS, output="s3://bucket/out", name="a")
    assert (states, job.spec.suspend) == ([(True, 1)], False)


def test_job_is_deleted_if_a_deferred_upload_is_interrupted(api, submit, monkeypatch):
    def interrupt_upload(plan, storage, callbacks):
        raise KeyboardInterrupt

    monkeypatch.setattr(UploadPlan, "upload_files", interrupt_upload)
    with pytest.raises(KeyboardInterrupt):
        submit(*PASSWORD_ARGS, *UPLOAD_ARGS, output="s3://bucket/out")
    assert api.writes == [("POST", PLURAL), ("PATCH", "secrets"), ("DELETE", PLURAL)]


def test_active_jobs_with_one_local_output_use_different_directories(submit):
    first_job, second_job = submit(output="./out"), submit(output="./out")
    assert first_job.local_output == second_job.local_output
    assert first_job.upload_directory != second_job.upload_directory
