import os
import sys
from collections import Counter

import pytest

from streamjob_api.v1alpha1.inputs import Input
from streamjob_runtime.inputs.listing import list_files
from streamjob_runtime.storage.filesystem import FilesystemLocation
from tests.support.inputs import assert_job_error, create_resolver_at, write_files

FILE_NAMES = (
    "a1 a2 b1 b10 é,x _log .swp s[1] d/x d/y d/_SUCCESS d/.git/z e/x e/f/g _h/x .streamjob/x"
)


@pytest.fixture
def base_directory(tmp_path):
    directory = tmp_path / "base [*] {1,2}"
    write_files(directory, dict.fromkeys(FILE_NAMES.split(), "text\n"))
    return directory


def list_names(base_directory, **input_fields):
    files = list_files(Input(**input_fields), create_resolver_at(base_directory), {})
    return " ".join(os.path.relpath(file.url, base_directory) for file in files)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("a1", "a1"),
        ("d", "d/x d/y"),
        ("d/", "d/x d/y"),
        ("a*", "a1 a2"),
        ("?1", "a1 b1"),
        ("[a-b]1*", "a1 b1 b10"),
        ("[^a]1", "b1"),
        ("[!b]1", "a1"),
        ("{b1,a1,missing}", "a1 b1"),
        ("{a*,*2}", "a1 a2"),
        ("{d/x,e/{x,f}}", "d/x e/f/g e/x"),
        ("[d]", "d/x d/y"),
        ("*/x", "d/x e/x"),
        ("_*/x", "_h/x"),
        ("**/x", "d/x e/x"),
        ("e/**", "e/f/g e/x"),
        ("**/**/g", "e/f/g"),
        ("{d,d/x}", "d/x d/y"),
        ("d/*", "d/x d/y"),
        ("d*/../a1", "a1"),
        ("_h/x", "_h/x"),
        ("é,*", "é,x"),
        (r"s\[1\]", "s[1]"),
        ("s[1]", "s[1]"),
    ],
)
def test_paths_and_globs(base_directory, path, expected):
    assert list_names(base_directory, path=path) == expected


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("nothing", "does not exist"),
        ("z*", "matches no file"),
        ("a1/*", "matches no file"),
        ("_log", "is hidden"),
        ("d/_*", "is hidden"),
    ],
)
def test_missing_input_is_rejected(base_directory, path, message):
    with assert_job_error("InputMissing", message):
        list_names(base_directory, path=path)


@pytest.mark.parametrize("path", ["[z-a]", "{a,b}" * 20])
def test_invalid_glob_is_rejected(base_directory, path):
    with assert_job_error("InvalidGlob"):
        list_names(base_directory, path=path)


def test_repeated_wildcards_do_not_backtrack(base_directory):
    write_files(base_directory, {"a" * 200: ""})
    with assert_job_error("InputMissing"):
        list_names(base_directory, path="*a" * 40 + "b")


def test_subdirectory_policies(base_directory):
    with assert_job_error("InputHasFolder", "contains a directory, f"):
        list_names(base_directory, path="e")
    assert list_names(base_directory, path="e", subfolders="ignore") == "e/x"
    assert list_names(base_directory, path="e", subfolders="read") == "e/f/g e/x"
    assert list_names(base_directory, path="d", subfolders="read") == "d/x d/y"


def test_directory_without_visible_files_is_empty_input(base_directory):
    write_files(base_directory, {"out/_SUCCESS": ""})
    assert list_names(base_directory, path="out") == ""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject such names")
def test_non_utf8_name_is_rejected(base_directory):
    write_files(base_directory, {os.fsdecode(b"d/caf\xe9"): ""})
    with assert_job_error("InputUnreadable", r"d/caf\\xe9 is not UTF-8"):
        list_names(base_directory, path="d")


def test_fifo_is_rejected(base_directory):
    os.mkfifo(base_directory / "pipe")
    with assert_job_error("InputUnreadable", "pipe"):
        list_names(base_directory, path="pipe")


def test_manifest_is_ordered_and_relative_to_its_directory(base_directory):
    write_files(base_directory, {"d/list": f"\ufeffy\r\n\r\n../s[1]\r\n{base_directory}/_log\r\ny"})
    assert list_names(base_directory, manifest="d/list") == "d/y s[1] _log d/y"


def test_missing_manifest_or_entry_is_rejected(base_directory):
    write_files(base_directory, {"list": "a1\nd\n"})
    with assert_job_error("InputMissing", "/d, listed in"):
        list_names(base_directory, manifest="list")
    with assert_job_error("InputMissing", "manifest"):
        list_names(base_directory, manifest="nothing")


@pytest.mark.parametrize(
    "input_fields", [{"path": "m"}, {"path": "m/{*1,*}"}, {"manifest": "list"}]
)
def test_one_listing_replaces_many_stat_requests(base_directory, monkeypatch, input_fields):
    files = [f"m/{index:03}" for index in range(100)]
    write_files(base_directory, dict.fromkeys(files, "") | {"list": "\n".join(files)})
    call_counts = Counter()
    for method in ("stat", "list_entries"):

        def count_call(self, method=method, original=getattr(FilesystemLocation, method)):  # noqa: B008
            call_counts[method] += 1
            return original(self)

        monkeypatch.setattr(FilesystemLocation, method, count_call)
    assert list_names(base_directory, **input_fields).split() == files
    assert call_counts["list_entries"] == 1
    assert call_counts["stat"] <= 1
