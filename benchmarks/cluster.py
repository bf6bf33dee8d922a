"""Time jobs on a cluster, each beside its baseline.

The chart must be installed in the namespace streamjob-system. S3 is measured if the variables
STREAMJOB_TEST_S3_* are set, as for the cluster tests.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from kubernetes import watch

from benchmarks.cluster_data import WORDCOUNT_JOB, measure_features, measure_sort
from benchmarks.cluster_support import create_namespace, time_job
from benchmarks.harness import (
    BenchmarkError,
    FailureLog,
    compile_sources,
    create_parser,
    measure_medians,
    print_heading,
    print_row,
    print_table_header,
)
from streamjob_api.v1alpha1.job import GROUP, PLURAL, VERSION
from tests.support.cluster import (
    Namespace,
    build_claim,
    build_quota,
    build_streaming_job,
    wait_until,
)

_MAP_ONLY_SPEC = {"inputs": [{"text": "x\n"}], "mapper": "cat", "reducers": 0}
_STEP_COUNT, _TARGET_STAGE_SECONDS = 3, 1.5
_TARGET_STALL_SECONDS, _TARGET_FAILURE_SECONDS = 10, 15
_JOB_COUNT, _TARGET_LAUNCH_SECONDS, _TARGET_OPERATOR_MEBIBYTES = 1000, 60, 250
_LAUNCH_TIMEOUT_SECONDS = 120
_CLOCK_TICKS_PER_SECOND = 100


def _build_batch_job(namespace: Namespace) -> dict:
    security_context = {
        "runAsUser": 65532,
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    container = {"name": "true", "image": namespace.get_settings().runtime_image}
    container |= {"command": ["true"], "securityContext": security_context}
    spec = {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "batch"}, "spec": spec}


def measure_startup(namespace: Namespace, run_count: int) -> None:
    new_volume_seconds = time_job(namespace, WORDCOUNT_JOB)
    map_spec = _MAP_ONLY_SPEC | {"output": {"path": "map", "overwrite": True}}
    baseline_name = "A batch Job that runs `true`"
    jobs = {
        baseline_name: _build_batch_job(namespace),
        "`examples/wordcount-job.yaml`": WORDCOUNT_JOB,
        "One map task": build_streaming_job("map", **map_spec),
        "One map task in busybox": build_streaming_job("map", **map_spec, image="busybox:stable"),
    }
    timers = {name: partial(time_job, namespace, job) for name, job in jobs.items()}
    seconds = measure_medians(timers, run_count)
    seconds["The word count on a new volume, one run"] = new_volume_seconds
    print_table_header("Job", "Seconds", "x the batch Job")
    for name, job_seconds in seconds.items():
        print_row(name, job_seconds, job_seconds / seconds[baseline_name])


def measure_steps(namespace: Namespace, run_count: int) -> None:
    time_job(namespace, build_streaming_job("volume", **_MAP_ONLY_SPEC))  # provisions the volume
    step = {"mapper": "tr a-y b-z", "reducer": "cat", "reducers": 1}
    job = build_streaming_job(
        "steps",
        inputs=[{"text": "cc\tc\na\ta\nbbb\tb\n"}],
        steps=[{"name": f"step-{index}", **step} for index in range(_STEP_COUNT)],
        output={"path": "steps", "overwrite": True},
    )
    seconds = measure_medians({"steps": partial(time_job, namespace, job)}, run_count)["steps"]
    if (output := namespace.run_shell("cat steps/part-*")) != b"d\td\neee\te\nff\tf\n":
        raise BenchmarkError(f"the job with {_STEP_COUNT} steps has the wrong output {output}")
    stage_count = 2 * _STEP_COUNT
    stage_seconds, target = seconds / stage_count, _TARGET_STAGE_SECONDS
    print_table_header("Job", "Stages", "Seconds", "Seconds per stage", "Target", "Met")
    label = f"{_STEP_COUNT} steps on 3 lines"
    print_row(label, stage_count, seconds, stage_seconds, target, stage_seconds <= target)


def measure_stalls(namespace: Namespace, failures: FailureLog) -> None:
    namespace.apply(build_claim("unbound", "no-such-class"))
    time_job(namespace, build_streaming_job("volume", **_MAP_ONLY_SPEC))  # provisions the volume
    print_table_header("Fault", "Reported after, s", "Target", "Met")

    def measure_fault(description: str, job_name: str, spec: dict, is_stall: bool = True) -> None:
        job = build_streaming_job(job_name, **_MAP_ONLY_SPEC | spec)
        target = _TARGET_STALL_SECONDS if is_stall else _TARGET_FAILURE_SECONDS
        with failures.capture_failure(description):
            seconds = time_job(namespace, job, "Stalled" if is_stall else "Failed")
            print_row(description, seconds, target, seconds <= target)

    measure_fault(
        "The image is missing", "image", {"image": "absent:1", "imagePullPolicy": "Never"}
    )
    measure_fault("No node fits", "node", {"resources": {"requests": {"cpu": 999}}})
    measure_fault("A claim is unbound", "claim", {"output": {"path": "pvc://unbound/out"}})
    measure_fault("A Secret is missing", "secret", {"envFrom": [{"secretRef": {"name": "absent"}}]})
    invalid_mapper = {"mapper": "python3 -c 'print 1'"}
    measure_fault("The mapper has a syntax error", "syntax", invalid_mapper, is_stall=False)
    _forbid_pods(namespace)
    measure_fault("The quota is exhausted", "quota", {})


def _forbid_pods(namespace: Namespace) -> None:
    namespace.apply(build_quota("no-pods", pods="0"))
    wait_until(
        lambda: namespace.get_object("quota", "no-pods").get("status", {}).get("used"),
        "the usage of the quota no-pods",
        poll_interval=0.2,
    )


def _read_operator_usage(namespace: Namespace) -> tuple[float, float]:
    """Return the operator's CPU seconds so far, and its peak resident memory in MiB."""
    target = ("--namespace", "streamjob-system", "deployment/streamjob-operator")
    output = namespace.kubectl("exec", *target, "--", "cat", "/proc/1/stat", "/proc/1/status")
    stat_line, *status_lines = output.splitlines()
    peak_kibibytes = next(line.split()[1] for line in status_lines if line.startswith("VmHWM"))
    clock_ticks = sum(map(int, stat_line.split()[13:15]))  # utime and stime
    return clock_ticks / _CLOCK_TICKS_PER_SECOND, int(peak_kibibytes) / 1024


def measure_many_jobs(namespace: Namespace, job_count: int) -> None:
    """Create `job_count` jobs at once, and wait until each status names its batch Job."""
    _forbid_pods(namespace)
    api, resource = namespace.api, (GROUP, VERSION, namespace.name, PLURAL)
    version = api.list_namespaced_custom_object(*resource)["metadata"]["resourceVersion"]
    initial_cpu_seconds, _ = _read_operator_usage(namespace)
    start_time, launched_names = time.monotonic(), set()

    def create_job(index: int) -> float:
        job = build_streaming_job(f"job-{index}", **_MAP_ONLY_SPEC)
        api.create_namespaced_custom_object(*resource, job)
        return time.monotonic() - start_time

    with ThreadPoolExecutor(4) as executor:
        creation_seconds = executor.map(create_job, range(job_count))
        for event in watch.Watch().stream(
            api.list_namespaced_custom_object,
            *resource,
            resource_version=version,
            timeout_seconds=_LAUNCH_TIMEOUT_SECONDS,
        ):
            if any(
                stage.get("job") for stage in event["object"].get("status", {}).get("stages", [])
            ):
                launched_names.add(event["object"]["metadata"]["name"])
            if len(launched_names) == job_count:
                break
        launch_seconds = time.monotonic() - start_time
    accept_seconds = max(creation_seconds)
    cpu_seconds, peak_mebibytes = _read_operator_usage(namespace)
    batch_job_count = len(namespace.list_objects("jobs"))
    if not len(launched_names) == batch_job_count == job_count:
        raise BenchmarkError(
            f"of {job_count} jobs, {len(launched_names)} have a status and {batch_job_count} a Job"
        )
    print_table_header(f"{job_count:,} jobs at once, under a quota of no Pods", "One run", "Target")
    print_row("The API server has accepted all, s", accept_seconds, None)
    print_row("All have their Job and a status, s", launch_seconds, _TARGET_LAUNCH_SECONDS)
    print_row("The operator's CPU time, s", cpu_seconds - initial_cpu_seconds, None)
    print_row("The operator's peak memory, MiB", round(peak_mebibytes), _TARGET_OPERATOR_MEBIBYTES)


def main() -> int:
    failures = FailureLog()
    # many-jobs is last, because the deletion of its namespace loads the control plane.
    benchmarks = {
        "startup": lambda namespace: measure_startup(namespace, args.runs),
        "steps": lambda namespace: measure_steps(namespace, args.runs),
        "stalls": lambda namespace: measure_stalls(namespace, failures),
        "features": lambda namespace: measure_features(namespace, args.scale, failures),
        "sort": lambda namespace: measure_sort(namespace, args.scale, args.runs),
        "many-jobs": lambda namespace: measure_many_jobs(
            namespace, max(int(_JOB_COUNT * args.scale), 1)
        ),
    }
    parser = create_parser(__doc__, list(benchmarks))
    parser.add_argument("kubeconfig")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    compile_sources()
    print_heading("On a cluster")
    for name in args.only:
        with (
            failures.capture_failure(name),
            create_namespace(args.kubeconfig, "bench") as namespace,
        ):
            benchmarks[name](namespace)
    return failures.print_summary()


if __name__ == "__main__":
    sys.exit(main())
