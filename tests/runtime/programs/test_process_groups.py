"""The process groups that are killed after a worker has died."""

import signal
import subprocess

from streamjob_runtime.programs.process_groups import kill_orphans, track_group


def test_only_running_scripts_are_killed(tmp_path):
    (directory := tmp_path / "task").mkdir()
    first, second = (subprocess.Popen(["sleep", "30"], start_new_session=True) for _ in range(2))
    with track_group(first.pid, directory), track_group(second.pid, directory):
        kill_orphans(tmp_path)
        assert [first.wait(10), second.wait(10)] == [-signal.SIGKILL] * 2
    assert [path.read_bytes().split() for path in directory.iterdir()] == [[]]
