"""`fs get`, `cat` and `report` use a result only if it is complete and belongs to the run."""

import os

import pytest

from streamjob.cli.commands import jobs as job_commands
from streamjob.client import jobs
from streamjob.client.storage import create_local_resolver
from streamjob.web.run_details import read_run_details
from streamjob_api.errors import Failure
from streamjob_api.report import Report
from streamjob_runtime.state.results import PhaseResult, RunMetadata
from tests.cli.client.fixtures import DYNAMIC_OUTPUT, NEW_FILES, OLD_FILES
from tests.support.inputs import assert_job_error, write_files
from tests.support.workers import read_output_files


def test_fs_get_completes_the_download_of_a_detached_job(
    working_directory, volume, commit_run, add_job, run_cli
):
    commit_run(working_directory / "out", "local", OLD_FILES | {"part-00002": "old\n"})
    commit_run(volume / "upload", "a", NEW_FILES)
    url = "pvc://streamjob-data/upload"
    add_job("a", url, {jobs.LOCAL_OUTPUT_ANNOTATION: str(working_directory / "out")})
    with assert_job_error("OutputExists"):
        run_cli("fs", "get", "--job", "a", url, "out")
    run_cli("fs", "get", "-f", "--job", "a", url, "out")
    local_files = read_output_files(create_local_resolver().resolve_url("out"))
    assert {name: data.decode() for name, data in local_files.items()} == NEW_FILES | {
        "_SUCCESS": ""
    }
    with assert_job_error("OutputGone", f"downloaded to {working_directory}/out"):
        run_cli("cat", "a")
    with assert_job_error("OutputGone"):
        run_cli("fs", "get", url, "copy")


def test_cat_rejects_a_missing_result(volume, commit_run, add_job, destroy_result, run_cli):
    add_job("a")
    layout = commit_run(volume / "out", "a", NEW_FILES)
    assert run_cli("cat", "a").stdout == "first\nsecond\n"
    destroy_result(layout)
    with assert_job_error("OutputGone"):
        run_cli("cat", "a")


def test_cat_stops_at_a_result_that_is_deleted_during_the_read(
    volume, commit_run, add_job, destroy_result, run_cli, monkeypatch
):
    add_job("a")
    layout, printed_chunks = commit_run(volume / "out", "a", NEW_FILES), []

    def print_then_destroy(chunks):
        for chunk in chunks:
            printed_chunks.append(chunk)
            destroy_result(layout)

    monkeypatch.setattr(job_commands, "print_bytes", print_then_destroy)
    with assert_job_error("OutputGone"):
        run_cli("cat", "a")
    assert printed_chunks == [b"first\n"]


def test_dynamic_runs_show_only_their_own_partitions(volume, commit_run, add_job, run_cli):
    layouts = {}
    for run in "ab":
        add_job(run)
        layouts[run] = commit_run(
            volume / "out", run, {f"day={run}/part-00000": run}, **DYNAMIC_OUTPUT
        )
    for run, layout in layouts.items():
        assert run_cli("cat", run).stdout == run
        assert read_run_details(layout).previews == {f"day={run}/part-00000": [run]}


def test_report_has_no_previews_of_a_missing_result(volume, commit_run, destroy_result):
    layout = commit_run(volume / "out", "a", NEW_FILES)
    destroy_result(layout)
    details = read_run_details(layout)
    assert details.previews == {}
    assert ("output is gone" if details.report else "no report") in details.note


@pytest.mark.parametrize("state", ["Failed", "Unfinished"])
def test_report_shows_the_rerun_regardless_of_modification_times(
    working_directory, commit_run, run_cli, state
):
    layout = commit_run(working_directory / "out", "success", NEW_FILES)
    start_time = PhaseResult.model_validate_json(
        layout.locate_phase_result("start").read()
    ).run_metadata.time
    report = Report(run="rerun", name="rerun", state="Running")
    run_metadata = RunMetadata(time=start_time + 1, generation=1, intermediate_url="")
    files = {"start.sealed": PhaseResult(report=report, run_metadata=run_metadata).encode()}
    if state == "Failed":
        files["report.json"] = report.with_failure(
            Failure(reason="X", message="x")
        ).model_dump_json()
    write_files(working_directory / "out/.streamjob/rerun", files)
    for name in files:
        os.utime(working_directory / "out/.streamjob/rerun" / name, (0, 0))
    assert f"<title>rerun: {state} " in run_cli("report", "out", "-o", "-").stdout


def test_report_shows_a_rerun_that_crashed_before_its_start_result(
    working_directory, commit_run, run_cli
):
    commit_run(working_directory / "out", "success", NEW_FILES)
    write_files(working_directory, {"out/.streamjob/work/rerun/claims/start/0.0": ""})
    os.utime(working_directory / "out/.streamjob/work/rerun/claims/start/0.0", (2**32, 2**32))
    assert "<title>rerun: Unfinished " in run_cli("report", "out", "-o", "-").stdout


def test_report_replaces_only_a_report_by_default(working_directory, commit_run, run_cli):
    commit_run(working_directory / "out", "a", NEW_FILES)
    assert [run_cli("report", "out").stdout for _ in range(2)] == ["a-report.html\n"] * 2
    (working_directory / "a-report.html").write_text("user data")
    with assert_job_error("FileExists"):
        run_cli("report", "out")
    assert (working_directory / "a-report.html").read_text() == "user data"
