"""Objects and outputs in stored format 1 remain readable."""

import json
import shutil
from pathlib import Path

import pytest

from streamjob.cli.commands.jobs import format_status
from streamjob.client.jobs import ClusterJob
from streamjob.client.results import iter_stored_logs
from streamjob.web.run_details import find_latest_run, read_run_details
from streamjob_api.v1alpha1.status import JobStatus
from streamjob_runtime.state.layout import RunLayout
from streamjob_runtime.state.results import read_phase_result
from streamjob_runtime.storage.filesystem import FilesystemLocation
from tests.support.workers import build_test_config, create_root, read_output_files, run_job

GOLDEN_DIRECTORY = Path(__file__).parent / "format-1"


def load_job(name):
    return ClusterJob(json.loads((GOLDEN_DIRECTORY / "jobs" / f"{name}.json").read_text()))


def open_run(name):
    path = GOLDEN_DIRECTORY / "outputs" / name
    return RunLayout(FilesystemLocation(path, str(path)), load_job(name).uid)


@pytest.mark.parametrize("name", ["succeeded", "failed", "uniq-count"])
def test_status_round_trips_without_loss(name):
    stored_status = load_job(name).manifest["status"]
    assert JobStatus.model_validate(stored_status).to_wire() == stored_status


@pytest.mark.parametrize(
    ("name", "expected_lines"),
    [
        ("succeeded", ["Phase:    Succeeded", "  reduce: Succeeded, 2/2 tasks", "    Runs=1"]),
        ("failed", ["Phase:    Failed", "    cannot parse line 1"]),
        ("uniq-count", ["Phase:    Succeeded", "  reduce: Succeeded, 1/1 tasks"]),
    ],
)
def test_status_is_displayed(name, expected_lines):
    assert set(expected_lines) <= set(format_status(load_job(name)).splitlines())


def test_spec_round_trips_without_loss():
    job = load_job("succeeded")
    assert job.spec.to_wire() == job.manifest["spec"]


def test_successful_report_and_its_files_are_read():
    details = read_run_details(open_run("succeeded"))
    assert (details.report.state, details.report.counters["Words"]) == ("Succeeded", {"Runs": 1})
    assert details.previews == {
        "part-00000": ["be\t2", "not\t1", "or\t1", "to\t2"],
        "audit.txt": ["checked"],
    }


def test_failed_report_is_read():
    failure = read_run_details(open_run("failed")).report.failure
    assert (failure.stage, failure.exit_code, failure.stderr) == (
        "reduce",
        3,
        "cannot parse line 1",
    )


@pytest.mark.parametrize(
    ("name", "expected_logs"),
    [
        ("succeeded", [("map", 0, 0, b"mapper started\n")]),
        ("failed", [("reduce", 0, attempt, b"cannot parse line 1\n") for attempt in (0, 1)]),
    ],
)
def test_logs_are_read(name, expected_logs):
    logs = iter_stored_logs(open_run(name), ["map", "reduce"])
    assert [(*attempt_id, file.read()) for *attempt_id, file in logs] == expected_logs


@pytest.mark.parametrize("phase", ["start", "main-plan", "map", "reduce", "publish"])
def test_phase_results_are_read(phase):
    run = open_run("succeeded")
    assert read_phase_result(run.locate_phase_result(phase)).report.run == run.run_id


@pytest.mark.parametrize("name", ["succeeded", "failed"])
def test_new_run_overwrites_the_output(name, tmp_path):
    root = create_root("filesystem", tmp_path)
    shutil.copytree(GOLDEN_DIRECTORY / "outputs" / name, root.path / "out")
    spec = {"inputs": [{"text": "a\t1\n"}], "output": {"path": "out", "overwrite": True}}
    assert run_job(build_test_config(spec), root, tmp_path).state == "Succeeded"
    assert read_output_files(root / "out") == {"part-00000": b"a\t1\n", "_SUCCESS": b""}


@pytest.mark.parametrize("name", ["succeeded", "failed", "uniq-count"])
def test_files_are_located_without_validating_the_spec(name):
    job = load_job(name)
    assert job.storage_spec.output.path == job.status.output
    assert [stage.name for stage in job.storage_spec.list_stages()] == job.stage_names
    assert job.stage_names == ["map", "reduce"]


@pytest.mark.parametrize("name", ["succeeded", "failed"])
def test_latest_run_is_found(name):
    assert find_latest_run(open_run(name).output).run_id == load_job(name).uid
