"""Fixtures for the tests of the client library and of the commands."""

import shutil
import time

import pytest

from streamjob.cli import options
from streamjob.client import storage
from streamjob_api.kubernetes.volumes import DEFAULT_CLAIM
from streamjob_api.report import OutputFile, Report
from streamjob_api.v1alpha1.outputs import Output
from streamjob_runtime.commit import committer
from streamjob_runtime.state.layout import START_PHASE, RunLayout
from streamjob_runtime.state.results import PhaseResult, RunMetadata, StagedFile
from tests.cli.client.fake_api import FakeApi
from tests.support.inputs import create_resolver_at
from tests.support.stores import serve_directory

DYNAMIC_OUTPUT = {"partitionOverwriteMode": "dynamic", "splitBy": {"field": 1, "name": "day"}}
OLD_FILES = {"part-00000": "old\n", "part-00001": "old\n"}
NEW_FILES = {"part-00000": "first\n", "part-00001": "second\n"}


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """Change to an empty directory, with an empty kubeconfig so that no real cluster is used."""
    (directory := tmp_path / "cwd").mkdir()
    monkeypatch.chdir(directory)
    (tmp_path / "kubeconfig").touch()
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return directory


@pytest.fixture
def volume(working_directory, tmp_path, monkeypatch):
    """Return the default volume's directory, which a child process serves like a helper Pod."""
    (directory := tmp_path / "volume").mkdir()
    pool = serve_directory(directory, claim=DEFAULT_CLAIM)
    # All commands of a test share one pool, and therefore one server process.
    monkeypatch.setattr(storage, "ConnectionPool", lambda open_connection: pool)
    monkeypatch.setattr(storage.ClusterStorage, "close", lambda self: None)
    yield directory
    pool.close()


@pytest.fixture
def api(volume, monkeypatch):
    """Return a FakeApi, which the commands also use."""
    fake_api = FakeApi()

    def create_client(namespace, context, kubeconfig, callbacks):
        fake_api.explicit_namespace, fake_api.callbacks = namespace, callbacks
        return fake_api

    monkeypatch.setattr(options, "KubernetesClient", create_client)
    return fake_api


@pytest.fixture
def commit_run():
    """Return a function that commits `files` to the directory `path` as the result of `run`."""

    def commit_files(path, run, files, **output_fields):
        layout = RunLayout(create_resolver_at(path.parent).resolve_url(path.name), run)
        generation = committer.recover_pending_commit(layout.output, timeout_seconds=0)
        listed_files = [OutputFile(name=name, size=len(text)) for name, text in files.items()]
        report = Report(run=run, name=run, state="Succeeded", files=listed_files)
        run_metadata = RunMetadata(
            time=time.time(), generation=generation, intermediate_url=layout.work_directory.url
        )
        layout.locate_phase_result(START_PHASE).write(
            PhaseResult(report=report, run_metadata=run_metadata).encode()
        )
        staged_files = []
        for name, text in files.items():
            (staged_file := layout.work_directory / name).write(text.encode())
            staged_files.append(StagedFile(name=name, url=staged_file.url, size=len(text)))
        spec = Output.model_validate({"path": "out", "overwrite": True} | output_fields)
        committer.commit_output(layout, generation, staged_files, spec)
        layout.report_file.write(report.model_dump_json().encode())
        layout.work_directory.delete_tree()
        return layout

    return commit_files


@pytest.fixture
def add_job(api):
    """Return a function that adds a succeeded StreamingJob to `api`."""

    def add_manifest(name, output="out", annotations=None, **spec):
        metadata = {
            "name": name,
            "uid": name,
            "namespace": "team",
            "annotations": annotations or {},
        }
        stages = [{"name": "map", "kind": "map", "state": "Succeeded"}]
        api.jobs[name] = {
            "metadata": metadata | {"creationTimestamp": "2026-01-01T00:00:00Z"},
            "spec": {"inputs": [{"text": ""}], "reducers": 0, "output": {"path": output}} | spec,
            "status": {"phase": "Succeeded", "stages": stages},
        }
        return api.jobs[name]

    return add_manifest


@pytest.fixture(params=["replaced", "file deleted", "downloaded", "directory deleted"])
def destroy_result(request, volume, commit_run):
    """Return a function that makes the result in the volume's `out` directory unavailable."""
    return {
        "replaced": lambda _: commit_run(volume / "out", "b", dict.fromkeys(NEW_FILES, "b\n")),
        "file deleted": lambda _: (volume / "out/part-00001").unlink(),
        "downloaded": committer.delete_result,
        "directory deleted": lambda _: shutil.rmtree(volume / "out"),
    }[request.param]
