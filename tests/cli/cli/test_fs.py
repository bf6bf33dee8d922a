"""The `streamjob fs` commands."""

import gzip
import json
import os

import pytest

from streamjob.client.fs import transfer
from streamjob.client.storage import create_local_resolver
from tests.support.inputs import assert_job_error, write_files


def read_tree(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_text() for path in files}


def test_put_and_get_choose_their_target_as_cp_does(run_fs, working_directory, volume):
    write_files(working_directory, {"a.txt": "a", "b[1].txt": "b", "d/sub/c": "c"})
    run_fs("put", "a.txt", "renamed")
    run_fs("put", "a.txt", "b[1].txt", "many")
    run_fs("put", "d", "many")
    run_fs("put", "*.txt", "/globbed/")
    assert read_tree(volume) == {
        "renamed": "a",
        "many/a.txt": "a",
        "many/b[1].txt": "b",
        "many/d/sub/c": "c",
        "globbed/a.txt": "a",
        "globbed/b[1].txt": "b",
    }
    run_fs("get", "many", "copy")
    assert read_tree(working_directory / "copy") == read_tree(volume / "many")


def test_rejected_command_modifies_nothing(run_fs, working_directory, volume):
    write_files(working_directory, {"a": "new", "b": "new", "d/a": "other"})
    write_files(volume, {"data/b": "old"})
    for reason, *command in [
        ("FileExists", "put", "a", "b", "data"),
        ("FileExists", "put", "-", "data/b"),
        ("FileExists", "get", "data/b"),
        ("NameClash", "put", "a", "d/a", "data"),
        ("IsAFolder", "rm", "data"),
        ("IsRoot", "rm", "-r", "data/.."),
        ("NotFound", "rm", "data/b", "data/none*"),
    ]:
        with assert_job_error(reason):
            run_fs(*command)
    assert read_tree(volume) == {"data/b": "old"}
    run_fs("put", "-f", "a", "b", "data")
    assert read_tree(volume) == {"data/a": "new", "data/b": "new"}


def test_ls_cat_mkdir_and_rm(run_fs, volume):
    write_files(
        volume, {"o/p-0": "x\n", "o/p-1.gz": gzip.compress(b"y\n"), "o/.h": "", "o/\x1b[2J": ""}
    )
    run_fs("mkdir", "-p", "o/new/deep")
    entries = json.loads(run_fs("ls", "o", "-o", "json"))
    assert [(entry["path"].rpartition("/")[2], entry["folder"]) for entry in entries] == [
        ("\x1b[2J", False),
        ("new", True),
        ("p-0", False),
        ("p-1.gz", False),
    ]
    assert "o/\\x1b[2J\n" in run_fs("ls", "o")
    assert run_fs("cat", "-z", "o/p-{0,1}*") == "x\ny\n"
    run_fs("rm", "-rf", "o/[pn]*", "missing")
    assert sorted(path.name for path in (volume / "o").iterdir()) == ["\x1b[2J", ".h"]


def test_fifo_is_rejected_without_blocking(run_fs, working_directory):
    os.mkfifo(working_directory / "pipe")
    with assert_job_error("NotAFile"):
        run_fs("put", "pipe", "target")


def test_bucket_access_needs_no_cluster(run_cli, working_directory, bucket, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in bucket.environ.items():
        monkeypatch.setenv(name, value)
    write_files(working_directory, {f"in/{index}": str(index) for index in range(40)})
    run_cli("fs", "put", "in", bucket.url)
    run_cli("fs", "get", f"{bucket.url}/in", "copy")
    assert read_tree(working_directory / "copy") == read_tree(working_directory / "in")
    run_cli("fs", "rm", "-r", f"{bucket.url}/in")
    assert run_cli("fs", "ls", bucket.url).stdout == ""


@pytest.mark.parametrize("name", ["../up", "a/../../up", "/absolute"])
def test_path_traversal_in_a_listed_name_is_rejected(working_directory, name):
    with assert_job_error("UnsafeName"):
        transfer.join_safely(create_local_resolver().resolve_url("target"), name)
