"""Time sorts that exceed the memory: two workers in a cgroup of 2 x 512 MiB, page cache included.

Needs root, and free disk space of about four times the largest input.
"""

import contextlib
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.generators import (
    LineGenerator,
    generate_hot_key_records,
    generate_records,
    write_input_files,
)
from benchmarks.harness import (
    RUN_JOB_COMMAND,
    BenchmarkError,
    FailureLog,
    build_shell_command,
    compile_sources,
    create_parser,
    create_temporary_directory,
    format_size,
    measure_medians,
    print_heading,
    print_row,
    print_table_header,
    read_attempts,
    run_command,
    time_command,
    write_job,
)
from benchmarks.verification import compute_checksum, list_parts

WORKER_COUNT, WORKER_MEMORY = 2, 512 << 20
_FILES_PER_GIGABYTE = 4
_TARGET_RATIO = 1.25
# The name, generator, gigabytes and run count. The first job is the baseline.
_JOBS = [
    ("Sort", generate_records, 1, 3),
    ("Sort", generate_records, 10, 1),
    ("One key", generate_hot_key_records, 3, 1),
]


@contextlib.contextmanager
def create_memory_cgroup() -> Iterator[Path]:
    memberships = Path("/proc/self/cgroup").read_text()
    if v1_match := re.search(r"^\d+:memory:/(.*)", memberships, re.MULTILINE):
        parent, limit_file_name = (
            Path("/sys/fs/cgroup/memory", v1_match[1]),
            "memory.limit_in_bytes",
        )
    else:
        parent, limit_file_name = Path("/sys/fs/cgroup"), "memory.max"
    cgroup = Path(tempfile.mkdtemp(dir=parent, prefix="streamjob-"))
    try:
        (cgroup / limit_file_name).write_text(str(WORKER_COUNT * WORKER_MEMORY))
        yield cgroup
    finally:
        cgroup.rmdir()


def _verify_sorted_output(directory: Path, expected_checksum: int) -> None:
    parts = list_parts(directory / "out")
    with ThreadPoolExecutor(1) as executor:
        checks = executor.map(lambda part: run_command(["sort", "-c", str(part)], directory), parts)
        if (checksum := compute_checksum(parts)) != expected_checksum:
            raise BenchmarkError(f"the output checksum is {checksum}, not {expected_checksum}")
        list(checks)
    attempts = read_attempts(directory / "out")
    if errors := [attempt["error"] for attempt in attempts if attempt["outcome"] == "failed"]:
        raise BenchmarkError(f"attempts failed under the memory limit: {errors}")


def measure_sort(
    generate_lines: LineGenerator, byte_count: int, file_count: int, run_count: int
) -> float:
    with create_temporary_directory() as directory, create_memory_cgroup() as cgroup:
        write_input_files(directory / "input", generate_lines, byte_count, file_count)
        expected_checksum = compute_checksum(directory.glob("input/*"))
        spec = {"inputs": [{"path": "input"}], "output": {"path": "out"}}
        spec |= {"mapper": "cat", "reducer": "cat"}
        write_job(directory, spec | {"reducers": WORKER_COUNT, "parallelism": WORKER_COUNT})
        script = f"echo $$ > {cgroup}/cgroup.procs; exec {shlex.join(RUN_JOB_COMMAND)}"
        timers = {"sort": partial(time_command, build_shell_command(script), directory)}
        seconds = measure_medians(timers, run_count)["sort"]
        _verify_sorted_output(directory, expected_checksum)
    return seconds


def main() -> int:
    args, failures = create_parser(__doc__).parse_args(), FailureLog()
    compile_sources()
    print_heading("Under a memory limit")
    print_table_header(
        "Job", "Runs", "Seconds", "Seconds per GB", "x the first row", "Target", "Met"
    )
    baseline_seconds_per_gigabyte = None
    for job_index, (name, generate_lines, gigabytes, run_count) in enumerate(_JOBS):
        byte_count = int(gigabytes * args.scale * 1e9)
        label = f"{name}, {format_size(byte_count)}"
        with failures.capture_failure(label):
            file_count = gigabytes * _FILES_PER_GIGABYTE
            seconds = measure_sort(generate_lines, byte_count, file_count, run_count)
            seconds_per_gigabyte, comparison = seconds / byte_count * 1e9, [None] * 3
            if job_index == 0:
                baseline_seconds_per_gigabyte = seconds_per_gigabyte
            elif baseline_seconds_per_gigabyte:
                ratio = seconds_per_gigabyte / baseline_seconds_per_gigabyte
                comparison = [ratio, _TARGET_RATIO, ratio <= _TARGET_RATIO]
            print_row(label, run_count, seconds, seconds_per_gigabyte, *comparison)
    return failures.print_summary()


if __name__ == "__main__":
    sys.exit(main())
