"""The state of the output directory after `streamjob run` fails."""

import json
import subprocess

from tests.support.cli_runner import ENVIRON, SCRIPTS_DIRECTORY, run_streamjob

RUN_ARGUMENTS = ["run", "--overwrite", "-output", "out", "-mapper", "cat", "-numReduceTasks", "2"]
FULL_DISK_HOOK = """
import errno, sys
def fail_second_move(event, args):
    if event == "os.rename" and str(args[1]).endswith("/out/part-00001"):
        raise OSError(errno.ENOSPC, "No space left on device")
sys.addaudithook(fail_second_move)
"""


def read_output_lines(directory):
    parts = directory.glob("out/part-*")
    return sorted(line for part in parts for line in part.read_text().split())


def test_full_disk_during_the_commit_keeps_the_new_result(tmp_path):
    (tmp_path / "old").write_text("1\n2\n")
    (tmp_path / "new").write_text("3\n4\n")
    (tmp_path / "sitecustomize.py").write_text(FULL_DISK_HOOK)
    assert run_streamjob(tmp_path, *RUN_ARGUMENTS, "-input", "old").returncode == 0
    result = subprocess.run(
        [SCRIPTS_DIRECTORY / "streamjob", *RUN_ARGUMENTS, "-input", "new"],
        cwd=tmp_path,
        env=ENVIRON | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1 and "the disk is full" in result.stderr
    assert not (tmp_path / "out/_SUCCESS").exists()
    assert run_streamjob(tmp_path, *RUN_ARGUMENTS, "-input", "missing").returncode == 5
    assert read_output_lines(tmp_path) == ["3", "4"] and (tmp_path / "out/_SUCCESS").exists()


def test_failed_rerun_is_the_last_run_of_the_output(tmp_path):
    (tmp_path / "in").write_text("a\n")
    run_streamjob(tmp_path, *RUN_ARGUMENTS, "-input", "in")
    run_streamjob(tmp_path, *RUN_ARGUMENTS, "-input", "missing.txt")
    report_paths = tmp_path.glob("out/.streamjob/*/report.json")
    assert {json.loads(path.read_text())["state"] for path in report_paths} == {
        "Succeeded",
        "Failed",
    }
    assert "missing.txt" in run_streamjob(tmp_path, "report", "out", "-o", "-").stdout
