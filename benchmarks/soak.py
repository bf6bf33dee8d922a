"""Run local jobs under random `kill -9`, and verify that none is incorrect and none hangs.

Each job replaces an earlier output. The signal goes to a script, a worker or the command itself,
which is then run again. Linux only.
"""

import contextlib
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from benchmarks.harness import (
    ENVIRON,
    RUN_JOB_COMMAND,
    SCRIPT_DIRECTORY,
    create_parser,
    create_temporary_directory,
    print_row,
    print_table_header,
    write_job,
)

type OutputFiles = dict[str, bytes]

_JOB_TIMEOUT_SECONDS = 120
_MAX_KILLS_PER_JOB = 3  # four failures of one task would exceed maxAttempts
_REDUCER_COUNTS = (3, 5)  # alternating, so that a mixture of two outputs is detected
_CHILD_KILLS, _COMMAND_KILLS = "workers and scripts killed", "commands killed"
_FAULTS = ("incorrect", "hung", "failed")


def _list_descendants(pid: int) -> list[int]:
    children = []
    with contextlib.suppress(OSError):
        children = list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))
    return children + [descendant for child in children for descendant in _list_descendants(child)]


def _kill_process(pid: int) -> bool:
    """Return whether the process existed."""
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
        return True
    return False


def _read_output(directory: Path) -> OutputFiles:
    return {path.name: path.read_bytes() for path in directory.glob("out/[!.]*")}


def _start_job(directory: Path) -> subprocess.Popen:
    environ = ENVIRON | {"TMPDIR": str(directory)}  # killed workers leave scratch files
    command = [*RUN_JOB_COMMAND, "--overwrite"]
    return subprocess.Popen(command, cwd=directory, env=environ, stderr=subprocess.DEVNULL)


def _write_wordcount_job(directory: Path, reducer_count: int) -> None:
    spec = {
        "inputs": [{"path": "in"}],
        "output": {"path": "out"},
        "mapper": [f"{SCRIPT_DIRECTORY}/words.awk"],
        "reducer": [f"{SCRIPT_DIRECTORY}/total.awk"],
    }
    write_job(directory, spec | {"splitSize": "300k", "reducers": reducer_count, "parallelism": 3})


def _run_job_with_kills(
    directory: Path,
    valid_outputs: list[OutputFiles],
    expected_output: OutputFiles,
    rng: random.Random,
    max_kill_delay: float,
) -> Counter:
    """Return the counts of kills and faults."""
    counts, process = Counter(), _start_job(directory)
    for _ in range(_MAX_KILLS_PER_JOB):
        while process.poll() is None and not _list_descendants(process.pid):
            time.sleep(0.005)
        time.sleep(rng.uniform(0, max_kill_delay))
        if process.poll() is not None:
            break
        if rng.random() < 0.25:
            descendants = _list_descendants(process.pid) if rng.random() < 0.5 else []
            for pid in [process.pid, *descendants]:
                _kill_process(pid)
            process.wait()
            counts[_COMMAND_KILLS] += 1
            output = _read_output(directory) if descendants else {}  # orphans may be committing
            counts["incorrect"] += "_SUCCESS" in output and output not in valid_outputs
            process = _start_job(directory)
        elif descendants := _list_descendants(process.pid):
            counts[_CHILD_KILLS] += _kill_process(rng.choice(descendants))
    try:
        counts["failed"] += process.wait(_JOB_TIMEOUT_SECONDS) != 0
    except subprocess.TimeoutExpired:
        process.kill()
        counts["hung"] += 1
    counts["incorrect"] += process.returncode == 0 and _read_output(directory) != expected_output
    return counts


def main() -> int:
    parser = create_parser(__doc__)
    parser.add_argument("--jobs", type=int, default=200, help="at scale 1")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    job_count = max(int(args.jobs * args.scale), 1)
    rng, counts, outputs = random.Random(args.seed), Counter(), []
    with create_temporary_directory() as directory:
        words = (f"w{int(rng.paretovariate(0.3)) % 9999}" for _ in range(600_000))
        (directory / "in").write_text("\n".join(words))
        for reducer_count in _REDUCER_COUNTS:
            _write_wordcount_job(directory, reducer_count)
            start_time = time.monotonic()
            if exit_status := _start_job(directory).wait():
                sys.exit(
                    f"the reference job with {reducer_count} reducers exited with {exit_status}"
                )
            max_kill_delay = (time.monotonic() - start_time) / 4
            outputs.append(_read_output(directory))
        for job_index in range(job_count):
            variant = job_index % len(_REDUCER_COUNTS)
            _write_wordcount_job(directory, _REDUCER_COUNTS[variant])
            counts += _run_job_with_kills(directory, outputs, outputs[variant], rng, max_kill_delay)
    column_names = (_CHILD_KILLS, _COMMAND_KILLS, *_FAULTS)
    print_table_header("Local jobs", *column_names)
    print_row(job_count, *(counts[name] for name in column_names))
    return int(any(counts[name] for name in _FAULTS))


if __name__ == "__main__":
    sys.exit(main())
