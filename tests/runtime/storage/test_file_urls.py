"""In a Pod, `file://` is the Pod's file system, and a schemeless path is on the default volume."""

import pytest

from streamjob_api.kubernetes.volumes import DEFAULT_CLAIM, DEFAULT_VOLUME_URL
from streamjob_api.v1alpha1.inputs import Input
from streamjob_api.v1alpha1.step import Step
from streamjob_api.v1alpha1.storage import StoreSettings
from streamjob_runtime.inputs.listing import list_files
from streamjob_runtime.storage.resolver import StorageResolver
from streamjob_runtime.workspace import localization
from tests.support.inputs import create_resolver_at, write_files


@pytest.fixture
def pod_storage(tmp_path):
    """The Pod and the default volume both have `tmp_path/data/file`, with different content."""
    claims = {DEFAULT_CLAIM: str(tmp_path / "volume")}
    storage = StorageResolver(
        DEFAULT_VOLUME_URL, claims=claims, settings=StoreSettings(), environ={}
    )
    write_files(tmp_path, {"data/file": "pod"})
    storage.resolve_url(f"{tmp_path}/data/file").write(b"volume")
    return storage


def read_input(storage, **fields):
    return [
        storage.resolve_url(file.url).read() for file in list_files(Input(**fields), storage, {})
    ]


@pytest.mark.parametrize("url", ["file:///", "file:///a", "file:/a/b", "file://localhost/a", "/a"])
def test_url_round_trips(pod_storage, url):
    for location in (pod_storage.resolve_url(url), pod_storage.resolve_url(url) / "child"):
        assert pod_storage.resolve_url(location.url) == location


def test_local_urls_have_no_scheme(tmp_path):
    assert create_resolver_at(tmp_path).resolve_url("file:///a/b").url == "/a/b"


@pytest.mark.parametrize("path", ["data", "data/file", "d*/f*"])
def test_input_is_read_from_the_pod(pod_storage, tmp_path, path):
    assert read_input(pod_storage, path=f"file://{tmp_path}/{path}") == [b"pod"]
    assert read_input(pod_storage, path=f"{tmp_path}/{path}") == [b"volume"]


def test_manifest_entries_are_read_from_the_pod(pod_storage, tmp_path):
    write_files(tmp_path, {"list": "data/file\n", "volume/list": f"file://{tmp_path}/data/file\n"})
    assert read_input(pod_storage, manifest=f"file://{tmp_path}/list") == [b"pod"]
    assert read_input(pod_storage, manifest="list") == [b"pod"]


def test_shipped_file_is_read_from_the_pod(pod_storage, tmp_path):
    step = Step(name="main", ship=[{"path": f"file://{tmp_path}/data/file"}])
    localization.localize_files(step, pod_storage, {}, tmp_path / "work", {})
    assert (tmp_path / "work/file").read_text() == "pod"
