"""The reuse of scratch directories."""

import subprocess

import pytest

from streamjob_runtime.workspace.scratch_directory import ScratchDirectoryPool


@pytest.fixture
def pool(tmp_path):
    return ScratchDirectoryPool(tmp_path, ["tmp"], ["retained"])


def test_unchanged_directory_is_reused_under_a_new_path(pool):
    with pool.acquire_directory() as first:
        (first / "retained").touch()
    with pool.acquire_directory() as second:
        assert (second / "retained").exists()
        assert not first.exists()


@pytest.mark.parametrize(
    "script",
    [
        "touch run",
        "touch tmp/.a",
        "rmdir tmp",
        "rmdir tmp; ln -s .. tmp",
        "chmod 500 tmp",
        "mkdir -p tmp/a/b; chmod 500 tmp/a",
        'rm -r "$PWD"',
    ],
)
def test_changed_directory_is_deleted(pool, tmp_path, script):
    with pool.acquire_directory() as directory:
        subprocess.run(["sh", "-ec", script], cwd=directory, check=True)
    assert list(tmp_path.iterdir()) == []


def test_directory_of_a_failed_attempt_is_deleted(pool, tmp_path):
    with pytest.raises(RuntimeError), pool.acquire_directory():
        raise RuntimeError
    assert list(tmp_path.iterdir()) == []
