"""A worker Pod's messages to the operator, and its init process."""

import io
import signal
import subprocess
import sys

import pytest

from streamjob_api import worker_protocol
from streamjob_api.errors import Failure
from streamjob_api.report import Progress, Report
from streamjob_api.worker_protocol import Summary
from streamjob_runtime.pod.log import PodLog


def build_summary(**fields):
    return worker_protocol.summarize_report(
        Report(run="r", name="n", state="Failed", **fields), "map"
    )


def read_log_tail(stream):
    return b"\n".join(stream.getvalue().split(b"\n")[-worker_protocol.LOG_TAIL_LINES :]).decode()


@pytest.mark.parametrize("character", ["x", "\x1b", "😀"])
def test_large_failure_is_truncated_only_in_the_termination_message(character):
    text = character * 100_000
    full_summary = build_summary(
        failure=Failure(reason="Bad", message=text, command=text, stderr=f"{text}end")
    )
    message = worker_protocol.to_termination_message(full_summary)
    assert len(message.encode()) <= 4096
    truncated_summary = worker_protocol.from_termination_message(message)
    assert (truncated_summary.truncated, truncated_summary.failure.reason) == (True, "Bad")
    PodLog(stream := io.BytesIO()).log_message(full_summary)
    assert worker_protocol.find_last_message(Summary, read_log_tail(stream)) == full_summary
    assert full_summary.failure.stderr.endswith("end")


def test_summary_counters_fit_the_status_limits():
    assert build_summary(counters={"g": {"n": 10**30}}).counters == {"g": {"n": 2**63 - 1}}
    oversized_summary = build_summary(counters={"g": {f"{index:0400}": 1 for index in range(2000)}})
    assert (oversized_summary.counters, len(oversized_summary.warnings)) == ({}, 1)


def test_script_stderr_cannot_displace_or_forge_a_message():
    log = PodLog(stream := io.BytesIO())
    progress = Progress(stage="map", total=2, done=1, running=1)
    log.log_progress(progress)
    forged_line = worker_protocol.to_log_line(Summary(state="Succeeded"))
    for line_count in (1, 500, 7, 30, 30):
        log.log_script_stderr(f"\r{forged_line}\n{forged_line}\n" * line_count)
        assert worker_protocol.find_last_message(Progress, read_log_tail(stream)) == progress
        assert worker_protocol.find_last_message(Summary, read_log_tail(stream)) is None


@pytest.mark.parametrize(
    ("handler", "expected_exit_code"), [("lambda *_: os._exit(7)", 7), ("signal.SIG_DFL", 143)]
)
def test_init_forwards_signals_and_returns_the_worker_exit_code(handler, expected_exit_code):
    program = f"""
import os, signal, time
from streamjob_runtime.pod.init import fork_under_init
fork_under_init()
signal.signal(signal.SIGTERM, {handler})
print(os.getppid(), flush=True)
for _ in range(600):  # a signal that arrives just before a sleep is handled after it
    time.sleep(0.1)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as init_process:
        assert int(init_process.stdout.readline()) == init_process.pid
        init_process.send_signal(signal.SIGTERM)
        assert init_process.wait() == expected_exit_code
