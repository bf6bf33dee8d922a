"""The output and the exit code of `streamjob submit`."""

import sys

import pytest

from streamjob.cli import waiting
from streamjob.client.jobs import ClusterJob
from streamjob_api.kubernetes.volumes import DEFAULT_VOLUME_URL
from tests.support.inputs import write_files

ARGS = ["submit", "--name", "a", "-input", "./in", "-output", "./out", "-mapper", "cat"]


@pytest.fixture
def set_wait_result(api, working_directory, monkeypatch):
    """Return a function that makes the job finish with the status that `run_job` returns."""
    write_files(working_directory, {"in": "line\n"})

    def patch_wait(run_job):
        def wait_for_job(api, job, *args):
            return ClusterJob(job.manifest | {"status": run_job(job)})

        monkeypatch.setattr(waiting, "wait_for_job", wait_for_job)

    return patch_wait


def test_success_downloads_the_output_and_deletes_the_uploads(
    run_cli, set_wait_result, working_directory, volume, commit_run
):
    def run_job(job):
        assert len(list(volume.glob(".streamjob-sent/*/files"))) == 1
        output_path = volume / job.output_path.removeprefix(f"{DEFAULT_VOLUME_URL}/")
        commit_run(output_path, job.uid, {"part-00000": "result\n"})
        return {"phase": "Succeeded", "output": job.output_path}

    set_wait_result(run_job)
    assert run_cli(*ARGS).stderr.endswith(f"Output directory: {working_directory}/out\n")
    assert (working_directory / "out/part-00000").read_text() == "result\n"
    assert list(volume.glob(".streamjob-sent/*/files")) == []


def test_failure_suggests_one_resume_option(run_cli, set_wait_result, monkeypatch):
    failure = {"reason": "ScriptFailed", "message": "exit 3", "stage": "reduce", "task": 0}
    set_wait_result(lambda job: {"phase": "Failed", "failure": failure})
    monkeypatch.setattr(sys, "argv", ["streamjob", *ARGS, "--resume-from", "map"])
    result = run_cli(*sys.argv[1:])
    assert result.exit_code == 1
    assert result.stderr.endswith(f"streamjob {' '.join(ARGS)} --resume-from reduce\n")


def test_interrupt_leaves_the_job_running(run_cli, api, set_wait_result):
    def interrupt_wait(job):
        raise KeyboardInterrupt

    set_wait_result(interrupt_wait)
    result = run_cli(*ARGS)
    assert (result.exit_code, list(api.jobs)) == (130, ["a"])
    assert "streamjob fs get --job a " in result.stderr
