"""A download replaces the local output only with the complete result of its own run."""

import errno
import os

import pytest

from streamjob.client import download
from streamjob.client.fs import transfer
from streamjob.client.storage import create_local_resolver
from streamjob.web.run_details import find_latest_run, read_run_details
from streamjob_api.v1alpha1.outputs import Output
from streamjob_runtime.commit import committer
from tests.cli.client.fixtures import DYNAMIC_OUTPUT, NEW_FILES, OLD_FILES
from tests.support.inputs import assert_job_error, write_files
from tests.support.workers import read_output_files


def download_output(remote, **fields):
    spec = Output.model_validate({"path": "./out", "overwrite": True} | fields)
    download.download_result(remote, create_local_resolver().resolve_url("out"), spec)


def read_local_output():
    return {
        name: data.decode()
        for name, data in read_output_files(create_local_resolver().resolve_url("out")).items()
    }


def test_download_moves_the_result_and_its_report(working_directory, volume, commit_run):
    commit_run(working_directory / "out", "local", OLD_FILES | {"part-00002": "old\n"})
    remote = commit_run(volume / "out", "a", NEW_FILES)
    with assert_job_error("OutputExists"):
        download_output(remote, overwrite=False)
    download_output(remote)
    assert read_local_output() == NEW_FILES | {"_SUCCESS": ""}
    assert read_output_files(remote.output) == {}
    details = read_run_details(find_latest_run(create_local_resolver().resolve_url("out")))
    assert (details.report.run, details.previews["part-00001"]) == ("a", ["second"])
    assert "downloaded" in read_run_details(remote).note


@pytest.mark.parametrize("is_during_copy", [False, True])
def test_download_of_a_missing_result_keeps_the_local_output(
    working_directory, volume, commit_run, destroy_result, monkeypatch, is_during_copy
):
    commit_run(working_directory / "out", "local", OLD_FILES)
    remote, copy_files = commit_run(volume / "out", "a", NEW_FILES), transfer.copy_files
    if is_during_copy:
        monkeypatch.setattr(
            transfer, "copy_files", lambda *args: (destroy_result(remote), copy_files(*args))
        )
    else:
        destroy_result(remote)
    with assert_job_error("OutputGone"):
        download_output(remote)
    assert read_local_output() == OLD_FILES | {"_SUCCESS": ""}
    assert find_latest_run(create_local_resolver().resolve_url("out")).run_id == "local"


def test_download_does_not_delete_a_later_remote_result(volume, commit_run, monkeypatch):
    remote, delete_result = commit_run(volume / "out", "a", NEW_FILES), committer.delete_result

    def replace_then_delete(layout):
        commit_run(volume / "out", "b", {"part-00000": "b\n"})
        delete_result(layout)

    monkeypatch.setattr(committer, "delete_result", replace_then_delete)
    download_output(remote)
    assert read_output_files(remote.output) == {"part-00000": b"b\n", "_SUCCESS": b""}


def test_download_can_be_repeated_if_the_remote_volume_was_full(volume, commit_run, monkeypatch):
    def raise_disk_full(layout):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    remote = commit_run(volume / "out", "a", NEW_FILES)
    with monkeypatch.context() as patch:
        patch.setattr(committer, "delete_result", raise_disk_full)
        download_output(remote, overwrite=False)
    download_output(remote, overwrite=False)
    assert (read_local_output(), read_output_files(remote.output)) == (
        NEW_FILES | {"_SUCCESS": ""},
        {},
    )


def test_dynamic_download_merges_only_its_own_partitions(working_directory, volume, commit_run):
    commit_run(
        working_directory / "out",
        "local",
        {"day=1/part-00000": "1", "day=2/part-00001": "x"},
        **DYNAMIC_OUTPUT,
    )
    commit_run(volume / "out", "other", {"day=3/part-00000": "3"}, **DYNAMIC_OUTPUT)
    remote = commit_run(volume / "out", "a", {"day=2/part-00000": "2"}, **DYNAMIC_OUTPUT)
    download_output(remote, **DYNAMIC_OUTPUT)
    assert read_local_output() == {"day=1/part-00000": "1", "day=2/part-00000": "2", "_SUCCESS": ""}
    assert read_output_files(remote.output) == {"day=3/part-00000": b"3"}


def test_download_keeps_a_file_that_no_job_wrote(working_directory, volume, commit_run):
    remote = commit_run(volume / "out", "a", {"notes.txt": "job"})
    write_files(working_directory, {"out/notes.txt": "user data"})
    with assert_job_error("OutputHasForeignFiles"):
        download_output(remote)
    assert read_local_output() == {"notes.txt": "user data"}
    assert read_output_files(remote.output)["notes.txt"] == b"job"


def test_download_does_not_write_through_a_symlink(working_directory, volume, commit_run):
    write_files(working_directory, {"elsewhere/file": ""})
    (working_directory / "out").mkdir()
    (working_directory / "out/.streamjob").symlink_to(working_directory / "elsewhere")
    with assert_job_error("IsASymlink"):
        download_output(commit_run(volume / "out", "a", NEW_FILES), overwrite=False)
    assert [path.name for path in (working_directory / "elsewhere").iterdir()] == ["file"]


def test_report_shows_a_downloaded_run_that_started_before_the_run_it_replaced(
    working_directory, volume, commit_run
):
    remote = commit_run(volume / "out", "a", NEW_FILES)
    commit_run(working_directory / "out", "local", OLD_FILES)
    download_output(remote)
    assert find_latest_run(create_local_resolver().resolve_url("out")).run_id == "a"
