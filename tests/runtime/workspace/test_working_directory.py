"""Each task gets a working directory with exactly the job's files."""

import subprocess
import zipfile

import pytest
from pydantic import ValidationError

from streamjob_api.v1alpha1.step import Step
from streamjob_runtime.workspace.localization import read_file_versions
from tests.support.inputs import assert_job_error, create_resolver_at, write_files
from tests.support.workspaces import create_workspace, read_tree, run_in_workspace


def test_directory_contains_inline_and_shipped_files(tmp_path):
    write_files(tmp_path, {"src/é a.txt": "a", "b": "b", "lib/x/y": "y", "p0": "1\n2", "p1": "3\n"})
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("in/z", "z")
    ship = [
        {"path": "src/é a.txt"},
        {"path": "b", "name": "deep/alias", "unpack": True},
        {"path": "lib/"},
        {"path": "data.zip", "unpack": True},
        {"step": "counts"},
    ]
    upstream_outputs = {"counts": [str(tmp_path / "p0"), str(tmp_path / "p1")]}
    with create_workspace(
        tmp_path, files={"bin/i": "i"}, ship=ship, upstream_outputs=upstream_outputs
    ).acquire_directory() as directory:
        assert read_tree(directory) == {
            "bin/i": "i",
            "é a.txt": "a",
            "deep/alias": "b",
            "lib/x/y": "y",
            "data.zip/in/z": "z",
            "counts": "1\n2\n3\n",
        }


def test_shipped_directory_excludes_git_virtualenvs_and_credentials(tmp_path):
    names = ["a.py", ".config", ".env", ".git/HEAD", "e/pyvenv.cfg", "e/bin/x", "out/.streamjob/r"]
    write_files(tmp_path / "code", dict.fromkeys(names, ""))
    with create_workspace(tmp_path, ship=[{"path": "code"}]).acquire_directory() as directory:
        assert set(read_tree(directory)) == {"code/a.py", "code/.config"}


def test_script_is_on_path_and_imports_sibling_module(tmp_path):
    main = "#!/usr/bin/env python3\nimport helper\n"
    write_files(tmp_path, {"one/main.py": main, "two/helper.py": "print('found')"})
    workspace = create_workspace(
        tmp_path, ship=[{"path": "one/main.py"}, {"path": "two/helper.py"}]
    )
    assert run_in_workspace(workspace, "main.py") == "found\n"


@pytest.mark.parametrize("bom", ["", "\ufeff"])
def test_crlf_script_is_normalized_only_in_copy(tmp_path, bom):
    script = f"{bom}#!/bin/sh\r\nif true; then\r\n  cat data\r\nfi\r\n".encode()
    write_files(tmp_path, {"run": script, "data": "a\r\nb\r\n"})
    workspace = create_workspace(tmp_path, ship=[{"path": "run"}, {"path": "data"}])
    assert run_in_workspace(workspace, "./run") == "a\r\nb\r\n"
    assert (tmp_path / "run").read_bytes() == script


@pytest.mark.parametrize(
    "mutation_command",
    [
        "echo x > extra; mkdir -p lib/new/deep; ln -s .. up",
        "printf B > side",
        "rm side",
        "rm side; mkdir side",
        "chmod 0 side",
        "rm -r lib; ln -s ../../lib lib",
        "mv side other",
        'rm -r "$PWD"',
    ],
)
def test_modifications_do_not_affect_next_task(tmp_path, mutation_command):
    write_files(tmp_path, {"side": "A", "lib/x": "x"})
    workspace = create_workspace(tmp_path, ship=[{"path": "side"}, {"path": "lib"}])
    for _ in range(3):
        with workspace.acquire_directory() as directory:
            assert read_tree(directory) == {"side": "A", "lib/x": "x"}
            assert (directory / "side").stat().st_mode & 0o777 == 0o755
            assert sorted(path.name for path in directory.rglob("*")) == ["lib", "side", "x"]
            subprocess.run(["sh", "-c", mutation_command], cwd=directory, check=True)
    assert read_tree(tmp_path / "lib") == {"x": "x"}


def test_files_are_downloaded_once(tmp_path):
    write_files(tmp_path, {"side": "A"})
    workspace = create_workspace(tmp_path, ship=[{"path": "side"}])
    run_in_workspace(workspace, "touch scratch")
    (tmp_path / "side").unlink()
    assert run_in_workspace(workspace, "ls; cat side") == "side\nA"


def test_concurrent_tasks_get_separate_directories(tmp_path):
    workspace = create_workspace(tmp_path, files={"a": "a"})
    with (
        workspace.acquire_directory() as first_directory,
        workspace.acquire_directory() as second_directory,
    ):
        (first_directory / "a").write_text("modified")
        assert read_tree(second_directory) == {"a": "a"}


@pytest.mark.parametrize("changed_path", ["side", "lib/x", "lib/new"])
def test_file_modified_after_planning_is_rejected(tmp_path, changed_path):
    write_files(tmp_path, {"side": "A", "lib/x": "x"})
    fields = {"ship": [{"path": "side"}, {"path": "lib"}], "files": {"inline": "i"}}
    versions = read_file_versions(Step(name="main", **fields), create_resolver_at(tmp_path))
    assert set(versions) == {"side", "lib", "inline"}
    run_in_workspace(create_workspace(tmp_path, versions=versions, **fields), "true")
    write_files(tmp_path, {changed_path: "edited"})
    with assert_job_error("ShippedFileChanged", changed_path.split("/")[0]):
        run_in_workspace(create_workspace(tmp_path, versions=versions, **fields), "true")


@pytest.mark.parametrize(
    ("fields", "expected_reason"),
    [
        ({"ship": [{"path": "missing"}]}, "ShippedFileMissing"),
        ({"ship": [{"path": "a/x"}, {"path": "b/x"}]}, "ShippedNameClash"),
        ({"ship": [{"path": "a/x"}], "files": {"x": ""}}, "ShippedNameClash"),
        ({"ship": [{"path": "a"}, {"path": "b/x", "name": "a/link/x"}]}, "ShippedNameClash"),
    ],
)
def test_planning_rejects_missing_and_conflicting_files(tmp_path, fields, expected_reason):
    write_files(tmp_path, {"a/x": "", "b/x": ""})
    with assert_job_error(expected_reason):
        read_file_versions(Step(name="main", **fields), create_resolver_at(tmp_path))


def test_duplicate_ship_entry_is_accepted(tmp_path):
    write_files(tmp_path, {"x": "x"})
    assert (
        run_in_workspace(create_workspace(tmp_path, ship=[{"path": "x"}, {"path": "./x"}]), "cat *")
        == "x"
    )


@pytest.mark.parametrize("name", ["../x", "/x", "a/../../x", "", "a//b", "."])
def test_name_outside_working_directory_is_rejected(name):
    for fields in ({"files": {name: ""}}, {"ship": [{"path": "x", "name": name}]}):
        with pytest.raises(ValidationError, match="must be a relative"):
            Step(name="main", **fields)
