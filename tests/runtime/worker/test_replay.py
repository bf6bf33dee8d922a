"""`streamjob debug` captures the input that the task code passes to a script."""

import subprocess

from tests.support.cli_runner import run_job, run_streamjob
from tests.support.inputs import write_files


def export_task(directory, *args):
    """Run `streamjob debug`, and return the content of each stdin file."""
    result = run_streamjob(directory, "debug", "job.yaml", *args, "--to", "task")
    assert result.returncode == 0, result.stderr
    return [path.read_text() for path in sorted(directory.glob("task/stdin*"))]


def test_only_failed_mapper_input_is_captured(tmp_path):
    write_files(tmp_path, {f"in/{name}": f"{name}\n" for name in "abcdefgh"})
    run_job(tmp_path, inputs=[{"path": "in"}], mapper="! grep b", maxAttempts=1)
    assert export_task(tmp_path) == ["b\n"]
    rerun = subprocess.run([tmp_path / "task/run.sh"], capture_output=True)
    assert (rerun.returncode, rerun.stdout) == (1, b"b\n")


def test_combiner_input_is_captured_for_each_non_empty_partition(tmp_path):
    inputs = [{"text": "a\t2\nb\t1\na\t1\n"}]
    run_job(tmp_path, inputs=inputs, combiner="false", reducers=3, maxAttempts=1)
    assert sorted(export_task(tmp_path)) == ["a\t1\na\t2\n", "b\t1\n"]


def test_capture_does_not_modify_the_output_directory(tmp_path):
    run_job(tmp_path, inputs=[{"text": "b\t1\na\t2\n"}], reducer="false", maxAttempts=1)
    initial_paths = sorted(tmp_path.glob("out/**/*"))
    assert export_task(tmp_path) == ["a\t2\nb\t1\n"]
    assert sorted(tmp_path.glob("out/**/*")) == initial_paths
