"""Time each feature beside the equivalent GNU pipeline, and compare their outputs.

"Engine" is the CPU time that the job's report attributes to streamjob itself, per byte of
uncompressed input, as a multiple of the plain case. The S3 case needs `minio` on the PATH.
"""

import shlex
import shutil
import statistics
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.cases import CASES, COMPRESSED_CASES, PLAIN, Case, DatasetCache
from benchmarks.harness import (
    BIN_DIRECTORY,
    ROOT,
    RUN_JOB_COMMAND,
    STREAMJOB,
    BenchmarkError,
    FailureLog,
    build_pipeline_command,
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
    time_command,
    write_job,
)
from benchmarks.verification import OutputVerifier, list_parts
from tests.support import stores

_TARGET_MILLISECONDS_PER_FILE = 1.6


@dataclass(frozen=True)
class CaseResult:
    streamjob_seconds: float
    gnu_seconds: float
    engine_seconds_per_byte: float
    files_per_directory: float  # of the output


def _time_job(spec: dict, directory: Path) -> float:
    write_job(directory, spec)
    return time_command(RUN_JOB_COMMAND, directory)


def _time_job_on_s3(spec: dict, directory: Path) -> float:
    """Keep the input, shuffle and output on a local MinIO server. Download the output to `out`."""
    if not shutil.which("minio"):
        raise BenchmarkError("minio is not on the PATH: run `make bench-local`")
    with create_temporary_directory() as data_root, stores.run_minio(str(data_root)) as client:
        bucket = stores.create_bucket(client)
        root = bucket.resolve_root()
        for file in directory.glob("input/*"):
            (root / "input" / file.name).write(file.read_bytes())
        paths = {name: {"path": f"{bucket.url}/out"} for name in ("output", "shuffle")}
        write_job(directory, spec | paths | {"inputs": [{"path": f"{bucket.url}/input"}]})
        assignments = [f"{name}={value}" for name, value in bucket.environ.items()]
        seconds = time_command(["env", *assignments, *RUN_JOB_COMMAND], directory)
        for entry in (root / "out").walk():
            file = directory / "out" / entry.name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes((root / "out" / entry.name).read())
    return seconds


def measure_case(case: Case, datasets: DatasetCache, run_count: int) -> CaseResult:
    directory = datasets.prepare_directory(case.dataset)
    verifier, engine_seconds = OutputVerifier(directory, is_ordered=case.is_ordered), []

    def time_streamjob() -> float:
        seconds = (_time_job_on_s3 if case.uses_s3 else _time_job)(case.build_spec(), directory)
        verifier.verify_output("streamjob")
        attempts = read_attempts(directory / "out")
        engine_seconds.append(sum(attempt["engineSeconds"] for attempt in attempts))
        return seconds

    time_gnu = partial(verifier.time_and_verify, "GNU", build_pipeline_command(case.pipeline))
    seconds = measure_medians({"GNU": time_gnu, "streamjob": time_streamjob}, run_count)
    parts = list_parts(directory / "out")
    shutil.rmtree(directory / "out")
    return CaseResult(
        seconds["streamjob"],
        seconds["GNU"],
        statistics.median(engine_seconds) / datasets.byte_counts[case.dataset.name],
        len(parts) / len({part.parent for part in parts}),
    )


def print_case_tables(
    names: list[str], datasets: DatasetCache, max_run_count: int, failures: FailureLog
) -> None:
    print_table_header(
        "Case", "Input", "Runs", "streamjob, s", "GNU, s", "Speed-up", "Engine", "Target", "Met"
    )
    results: dict[str, CaseResult] = {}
    for name in dict.fromkeys(["plain", *names]):
        case = CASES[name]
        target = case.target_speedup
        run_count = max_run_count if target or name == "plain" else 1
        with failures.capture_failure(name):
            result = results[name] = measure_case(case, datasets, run_count)
            plain_cost = results["plain"].engine_seconds_per_byte if "plain" in results else None
            speedup = result.gnu_seconds / result.streamjob_seconds
            print_row(
                name,
                format_size(datasets.byte_counts[case.dataset.name]),
                run_count,
                result.streamjob_seconds,
                result.gnu_seconds,
                speedup,
                plain_cost and result.engine_seconds_per_byte / plain_cost,
                target,
                target and speedup >= target,
            )
    _print_file_metrics(results, datasets.scale)


def _print_file_metrics(results: dict[str, CaseResult], scale: float) -> None:
    if results.keys() & {"small files", "splitBy"}:
        print_table_header("Metric", "Value", "Target", "Met")
    if result := results.get("small files"):
        file_count = CASES["small files"].dataset.count_files(scale)
        milliseconds, target = (
            result.streamjob_seconds * 1000 / file_count,
            _TARGET_MILLISECONDS_PER_FILE,
        )
        label = f"Milliseconds for each of {file_count:,} files"
        print_row(label, milliseconds, target, milliseconds <= target)
    if result := results.get("splitBy"):
        print_row("Files for each `splitBy` value", result.files_per_directory, None, None)


def measure_compressed_case(name: str, datasets: DatasetCache) -> None:
    case = COMPRESSED_CASES[name]
    directory = datasets.prepare_directory(case.dataset)
    verifier = OutputVerifier(directory)
    gnu_seconds = verifier.time_and_verify("GNU", build_pipeline_command(case.pipeline))
    serial_seconds = _time_job(case.build_spec() | {"parallelism": 1}, directory)
    verifier.verify_output("parallelism 1")
    seconds = _time_job(case.build_spec(), directory)
    verifier.verify_output("default parallelism")
    size = format_size(datasets.byte_counts[case.dataset.name])
    speedups = serial_seconds / seconds, gnu_seconds / seconds
    print_row(name, size, seconds, serial_seconds, gnu_seconds, *speedups)


def measure_recovery_commands(datasets: DatasetCache) -> None:
    """Time the commands that a user runs after a reducer has failed on the plain input."""
    directory = datasets.prepare_directory(PLAIN)
    failing_reducer = {"reducer": "./reducer", "files": {"reducer": "false"}}
    write_job(directory, CASES["plain"].build_spec() | failing_reducer)
    run_script = shlex.join(RUN_JOB_COMMAND)
    print_row("A run whose reducer fails", time_command(["sh", "-c", f"! {run_script}"], directory))
    scripts = {
        "`debug`": f"{STREAMJOB} debug job.yaml",
        "`run --sample 1000`": f"sed -i s/false/cat/ job.yaml; {run_script} --sample 1000",
        "`run --resume-from reduce`": f"{run_script} --resume-from reduce",
        "`report`": f"{STREAMJOB} report out",
    }
    for name, script in scripts.items():
        print_row(name, time_command(build_shell_command(script), directory, keep_output=True))


def measure_demo(run_count: int) -> None:
    """Time `make demo` in a temporary directory, without the installation step."""
    options = [f"--file={ROOT}/Makefile", "--assume-old=.venv/.installed", f"BIN={BIN_DIRECTORY}"]
    with create_temporary_directory() as directory:
        (directory / "examples").symlink_to(ROOT / "examples")
        timers = {"demo": partial(time_command, ["make", *options, "demo"], directory)}
        print_row("`make demo`", measure_medians(timers, run_count)["demo"])


def main() -> int:
    parser = create_parser(__doc__, [*CASES, *COMPRESSED_CASES, "recovery", "demo"])
    parser.add_argument("--runs", type=int, default=3, help="for the cases that have a target")
    parser.add_argument("--seed", type=int, default=7)
    args, failures = parser.parse_args(), FailureLog()
    compile_sources()
    print_heading("Each feature")
    with create_temporary_directory() as root:
        datasets = DatasetCache(root, args.scale, args.seed)
        if names := [name for name in args.only if name in CASES]:
            print_case_tables(names, datasets, args.runs, failures)
        if names := [name for name in args.only if name in COMPRESSED_CASES]:
            print_table_header(
                *("CPU-bound mapper, one run", "Uncompressed", "streamjob, s", "Parallelism 1, s"),
                *(r"`zcat \| mapper`, s", "Speed-up over parallelism 1", "Speed-up over GNU"),
            )
        for name in names:
            with failures.capture_failure(name):
                measure_compressed_case(name, datasets)
        commands = {
            "recovery": partial(measure_recovery_commands, datasets),
            "demo": partial(measure_demo, args.runs),
        }
        if names := [name for name in args.only if name in commands]:
            print_table_header("Command", "Seconds")
        for name in names:
            with failures.capture_failure(name):
                commands[name]()
    return failures.print_summary()


if __name__ == "__main__":
    sys.exit(main())
