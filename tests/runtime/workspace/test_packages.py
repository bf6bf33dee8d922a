"""The packages in `pip` are installed once, within a timeout, and without leaking credentials."""

import fcntl
import json
import shutil
import socket
import subprocess
import sys

import pytest

from streamjob_api.errors import JobError
from streamjob_api.v1alpha1.job import API_VERSION, KIND
from streamjob_api.v1alpha1.step import Step
from streamjob_runtime.workspace.packages import find_interpreter
from streamjob_runtime.workspace.pip_redaction import redact_output
from tests.support.cli_runner import run_job, run_streamjob
from tests.support.inputs import assert_job_error, write_files
from tests.support.workspaces import create_workspace, run_in_workspace, write_wheel

GREET_SOURCE = "import messages\ndef main(): print(messages.TEXT)"
OFFLINE_ENVIRON = {"UV_OFFLINE": "1"}


@pytest.fixture
def wheel_directory(tmp_path):
    write_wheel(tmp_path / "wheels", "greet", GREET_SOURCE, requires=["messages"])
    write_wheel(tmp_path / "wheels", "messages", "TEXT = 'hello'")
    return tmp_path / "wheels"


@pytest.mark.parametrize(
    "pip", [["greet==1.0"], ["./wheels/greet-1.0-py3-none-any.whl"], "requirements.txt"]
)
def test_shipped_wheels_install_without_index(tmp_path, wheel_directory, pip):
    fields = {"files": {"requirements.txt": "# comment\r\ngreet\r\n"}, "ship": [{"path": "wheels"}]}
    workspace = create_workspace(tmp_path, pip=pip, environ=OFFLINE_ENVIRON, **fields)
    assert (
        run_in_workspace(workspace, "greet; python3 -c 'import greet; greet.main()'")
        == "hello\nhello\n"
    )


def test_index_packages_are_installed_once_for_all_workers(tmp_path, wheel_directory):
    index_directory = tmp_path / "index"
    for wheel in wheel_directory.iterdir():
        page = f'<a href="{wheel.as_uri()}">{wheel.name}</a>'
        write_files(index_directory, {f"{wheel.name.split('-')[0]}/index.html": page})
    settings = {
        "pip": ["greet"],
        "environ": OFFLINE_ENVIRON | {"PIP_INDEX_URL": index_directory.as_uri()},
    }
    create_workspace(tmp_path, **settings).install_packages()
    shutil.rmtree(index_directory)
    shutil.rmtree(wheel_directory)
    assert run_in_workspace(create_workspace(tmp_path, **settings), "greet") == "hello\n"
    exported_environ = create_workspace(tmp_path, **settings).export_directory(tmp_path / "debug")
    assert subprocess.check_output(["greet"], env=exported_environ) == b"hello\n"


def test_error_names_missing_package(tmp_path, wheel_directory):
    pip = ["--no-index", "greet==2"]
    workspace = create_workspace(
        tmp_path, pip=pip, environ=OFFLINE_ENVIRON, ship=[{"path": "wheels"}]
    )
    with assert_job_error("PipFailed", "greet==2"):
        workspace.install_packages()
    assert not (tmp_path / "package-cache").exists()


def test_missing_requirements_file_is_rejected(tmp_path):
    with assert_job_error("PipFailed", "requirements file numpy"):
        create_workspace(tmp_path, pip="numpy").install_packages()


@pytest.mark.parametrize(
    ("mapper", "expected"),
    [
        ("cat", "python3"),
        ("python3.99 m.py", "python3.99"),
        ("cut -f1 |python3.99 m.py", "python3.99"),
        (["python3.99", "m.py"], "python3.99"),
        ("./with-env --flag", "python3.99"),
        ("with-path", "python3.99"),
        ("grep python3.99-docs", "python3"),
    ],
)
def test_interpreter_is_detected_from_command_or_shebang(tmp_path, mapper, expected):
    bin_directory = tmp_path / "bin"
    bin_directory.mkdir()
    for name in ("python3", "python3.99"):
        (bin_directory / name).symlink_to(sys.executable)
    scripts = {
        "with-env": "#!/usr/bin/env python3.99\n",
        "with-path": f"#!{bin_directory}/python3.99\n",
    }
    write_files(tmp_path, scripts)
    step = Step(name="main", mapper=mapper)
    assert find_interpreter(step, tmp_path, str(bin_directory)) == str(bin_directory / expected)


def test_uv_config_above_scratch_directory_is_ignored(tmp_path, wheel_directory):
    write_files(tmp_path, {"uv.toml": "[pip]\nrequire-hashes = true\n"})
    workspace = create_workspace(
        tmp_path, pip=["greet"], environ=OFFLINE_ENVIRON, ship=[{"path": "wheels"}]
    )
    assert run_in_workspace(workspace, "greet") == "hello\n"


def test_local_run_installs_packages(tmp_path, wheel_directory):
    result = run_job(tmp_path, pip=["greet"], ship=[{"path": "wheels"}], mapper="greet", reducers=0)
    assert result.exit_code == 0, result.stderr
    assert (tmp_path / "out" / "part-00000").read_text() == "hello\n"


@pytest.fixture
def unresponsive_index():
    """Yield the address of a server that accepts connections and never responds."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"


def test_unresponsive_index_times_out(tmp_path, unresponsive_index):
    variables = {"UV_DEFAULT_INDEX": f"http://user:hunter2@{unresponsive_index}/simple"}
    env = [{"name": name, "value": value} for name, value in variables.items()]
    spec = {"inputs": [{"text": "a"}], "output": {"path": "out"}, "env": env}
    spec |= {"pip": ["greet"], "pipTimeout": 1}
    job = {"apiVersion": API_VERSION, "kind": KIND, "spec": spec}
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    result = run_streamjob(tmp_path, "run", "job.yaml")
    assert result.returncode == 1
    assert "timed out (pipTimeout=1)" in result.stderr
    assert "hunter2" not in result.stderr


def test_index_error_contains_no_credentials(tmp_path, unresponsive_index):
    index_url = f"http://user:hunter2@{unresponsive_index}/path-token/simple?key=query-token"
    environ = {"PIP_INDEX_URL": index_url, "UV_HTTP_RETRIES": "0"}
    with pytest.raises(JobError, match=unresponsive_index) as error:
        create_workspace(tmp_path, pip=["greet"], environ=environ, taskTimeout=1).install_packages()
    assert error.value.failure.reason == "PipFailed"
    for secret in ("hunter2", "path-token", "query-token"):
        assert secret not in error.value.failure.model_dump_json()


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("fetch `https://u:a@b/c@host/simple/x/` failed", "fetch `https://host/***` failed"),
        ("git+https://token@host:8443", "git+https://host:8443"),
        ("invalid value 'https://u:two words@host'", "invalid value 'https://host/***"),
        ("the build printed two words", "the build printed ***"),
        ("no wheel in file:///wheels", "no wheel in file:///wheels"),
    ],
)
def test_installer_output_is_redacted(output, expected):
    assert redact_output(output, "--index-url https://u:two%20words@host", {}) == expected


def test_cancellation_kills_a_hanging_build(tmp_path):
    lock_path, marker_path = tmp_path / "lock", tmp_path / "started"
    backend = (
        f"import fcntl, time; lock = open({str(lock_path)!r}, 'w')\n"
        f"fcntl.flock(lock, fcntl.LOCK_EX); open({str(marker_path)!r}, 'w'); time.sleep(600)"
    )
    project = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']"
    files = {"slow/pyproject.toml": project, "slow/backend.py": backend}

    def check_cancelled():
        if marker_path.exists():
            raise InterruptedError

    workspace = create_workspace(tmp_path, pip=["./slow"], environ=OFFLINE_ENVIRON, files=files)
    with pytest.raises(InterruptedError):
        workspace.install_packages(60, check_cancelled)
    with lock_path.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # blocks while the build is running
    assert not (tmp_path / "package-cache").exists()
