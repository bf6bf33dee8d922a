"""Test an installation outside the checkout, with only the declared runtime dependencies."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import yaml
from uv import find_uv_bin

ROOT = Path(__file__).parents[1]
WORDCOUNT_JOB_FILE = ROOT / "examples/wordcount-job.yaml"


def run_command(*command, cwd=None, env=None):
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def run_pip(*args):
    return run_command(sys.executable, "-m", "pip", "--quiet", *args)


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """A virtual environment with only the dependencies that pyproject.toml declares."""
    directory = tmp_path_factory.mktemp("install")
    run_command(sys.executable, "-m", "venv", "--without-pip", directory)
    # uv is much faster than pip, but does not read the index URL from pip's configuration.
    index_url = subprocess.run(
        [sys.executable, "-m", "pip", "config", "get", "global.index-url"],
        capture_output=True,
        text=True,
    ).stdout.strip()
    index_url = os.environ.get("PIP_INDEX_URL", index_url)
    requirement_args = ["-r", ROOT / "pyproject.toml", "--constraint", ROOT / "requirements.lock"]
    options = [
        "--system-certs",
        "--python",
        directory,
        *(["--default-index", index_url] if index_url else []),
    ]
    run_command(find_uv_bin(), "pip", "install", "--quiet", *options, *requirement_args)
    yield directory
    shutil.rmtree(directory)


def build_wheel(directory):
    run_pip("wheel", "--no-deps", "--wheel-dir", directory, ROOT)
    return next(directory.glob("streamjob-*.whl"))


def get_git_url(directory):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a Git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("get_source", [build_wheel, get_git_url])
def test_installed_package_runs_wordcount(get_source, environment, tmp_path):
    target_args = ["--python", environment / "bin/python"]
    run_pip(*target_args, "install", "--no-deps", "--force-reinstall", get_source(tmp_path))
    env = {"PATH": f"{environment}/bin:{os.defpath}"}
    module_path = run_command(
        "python", "-c", "import streamjob; print(streamjob.__file__)", cwd=tmp_path, env=env
    )
    assert Path(module_path).is_relative_to(environment)

    run_command("streamjob", "run", WORDCOUNT_JOB_FILE, cwd=tmp_path, env=env)
    spec = yaml.safe_load(WORDCOUNT_JOB_FILE.read_text())["spec"]
    words = Counter(word for source in spec["inputs"] for word in source["text"].split())
    parts = (tmp_path / spec["output"]["path"]).glob("part-*")
    lines = [line for part in parts for line in part.read_text().splitlines()]
    assert sorted(lines) == sorted(f"{word}\t{count}" for word, count in words.items())

    # --help imports every command, so it fails on an undeclared dependency.
    assert "doctor" in run_command("kubectl-streamjob", "--help", env=env)
    assert run_command("kubectl_complete-streamjob", "doc", env=env) == "doctor\n:4\n"
    completion_env = {
        "_STREAMJOB_COMPLETE": "bash_complete",
        "COMP_WORDS": "streamjob sub",
        "COMP_CWORD": "1",
    }
    assert run_command("streamjob", env=env | completion_env) == "plain,submit\n"
    if kubectl := shutil.which("kubectl"):
        assert "fs" in run_command(kubectl, "streamjob", "--help", env=env)
