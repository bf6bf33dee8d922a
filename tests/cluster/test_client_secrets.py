"""`streamjob submit` with sensitive values."""

import json
import shlex

import pytest

from tests.support.cluster import wait_until
from tests.support.inputs import write_files

SECRET_VALUE = "DUMMY-hunter2 $(HOME) é"
JOB_ARGS = shlex.split("--parallelism 1 -input ./in -output ./out -mapper 'printenv db_password'")
PASSWORD_ARGS = ["-D", f"db.password={SECRET_VALUE}"]


@pytest.fixture(autouse=True)
def _create_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    write_files(tmp_path, {"in": "x\n"})


def list_owner_uids(ns):
    (secret,) = ns.list_objects("secrets")
    return {owner["uid"] for owner in secret["metadata"]["ownerReferences"]}


def list_job_uids(ns):
    return {job["metadata"]["uid"] for job in ns.list_objects("sj")}


def test_secret_survives_resume_and_is_deleted_with_its_jobs(ns, tmp_path, monkeypatch):
    args = ["submit", *JOB_ARGS, "-D", "mapreduce.map.maxattempts=1"]
    failed = ns.streamjob(*args, *PASSWORD_ARGS, "-reducer", "/bin/false", check=False)
    assert b"db.password=<redacted>" in failed.stderr
    assert "DUMMY" not in failed.stderr.decode() + ns.kubectl(
        "get", "sj,cm,jobs,pods", "-o", "yaml"
    )

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "other-machine"))
    resume = [*args, "-reducer", "cat", "--resume-from", "reduce"]
    changed = ns.streamjob(*resume, "-D", "db.password=changed", "--name", "changed", check=False)
    assert b"cannot resume" in changed.stderr
    ns.kubectl("delete", "sj", "changed", "--cascade=foreground")
    ns.streamjob(*resume, *PASSWORD_ARGS)
    assert (tmp_path / "out/part-00000").read_text() == f"{SECRET_VALUE}\t\n"
    wait_until(
        lambda: len(ns.list_objects("secrets")) == 1, "deletion of the rejected job's Secret"
    )
    assert list_owner_uids(ns) == list_job_uids(ns)

    ns.kubectl("delete", "sj", "--all")
    wait_until(lambda: not ns.list_objects("secrets"), "deletion of the Secret")


def test_replace_transfers_the_secret_to_the_new_job(ns):
    args = ["submit", "--detach", "--replace", "--name", "twice", *JOB_ARGS, *PASSWORD_ARGS]
    ns.streamjob(*args)
    ns.streamjob(*args)
    assert list_owner_uids(ns) == list_job_uids(ns)
    ns.wait_until_succeeded("twice")
    assert ns.streamjob("cat", "twice").stdout.decode() == f"{SECRET_VALUE}\t\n"


def test_missing_permission_is_reported_before_any_change(ns, tmp_path):
    ns.create_job("kept", inputs=[{"text": "x\n"}], suspend=True)
    job_uids = list_job_uids(ns)
    ns.kubectl("create", "role", "jobs", "--verb=*", "--resource=streamingjobs.streamjob.dev")
    ns.kubectl("create", "serviceaccount", "analyst")
    ns.kubectl(
        "create", "rolebinding", "jobs", "--role=jobs", f"--serviceaccount={ns.name}:analyst"
    )
    kubeconfig = json.loads(ns.kubeconfig.read_text())
    kubeconfig["users"][0]["user"] = {"token": ns.kubectl("create", "token", "analyst").strip()}
    write_files(tmp_path, {"kubeconfig": json.dumps(kubeconfig)})
    options = ["--kubeconfig", "kubeconfig", "--replace", "--name", "kept"]
    result = ns.streamjob("submit", *options, *JOB_ARGS, *PASSWORD_ARGS, check=False)
    assert b"cannot store db_password in a Secret" in result.stderr
    assert b"DUMMY" not in result.stderr
    assert (list_job_uids(ns), ns.list_objects("pvc"), ns.list_objects("jobs")) == (
        job_uids,
        [],
        [],
    )


def test_bucket_keys_in_cmdenv_are_used_for_upload(ns, s3):
    args = ["-input", "./in", "-output", s3.get_url("out"), "-mapper", "cat", "--parallelism", "1"]
    args += ["-D", f"fs.s3a.endpoint={s3.endpoint_in_cluster}"]
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        args += ["-cmdenv", f"{name}={ns.env[name]}"]
    result = ns.streamjob("submit", *args)
    assert b"suspended" not in result.stderr
    assert s3.read_files("out") == {"_SUCCESS": b"", "part-00000": b"x\t\n"}
    assert ns.env["AWS_SECRET_ACCESS_KEY"] not in ns.kubectl("get", "sj,cm,jobs", "-o", "yaml")
