"""Command timing, Markdown output and failure reporting for all benchmark programs."""

import argparse
import contextlib
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from streamjob_api.v1alpha1.job import API_VERSION, KIND

ROOT = Path(__file__).resolve().parents[1]
SCRIPT_DIRECTORY = ROOT / "benchmarks/scripts"
BIN_DIRECTORY = Path(sys.executable).parent
STREAMJOB = str(BIN_DIRECTORY / "streamjob")
RUN_JOB_COMMAND = [STREAMJOB, "run", "job.yaml"]
COMMAND_TIMEOUT_SECONDS = 600
# PYTHONUNBUFFERED makes a Python mapper several times slower.
ENVIRON = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"} | {
    "LC_ALL": "C",
    "PATH": f"{BIN_DIRECTORY}:{os.environ['PATH']}",
}


class BenchmarkError(Exception):
    """A command failed, or its output is incorrect."""


class FailureLog:
    """Records failed cases, so that the remaining cases still run."""

    def __init__(self) -> None:
        self._case_names: list[str] = []
        self._start_time = time.monotonic()

    @contextlib.contextmanager
    def capture_failure(self, case_name: str) -> Iterator[None]:
        try:
            yield
        except Exception:
            self._case_names.append(case_name)
            print(f"FAILED: {case_name}\n{traceback.format_exc()}", file=sys.stderr, flush=True)

    def print_summary(self) -> int:
        """Print the failed cases and the elapsed time. Return the exit status."""
        if self._case_names:
            print(f"\n**Failed:** {'; '.join(self._case_names)}", flush=True)
        print(f"\n<!-- elapsed: {time.monotonic() - self._start_time:.0f} s -->", flush=True)
        return int(bool(self._case_names))


def create_parser(usage: str | None, case_names: Sequence[str] = ()) -> argparse.ArgumentParser:
    """Return a parser with `--scale`, and with `--only` if there are `case_names`."""
    parser = argparse.ArgumentParser(
        description=usage, formatter_class=argparse.RawDescriptionHelpFormatter
    )

    def parse_case_names(text: str) -> list[str]:
        names = text.split(",")
        if unknown_names := [name for name in names if name not in case_names]:
            raise argparse.ArgumentTypeError(f"{unknown_names} is not in {list(case_names)}")
        return names

    parser.add_argument("--scale", type=float, default=1, help="a factor for all sizes")
    if case_names:
        parser.add_argument(
            "--only", type=parse_case_names, default=list(case_names), help=",".join(case_names)
        )
    return parser


def print_heading(title: str, level: int = 2) -> None:
    print(f"\n{'#' * level} {title}", flush=True)


def print_table_header(*column_names: str) -> None:
    print()
    print_row(*column_names)
    print("|---|" + "--:|" * (len(column_names) - 1), flush=True)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(_format_cell, cells)), "|", flush=True)


def _format_cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.2f}"
    if isinstance(value, int):
        return f"{value:,}"
    return "" if value is None else str(value)


def format_size(byte_count: float) -> str:
    return f"{byte_count / 1e9:.3g} GB" if byte_count >= 999.5e6 else f"{byte_count / 1e6:.3g} MB"


@contextlib.contextmanager
def create_temporary_directory() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="streamjob-benchmark-") as name:
        yield Path(name)


def build_shell_command(script: str) -> list[str]:
    return ["bash", "-eo", "pipefail", "-c", script]


def build_pipeline_command(script: str) -> list[str]:
    """Return a command for a `script` that writes into the directory `out`."""
    return build_shell_command(f"mkdir out; {script}")


def run_command(command: Sequence[str], directory: Path) -> bytes:
    """Return the stdout of `command`. Raise BenchmarkError if its exit status is not 0."""
    result = subprocess.run(
        command, cwd=directory, env=ENVIRON, capture_output=True, timeout=COMMAND_TIMEOUT_SECONDS
    )
    if result.returncode:
        stderr = result.stderr.decode(errors="replace")[-2000:]
        raise BenchmarkError(f"{shlex.join(command)} exited with {result.returncode}:\n{stderr}")
    return result.stdout


def compile_sources(
    root: Path = ROOT, directory_names: Sequence[str] = ("api", "cli", "runtime-image")
) -> None:
    """Write bytecode, as an installation does. With PYTHONDONTWRITEBYTECODE, a run writes none."""
    run_command([sys.executable, "-m", "compileall", "-q", *directory_names], root)


def time_call(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def time_command(command: Sequence[str], directory: Path, *, keep_output: bool = False) -> float:
    """Return the wall seconds of `command`, after deleting `out` and flushing dirty pages."""
    if not keep_output:
        shutil.rmtree(directory / "out", ignore_errors=True)
    run_command(["sync", "--file-system", "."], directory)
    return time_call(lambda: run_command(command, directory))


def measure_medians(timers: Mapping[str, Callable[[], float]], run_count: int) -> dict[str, float]:
    """Alternate between `timers`, so that background load affects all of them equally."""
    runs = [{name: timer() for name, timer in timers.items()} for _ in range(run_count)]
    return {name: statistics.median(run[name] for run in runs) for name in timers}


def write_job(directory: Path, spec: dict) -> None:
    job = {"apiVersion": API_VERSION, "kind": KIND, "spec": spec}
    (directory / "job.yaml").write_text(json.dumps(job))


def read_attempts(output_directory: Path) -> list[dict]:
    """Return the attempt records in the report of the only run in `output_directory`."""
    (report_file,) = output_directory.glob(".streamjob/*/report.json")
    stages = json.loads(report_file.read_bytes())["stages"]
    return [attempt for stage in stages for attempt in stage["attempts"]]
