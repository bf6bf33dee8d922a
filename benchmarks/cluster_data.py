"""The cluster benchmarks that process data, each beside the same job run locally."""

import hashlib
import inspect
import os
import posixpath
from functools import partial
from pathlib import Path

import yaml

from benchmarks import generators
from benchmarks.cases import CASES, COMPRESSED_CASES, Case, DatasetCache
from benchmarks.cluster_support import build_checksum_script, time_job
from benchmarks.harness import (
    ROOT,
    RUN_JOB_COMMAND,
    BenchmarkError,
    FailureLog,
    build_shell_command,
    create_temporary_directory,
    format_size,
    measure_medians,
    print_row,
    print_table_header,
    run_command,
    time_command,
    write_job,
)
from streamjob_api.kubernetes.volumes import DEFAULT_CLAIM
from tests.support.cluster import (
    Bucket,
    Namespace,
    build_claim,
    build_streaming_job,
    create_namespace_bucket,
)

WORDCOUNT_JOB = yaml.safe_load((ROOT / "examples/wordcount-job.yaml").read_text())
_FEATURE_SCALE = 0.1  # of the local benchmark's sizes
_WORKER_SPEC = {"parallelism": 2}
_TARGET_RATIOS = {"On a volume": 1.25, "Through S3": 2.0}


def _prefix_paths(spec: dict, input_directory: str, output_directory: str) -> dict:
    inputs = [
        {
            name: posixpath.join(input_directory, value) if name in ("path", "manifest") else value
            for name, value in input_spec.items()
        }
        for input_spec in spec["inputs"]
    ]
    return spec | {"inputs": inputs, "output": spec["output"] | {"path": output_directory}}


def _verify_volume_output(
    namespace: Namespace, output_directory: str, local_directory: Path, *, is_ordered: bool
) -> None:
    local_script = build_checksum_script("out", is_ordered=is_ordered)
    expected = run_command(build_shell_command(local_script), local_directory)
    actual = namespace.run_shell(build_checksum_script(output_directory, is_ordered=is_ordered))
    if actual != expected:
        raise BenchmarkError(f"{output_directory} has the checksum {actual}, not {expected}")


def _measure_feature(
    namespace: Namespace, case: Case, job_name: str, datasets: DatasetCache
) -> tuple[float, float]:
    """Return the seconds locally and on the cluster."""
    is_uploaded = case.dataset.name in datasets.byte_counts
    directory = datasets.prepare_directory(case.dataset)
    if not is_uploaded:
        archive = run_command(["tar", "-c", case.dataset.name], datasets.root)
        namespace.run_shell("tar -x; sync -f .", stdin=archive)
    spec = case.build_spec() | _WORKER_SPEC
    write_job(directory, spec)
    local_seconds = time_command(RUN_JOB_COMMAND, directory)
    job = build_streaming_job(job_name, **_prefix_paths(spec, case.dataset.name, job_name))
    cluster_seconds = time_job(namespace, job, delete=False)
    _verify_volume_output(namespace, job_name, directory, is_ordered=case.is_ordered)
    return local_seconds, cluster_seconds


def measure_features(namespace: Namespace, scale: float, failures: FailureLog) -> None:
    namespace.apply(build_claim(DEFAULT_CLAIM))
    # measure_sort covers S3.
    cases = {name: case for name, case in (CASES | COMPRESSED_CASES).items() if not case.uses_s3}
    print_table_header("Case, one run", "Input", "Local, s", "On a volume, s", "Difference, s")
    with create_temporary_directory() as root:
        datasets = DatasetCache(root, scale * _FEATURE_SCALE)
        for index, (name, case) in enumerate(cases.items()):
            with failures.capture_failure(name):
                local, cluster = _measure_feature(namespace, case, f"case-{index}", datasets)
                size = format_size(datasets.byte_counts[case.dataset.name])
                print_row(name, size, local, cluster, cluster - local)


def _build_sort_spec(input_path: str, output_path: str) -> dict:
    paths = {"inputs": [{"path": input_path}], "output": {"path": output_path, "overwrite": True}}
    return paths | {"mapper": "cat", "reducer": "cat", "reducers": 4} | _WORKER_SPEC


def _generate_sort_input(namespace: Namespace, directory: Path, byte_count: int) -> None:
    """Generate the same `input/0` in `directory` and on the volume, which is faster than a copy."""
    generators.write_input_files(directory / "input", generators.generate_records, byte_count, 1)
    call = f"write_input_files(Path('input'), generate_records, {byte_count}, 1)"
    source = f"{inspect.getsource(generators)}\n{call}\n"
    namespace.run_shell("python3 -; sync -f .", stdin=source.encode())


def _verify_bucket_output(bucket: Bucket, local_directory: Path) -> None:
    for part in local_directory.glob("out/part-*"):
        with part.open("rb") as file:
            expected = hashlib.file_digest(file, "sha1").digest()
        if hashlib.sha1(bucket.read_object(f"out/{part.name}")).digest() != expected:
            raise BenchmarkError(f"{part.name} in the bucket differs from the local run's")


def measure_sort(namespace: Namespace, scale: float, run_count: int) -> None:
    byte_count, spec = int(1e9 * scale), _build_sort_spec("input", "out")
    namespace.apply(build_claim(DEFAULT_CLAIM))
    with create_temporary_directory() as directory:
        _generate_sort_input(namespace, directory, byte_count)
        write_job(directory, spec)
        timers = {
            "local": partial(time_command, RUN_JOB_COMMAND, directory),
            "start-up": partial(time_job, namespace, WORDCOUNT_JOB),
            "On a volume": partial(time_job, namespace, build_streaming_job("volume", **spec)),
        }
        bucket = None
        if os.environ.get("STREAMJOB_TEST_S3_ENDPOINT"):
            bucket = create_namespace_bucket(namespace)
            bucket.client.upload_file(str(directory / "input/0"), bucket.name, "input")
            s3_spec = _build_sort_spec(bucket.get_url("input"), bucket.get_url("out")) | bucket.spec
            timers["Through S3"] = partial(
                time_job, namespace, build_streaming_job("s3", **s3_spec)
            )
        else:
            print("\nSkipped S3: STREAMJOB_TEST_S3_ENDPOINT is not set.")
        try:
            seconds = measure_medians(timers, run_count)
            _verify_volume_output(namespace, "out", directory, is_ordered=True)
            if bucket:
                _verify_bucket_output(bucket, directory)
        finally:
            if bucket:
                bucket.delete_objects()
    local_seconds, startup_seconds = seconds.pop("local"), seconds.pop("start-up")
    print_table_header(
        *(f"Sort, {format_size(byte_count)}", "Seconds", "Start-up, s"),
        *("x local, without start-up", "Target", "Met"),
    )
    print_row("`streamjob run`", local_seconds, *[None] * 4)
    for name, job_seconds in seconds.items():
        ratio, target = (job_seconds - startup_seconds) / local_seconds, _TARGET_RATIOS[name]
        print_row(name, job_seconds, startup_seconds, ratio, target, ratio <= target)
