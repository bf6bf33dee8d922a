"""The validation and upload of a job's local files."""

import os

import pytest

from streamjob.client import download
from streamjob.client.submission.upload import UploadPlan
from streamjob.client.submission.upload_directory import (
    derive_upload_directory,
    is_upload_directory,
)
from streamjob_api.errors import JobError
from streamjob_api.kubernetes.volumes import DEFAULT_VOLUME_URL, get_volume_claims
from streamjob_api.v1alpha1.parsing import parse_spec
from streamjob_api.v1alpha1.storage import StoreSettings
from streamjob_runtime.inputs.listing import list_files
from streamjob_runtime.storage.resolver import StorageResolver
from streamjob_runtime.workspace import localization
from tests.support.inputs import assert_job_error, write_files


@pytest.fixture
def worker_storage(working_directory, tmp_path):
    """Return a resolver that is configured like a worker's."""
    claims = {"streamjob-data": str(tmp_path / "volume")}
    return StorageResolver(DEFAULT_VOLUME_URL, claims=claims, settings=StoreSettings(), environ={})


def build_spec(**fields):
    return parse_spec({"inputs": [{"text": "x"}], "output": {"path": "out"}} | fields)


def upload_spec(worker_storage, **fields):
    spec = build_spec(**fields)
    plan = UploadPlan(derive_upload_directory(spec, "namespace"))
    remote_spec = plan.add_spec(spec)
    plan.upload_files(worker_storage)
    return remote_spec


def test_worker_reads_the_same_files_as_a_local_run(working_directory, worker_storage):
    write_files(
        working_directory,
        {"in/b[1]": "b", "in/a": "a", "in/_no": "", "in/c.csv": "c", "list": "in/a\nin/a\n"},
    )
    inputs = [
        {"path": "./in"},
        {"path": f"file://{working_directory}/i?/*.csv"},
        {"manifest": "./list"},
    ]
    remote_spec = upload_spec(worker_storage, inputs=[*inputs, {"path": "in"}])
    files_by_input = [
        [
            (file.url.split("/", 7)[-1], worker_storage.resolve_url(file.url).read())
            for file in list_files(input_spec, worker_storage, {})
        ]
        for input_spec in remote_spec.inputs[:3]
    ]
    file_a, file_b, file_c = ("in/a", b"a"), ("in/b[1]", b"b"), ("in/c.csv", b"c")
    assert files_by_input == [[file_a, file_b, file_c], [file_c], [file_a, file_a]]
    assert remote_spec.inputs[3].path == "in"


def test_private_files_are_not_uploaded(working_directory, worker_storage):
    private_paths = ["code/.env", "code/.git/config", "code/env/pyvenv.cfg", "code/env/lib/x.py"]
    write_files(
        working_directory, dict.fromkeys(private_paths, "private") | {"code/lib/m.py": "code"}
    )
    remote_spec = upload_spec(worker_storage, steps=[{"name": "one", "ship": [{"path": "./code"}]}])
    (uploaded_file,) = worker_storage.resolve_url(".").walk()
    assert (
        f"{DEFAULT_VOLUME_URL}/{uploaded_file.name}"
        == f"{remote_spec.steps[0].ship[0].path}/lib/m.py"
    )


def test_only_a_changed_file_gets_a_new_url_or_version(working_directory, worker_storage):
    write_files(working_directory, {"in": "data", "script": "old"})
    fields = {"inputs": [{"path": "./in"}], "ship": [{"path": "./script"}]}
    first_spec = upload_spec(worker_storage, **fields)
    original_files = list_files(first_spec.inputs[0], worker_storage, {})
    write_files(working_directory, {"in": "data", "script": "new"})
    second_spec = upload_spec(worker_storage, **fields)
    assert list_files(second_spec.inputs[0], worker_storage, {}) == original_files
    assert [
        worker_storage.resolve_url(spec.ship[0].path).read() for spec in (first_spec, second_spec)
    ] == [
        b"old",
        b"new",
    ]


def test_bucket_output_needs_no_volume(working_directory):
    write_files(working_directory, {"script": ""})
    spec = build_spec(ship=[{"path": "./script"}], output={"path": "s3://bucket/team/out"})
    directory_url = derive_upload_directory(spec, "namespace")
    assert directory_url.startswith("s3://bucket/team/.streamjob-sent/")
    assert is_upload_directory(directory_url)
    assert get_volume_claims(UploadPlan(directory_url).add_spec(spec)) == {}


@pytest.mark.parametrize("url", ["", "pvc://data/books", "/home/.streamjob-sent/0123456789abcdef"])
def test_arbitrary_url_is_not_an_upload_directory(url):
    assert not is_upload_directory(url)


@pytest.mark.parametrize(
    ("reason", "fields"),
    [
        ("InputMissing", {"inputs": [{"path": "./none"}]}),
        ("ShippedFileMissing", {"ship": [{"path": "./none"}]}),
        ("UnsupportedPath", {"shuffle": {"path": "./work"}}),
    ],
)
def test_invalid_path_is_rejected_before_upload(worker_storage, reason, fields):
    with assert_job_error(reason):
        upload_spec(worker_storage, **fields)
    assert not worker_storage.resolve_url(".").is_directory()


@pytest.mark.parametrize(
    ("reason", "output"),
    [
        ("OutputExists", {"path": "./old"}),
        ("OutputOverlapsInput", {"path": "./in", "overwrite": True}),
        ("OutputTooWide", {"path": "./", "overwrite": True}),
    ],
)
def test_local_output_is_validated(working_directory, reason, output):
    write_files(working_directory, {"old/part-00000": "", "in/a": ""})
    with assert_job_error(reason):
        download.validate_local_output(build_spec(inputs=[{"path": "./in/a"}], output=output), [])


@pytest.mark.parametrize(
    "fields",
    [
        {"inputs": [{"path": "./data/fifo"}]},
        {"inputs": [{"path": "./data"}]},
        {"inputs": [{"manifest": "./data/fifo"}]},
        {"inputs": [{"manifest": "./manifest"}]},
        {"ship": [{"path": "./data/fifo"}]},
    ],
)
def test_fifo_is_rejected_by_name(working_directory, worker_storage, fields):
    write_files(working_directory, {"data/file": "x", "manifest": "data/fifo\n"})
    os.mkfifo(working_directory / "data/fifo")
    with pytest.raises(JobError, match="data/fifo"):
        upload_spec(worker_storage, **fields)


@pytest.mark.parametrize(
    "fields",
    [
        {"inputs": [{"path": "./data", "subfolders": "read", "glob": "hadoop"}]},
        {"ship": [{"path": "./data"}]},
    ],
)
def test_symlink_cycle_is_rejected(working_directory, worker_storage, fields):
    write_files(working_directory, {"data/file": "x"})
    for name in ("first", "second"):
        (working_directory / "data" / name).symlink_to(".")
    with assert_job_error("SymlinkCycle"):
        upload_spec(worker_storage, **fields)


def test_file_shipped_inside_its_directory_is_uploaded_there(
    working_directory, worker_storage, tmp_path
):
    write_files(working_directory, {"code/map.py": "code", "code/.env": "explicit"})
    remote_spec = upload_spec(
        worker_storage, ship=[{"path": "./code"}, {"path": "./code/.env", "name": "code/.env"}]
    )
    directory, member = (item.path for item in remote_spec.ship)
    assert member == f"{directory}/.env"
    assert worker_storage.resolve_url(member).read() == b"explicit"
    localization.localize_files(
        remote_spec.resolve_steps()[0], worker_storage, {}, tmp_path / "work", {}
    )
    assert sorted(path.name for path in (tmp_path / "work/code").iterdir()) == [".env", "map.py"]


def test_credential_files_are_named_and_not_uploaded(working_directory):
    write_files(working_directory, {"code/map.py": "code", "code/.netrc": "private"})
    plan = UploadPlan(f"{DEFAULT_VOLUME_URL}/upload")
    plan.add_spec(build_spec(ship=[{"path": "./code"}]))
    (notice,) = plan.credential_notices
    assert f"{working_directory}/code: .netrc" in notice
    assert [name.partition("/")[2] for name in plan.files] == ["code/map.py"]
