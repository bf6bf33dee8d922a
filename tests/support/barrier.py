"""A job whose scripts block at barriers, so that a test can inject a fault in a known state."""

from collections import Counter

from streamjob_api.kubernetes.volumes import DEFAULT_CLAIM, get_mount_path
from tests.support.cluster import wait_until

INPUT_TEXTS = [
    f"{prefix} {index}\nword {index}\nthe same in all\n"
    for prefix in ("first", "later")
    for index in range(2)
]

# Each script logs its start in STAGE.started, then blocks until STAGE.open exists. Mappers whose
# input starts with "first" do not block.
_BARRIER_SCRIPT = f"""#!/bin/sh
cd {get_mount_path(DEFAULT_CLAIM)}
input=$(cat)
echo "$input" | head -n 1 >>"$1.started"
case $input in first*) ;; *) until [ -e "$1.open" ]; do sleep 0.3; done ;; esac
echo "$input"
"""
SPEC = {
    "inputs": [{"text": text} for text in INPUT_TEXTS],
    "files": {"barrier": _BARRIER_SCRIPT},
    "mapper": "barrier map | tr ' ' '\\n'",
    "reducer": "(echo; cat) | barrier reduce | sed 1d | cut -f 1 | uniq -c",
    "reducers": 2,
    "parallelism": 2,
    "speculation": False,
    "maxAttempts": 1,  # a fault that counted as a failed attempt would fail the job
}


def wait_until_blocked(ns, job_name, stage):
    """Wait until both workers of `stage` are blocked at the barrier, and return their Pods."""
    stage_index, finished_count = {"map": (0, 2), "reduce": (1, 0)}[stage]

    def is_blocked(status):
        stage_status = status["stages"][stage_index]
        return stage_status.get("running") == 2 and stage_status.get("done", 0) == finished_count

    ns.wait_for_status(job_name, is_blocked)
    return [pod for pod in ns.list_pods(job_name, stage) if pod["status"]["phase"] == "Running"]


def release_barriers(ns, *stages):
    ns.run_shell("touch " + " ".join(f"{stage}.open" for stage in stages))


def wait_until_workers_exit(ns, job_name):
    def is_stopped():
        phases = {pod["status"]["phase"] for pod in ns.list_pods(job_name)}
        return phases <= {"Succeeded", "Failed"}

    wait_until(is_stopped, "termination of the workers")


def compute_expected_parts():
    """Return the text of both part files, using Hadoop's key hash and the format of `uniq -c`."""
    parts = ["", ""]
    for word, count in sorted(Counter("".join(INPUT_TEXTS).split()).items()):
        key_hash = 1
        for byte in word.encode():
            key_hash = 31 * key_hash + byte
        parts[key_hash % 2] += f"{count:7} {word}\n"
    return parts


def assert_expected_output(ns, job_name):
    ns.wait_until_succeeded(job_name)
    script = f"cd {job_name}-out; LC_ALL=C ls; for part in part-*; do echo; cat $part; done"
    expected = "\n".join(["_SUCCESS\npart-00000\npart-00001\n", *compute_expected_parts()])
    assert ns.run_shell(script).decode() == expected
