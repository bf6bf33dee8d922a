"""Special files, symbolic links, pathological globs and unfinished outputs in an input."""

import os

import pytest

from streamjob_api.v1alpha1.inputs import Input
from streamjob_runtime.inputs.listing import list_files
from streamjob_runtime.state.commit_log import APPLIED, CommitRecord
from tests.runtime.inputs.test_object_store import InMemoryResolver
from tests.support.inputs import assert_job_error, create_resolver_at, write_files


def list_names(directory, **fields):
    files = list_files(Input(**fields), create_resolver_at(directory), {})
    return [os.path.relpath(file.url, directory) for file in files]


@pytest.mark.parametrize(
    ("path", "standard", "hadoop"),
    [
        ("s[1]", ["s[1]"], ["s1"]),
        ("{a,b}", ["{a,b}"], ["a"]),
        ("d[1]/*", ["d[1]/x"], ["d1/y"]),
        ("e*/s[1]", ["e/s[1]"], ["e/s1"]),
        ("**/z", ["e/f/z", "z"], ["_h/z"]),
    ],
)
def test_glob_rules(tmp_path, path, standard, hadoop):
    names = "s[1] s1 {a,b} a d[1]/x d1/y e/s[1] e/s1 z e/f/z _h/z"
    write_files(tmp_path, dict.fromkeys(names.split(), ""))
    assert list_names(tmp_path, path=path) == standard
    assert list_names(tmp_path, path=path, glob="hadoop") == hadoop


@pytest.mark.parametrize(
    "path",
    ["**/" * 500 + "x", "*/../" * 200 + "a/x", "{" * 2000 + "a/x" + "}" * 2000, "{,}" * 12 + "a/x"],
    ids=["recursive", "parent", "nested", "duplicate"],
)
def test_pathological_glob_is_matched(tmp_path, path):
    write_files(tmp_path, {"a/x": "", "b/y": "", "c/d/y": ""})
    assert list_names(tmp_path, path=path) == ["a/x"]


@pytest.mark.parametrize(
    "fields",
    [
        {"path": "in"},
        {"path": "in/*"},
        {"path": "in", "subfolders": "read"},
        {"manifest": "list"},
        {"manifest": "in/events"},
    ],
)
def test_fifo_is_rejected(tmp_path, fields):
    write_files(tmp_path, {"in/a": "", "list": "in/events"})
    os.mkfifo(tmp_path / "in/events")
    with assert_job_error("InputUnreadable", "events is a pipe"):
        list_names(tmp_path, **fields)


@pytest.mark.parametrize(
    "fields",
    [{"path": "in", "subfolders": "read"}, {"path": "in/**/f"}, {"path": "in" + "/*" * 60}],
)
@pytest.mark.parametrize("glob", ["standard", "hadoop"])
def test_symlink_cycle_is_rejected(tmp_path, fields, glob):
    write_files(tmp_path, {"in/a/f": "", "in/b/f": ""})
    for name in "ab":
        (tmp_path / "in" / name / "up").symlink_to("..")
    if glob == "hadoop" and "**" in fields["path"]:
        assert list_names(tmp_path, **fields, glob=glob) == ["in/a/f", "in/b/f"]
        return
    with assert_job_error("SymlinkCycle"):
        list_names(tmp_path, **fields, glob=glob)


@pytest.mark.parametrize(("target", "reason"), [("link", "SymlinkCycle"), ("x", "InputUnreadable")])
def test_unresolvable_link_is_rejected(tmp_path, target, reason):
    (tmp_path / "link").symlink_to(target)
    with assert_job_error(reason, "link"):
        list_names(tmp_path, path="l*")


def test_directory_with_many_paths_is_read_once(tmp_path):
    write_files(tmp_path, {"40/f": ""})
    for depth in range(40):
        (tmp_path / str(depth)).mkdir()
        for name in "ab":
            (tmp_path / str(depth) / name).symlink_to(tmp_path / str(depth + 1))
    assert len(list_names(tmp_path, path="10", subfolders="read")) == 1
    with assert_job_error("SymlinkCycle", "over 1,000 paths"):
        list_names(tmp_path, path="10", subfolders="read", glob="hadoop")


@pytest.fixture(params=["filesystem", "bucket"])
def storage(request, tmp_path):
    return InMemoryResolver() if request.param == "bucket" else create_resolver_at(tmp_path)


@pytest.mark.parametrize(
    "fields",
    [
        {"path": "all/out", "subfolders": "ignore"},
        {"path": "all", "subfolders": "read"},
        {"path": "all/*", "subfolders": "ignore"},
        {"path": "all/out/part-*"},
        {"path": "all/out/part-00000"},
        {"path": "all/out/day=1"},
        {"path": "all/out/day=1", "subfolders": "read"},
        {"path": "all/out/day=*/*"},
        {"path": "all/out/day=1/part-00000"},
        {"path": "all/**"},
        {"manifest": "parts"},
    ],
)
def test_output_is_an_input_only_after_its_commit(storage, fields):
    output = storage.resolve_url("all/out")
    (output / "part-00000").write(b"a\n")
    (output / "day=1/part-00000").write(b"a\n")
    (output / ".streamjob/commit-1").write(CommitRecord(run="r1").encode())
    storage.resolve_url("parts").write(b"all/out/part-00000\n")
    with assert_job_error("InputIncomplete", "all/out is an unfinished output"):
        list_files(Input(**fields), storage, {})
    (output / ".streamjob/commit-1.ended").write(APPLIED)
    assert list_files(Input(**fields), storage, {})


@pytest.mark.parametrize("path", ["all/*", "all/*/part-*", "all/failed/part-*"])
def test_failed_output_without_parts_is_rejected(storage, path):
    storage.resolve_url("all/good/part-00000").write(b"a\n")
    storage.resolve_url("all/failed/.streamjob/r1/report.json").write(b"{}")
    with assert_job_error("InputIncomplete", "all/failed"):
        list_files(Input(path=path), storage, {})
    own_output_url = storage.resolve_url("all/failed").url
    assert len(list_files(Input(path="all/*"), storage, {}, own_output_url)) == 1
