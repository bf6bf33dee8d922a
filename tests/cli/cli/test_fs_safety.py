"""`streamjob fs` loses no file, follows no link implicitly, and marks no partial copy complete."""

import os

import pytest

from streamjob.client.fs import paths, transfer
from streamjob.client.storage import create_local_resolver
from streamjob_runtime.state.commit_log import validate_input_directory
from tests.support.inputs import assert_job_error, write_files
from tests.support.workers import read_output_files

PARTS = {"part-00000": "a\n", "part-00001": "b\n"}


def list_local_files(path):
    return sorted(read_output_files(create_local_resolver().resolve_url(path)))


@pytest.mark.parametrize(
    "args",
    [
        ["get", "data/out", "copy"],
        ["get", "data", "copy"],
        ["get", "data/out/*", "copy/"],
        ["get", "data/out/day=1", "copy"],
        ["cat", "data/out/*/part-*"],
    ],
)
def test_unfinished_output_is_rejected(run_fs, working_directory, volume, commit_run, args):
    commit_run(volume / "data/out", "a", {"day=1/part-00000": "a\n"})
    (volume / "data/out/.streamjob/commit-1.ended").unlink()
    with assert_job_error("OutputIncomplete"):
        run_fs(*args)
    assert list(working_directory.iterdir()) == []
    run_fs(*args, "--allow-incomplete")
    assert list(working_directory.rglob("_SUCCESS")) == []


def test_failed_run_has_no_output_but_has_readable_logs(run_fs, working_directory, volume):
    write_files(volume, {"out/.streamjob/a/logs/map/0.0.log": "log"})
    write_files(working_directory, {"failed/.streamjob/work/a/claim": ""})
    for args in (["get", "out", "copy"], ["put", "failed", "copy"]):
        with assert_job_error("OutputIncomplete"):
            run_fs(*args)
    assert run_fs("cat", "out/.streamjob/a/logs/map/*") == "log"


def test_listing_is_repeated_after_a_concurrent_commit(run_fs, volume, commit_run, monkeypatch):
    commit_run(volume / "out", "a", {"part-00000": "old\n"})
    find_matches, pending_runs = paths.find_matches, ["b"]

    def match_then_commit(*args):
        matches = find_matches(*args)
        if pending_runs:
            commit_run(volume / "out", pending_runs.pop(), PARTS)
        return matches

    monkeypatch.setattr(paths, "find_matches", match_then_commit)
    assert run_fs("cat", "out/part-*") == "a\nb\n"


@pytest.mark.parametrize("source", ["out", "out/part-*"])
def test_interrupted_copy_leaves_no_success_file(
    run_fs, working_directory, volume, commit_run, monkeypatch, source
):
    commit_run(volume / "out", "a", PARTS)
    commit_run(working_directory / "out", "old", dict.fromkeys(PARTS, "old\n"))
    args = ["get", "-f", source, "." if source == "out" else "out"]
    read_chunks = transfer.read_chunks

    def fail_on_second_part(location, entry):
        if location.url.endswith("part-00001"):
            raise ConnectionError
        return read_chunks(location, entry)

    run_fs(*args)
    assert list_local_files("out") == ["_SUCCESS", *PARTS]
    monkeypatch.setattr(transfer, "read_chunks", fail_on_second_part)
    with pytest.raises(ConnectionError):
        run_fs(*args)
    assert list_local_files("out") == [*PARTS]
    if source == "out":
        with assert_job_error("InputIncomplete"):
            validate_input_directory(create_local_resolver().resolve_url("out"))


@pytest.mark.parametrize("stale_name", ["part-00002", "day=1/part-00000"])
def test_results_are_not_mixed(run_fs, working_directory, volume, commit_run, stale_name):
    commit_run(volume / "out", "a", PARTS)
    write_files(working_directory / "out", {stale_name: "old"})
    with assert_job_error("ResultsMixed", stale_name):
        run_fs("get", "-f", "out", ".")
    assert list_local_files("out") == [stale_name]


def test_file_that_appears_during_a_download_is_kept(
    run_fs, working_directory, volume, monkeypatch
):
    write_files(volume, {"a": "remote"})

    def create_target(location, entry):
        (working_directory / "a").write_text("local")
        yield b"remote"

    monkeypatch.setattr(transfer, "read_chunks", create_target)
    with assert_job_error("FileExists"):
        run_fs("get", "a")
    assert (working_directory / "a").read_text() == "local"


@pytest.mark.parametrize("link_name", ["data", "data/sub", "data/sub/a"])
@pytest.mark.parametrize("command", ["put", "get"])
def test_copy_does_not_write_through_a_symlink(
    run_fs, working_directory, volume, tmp_path, command, link_name
):
    source, target = (
        (working_directory, volume) if command == "put" else (volume, working_directory)
    )
    write_files(source, {"data/sub/a": "new"})
    (tmp_path / "elsewhere").mkdir()
    (target / link_name).parent.mkdir(parents=True, exist_ok=True)
    (target / link_name).symlink_to(tmp_path / "elsewhere")
    with assert_job_error("IsASymlink"):
        run_fs(command, "-f", "data", ".")
    assert list((tmp_path / "elsewhere").iterdir()) == []
    run_fs(command, "data/sub/a", link_name)  # a link that is named as the target is followed
    assert (tmp_path / "elsewhere/a").read_text() == "new"


def test_special_files_are_neither_read_nor_replaced(run_fs, working_directory, volume):
    write_files(volume, {"data/a": "", "broken/a": ""})
    os.mkfifo(volume / "data/fifo")
    os.mkfifo(working_directory / "fifo")
    (volume / "broken/loop").symlink_to("loop")
    for args in (
        ["get", "data", "copy"],
        ["cat", "data/fifo"],
        ["get", "broken", "copy"],
        ["cat", "broken/loop"],
        ["get", "-f", "data/a", "fifo"],
        ["put", "-f", "-", "data/fifo"],
    ):
        with assert_job_error("NotAFile"):
            run_fs(*args)
    assert [path.name for path in working_directory.iterdir()] == ["fifo"]


def test_symlink_cycle_is_listed_and_deleted_but_not_copied(run_fs, working_directory, volume):
    for root in (working_directory, volume):
        write_files(root, {"data/sub/a": ""})
        (root / "data/sub/up").symlink_to("..")
    for command in ("put", "get"):
        with assert_job_error("SymlinkCycle"):
            run_fs(command, "data", "copy")
    listed_paths = [
        line.rpartition("/data/")[2] for line in run_fs("ls", "-R", "data").splitlines()
    ]
    assert listed_paths == ["sub/a", "sub/up/"]
    run_fs("rm", "-r", "data")
    assert list(volume.iterdir()) == []


def test_rm_deletes_links_and_never_their_targets(run_fs, volume):
    write_files(volume, {"kept/_SUCCESS": "", "data/a": ""})
    for name, target in {"one": "../kept", "two": "../kept", "broken": "x", "loop": "loop"}.items():
        (volume / "data" / name).symlink_to(target)
    with assert_job_error("IsASymlink"):
        run_fs("rm", "data/*/_SUCCESS")
    run_fs("rm", "data/one", "data/broken", "data/loop")
    assert sorted(path.name for path in (volume / "data").iterdir()) == ["a", "two"]
    run_fs("rm", "-r", "data")
    assert (volume / "kept/_SUCCESS").exists()
