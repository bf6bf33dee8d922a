"""Run jobs on a cluster while their Pods are killed at random, and verify every output."""

import random
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from benchmarks.cluster_support import create_namespace
from benchmarks.harness import create_parser, print_row, print_table_header
from streamjob_api.kubernetes.labels import RUN_LABEL
from streamjob_api.kubernetes.volumes import DEFAULT_CLAIM
from tests.support.cluster import Namespace, build_claim, build_streaming_job

_CONCURRENT_JOB_COUNT = 5
_JOB_TIMEOUT_SECONDS = 600  # Kubernetes doubles its backoff for each replacement of a worker
_OUTCOMES = ("correct", "incorrect", "hung", "failed")
# The kubectl arguments of each method.
_KILL_METHODS = {
    "deleted": ["delete", "pod", "{pod}", "--wait=false"],
    "force-deleted": ["delete", "pod", "{pod}", "--grace-period=0", "--force", "--wait=false"],
    "kill -9": ["exec", "{pod}", "--", "bash", "-c", "kill -KILL -1"],
}


def build_job(name: str) -> dict:
    """The scripts sleep, so that a Pod is usually running a task when it is killed."""
    return build_streaming_job(
        name,
        inputs=[{"path": "in"}],
        splitSize="200k",
        mapper="sleep 0.5; awk '{print $1 % 1000 \"\\t\" $1}'",
        reducer="sleep 0.5; cat",
        reducers=4,
        parallelism=3,
        maxAttempts=1,
    )


def read_output_checksums(namespace: Namespace, job_name: str) -> bytes:
    """Return the checksums of the output files, or nothing if there is no _SUCCESS."""
    return namespace.run_shell(f"cd {job_name}-out; test ! -e _SUCCESS || sha256sum *")


def run_job(namespace: Namespace, name: str, expected_checksums: bytes) -> str:
    """Return one of _OUTCOMES."""
    namespace.apply(build_job(name))
    try:
        status = namespace.wait_until_finished(name, _JOB_TIMEOUT_SECONDS)
    except AssertionError:
        return "hung"
    checksums = read_output_checksums(namespace, name)
    if status["phase"] == "Succeeded":
        return "correct" if checksums == expected_checksums else "incorrect"
    print(f"{name}: {status['message']}", file=sys.stderr)
    return "incorrect" if checksums else "failed"


def kill_pods(namespace: Namespace, rng: random.Random, stop_event: threading.Event) -> Counter:
    """Kill a Pod every few seconds until `stop_event` is set. Return the counts by method."""
    kill_counts = Counter()
    while not stop_event.wait(rng.uniform(1, 5)):
        pods = namespace.list_objects("pods", RUN_LABEL)
        if names := [
            pod["metadata"]["name"] for pod in pods if pod["status"]["phase"] == "Running"
        ]:
            method, pod_name = rng.choice(list(_KILL_METHODS)), rng.choice(names)
            arguments = (argument.format(pod=pod_name) for argument in _KILL_METHODS[method])
            result = namespace.run("kubectl", *arguments, check=False)
            # Any other exit status means that the Pod had already terminated.
            kill_counts[method] += result.returncode in (0, 137)
    return kill_counts


def run_soak_test(namespace: Namespace, job_count: int, seed: int) -> bool:
    """Return whether every job was correct."""
    namespace.apply(build_claim(DEFAULT_CLAIM))
    namespace.run_shell("seq 200000 >in")
    namespace.apply(build_job("reference"))
    namespace.wait_until_succeeded("reference")
    expected_checksums = read_output_checksums(namespace, "reference")
    stop_event, job_names = threading.Event(), [f"job-{index}" for index in range(job_count)]
    with ThreadPoolExecutor(_CONCURRENT_JOB_COUNT + 1) as executor:
        kill_future = executor.submit(kill_pods, namespace, random.Random(seed), stop_event)
        try:
            outcome_counts = Counter(
                executor.map(lambda name: run_job(namespace, name, expected_checksums), job_names)
            )
        finally:
            stop_event.set()
    kill_counts = kill_future.result()
    print_table_header("Cluster jobs", *(f"Pods: {method}" for method in _KILL_METHODS), *_OUTCOMES)
    print_row(
        job_count,
        *(kill_counts[method] for method in _KILL_METHODS),
        *(outcome_counts[outcome] for outcome in _OUTCOMES),
    )
    return outcome_counts["correct"] == job_count


def main() -> int:
    parser = create_parser(__doc__)
    parser.add_argument("kubeconfig")
    parser.add_argument("--jobs", type=int, default=30, help="at scale 1")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    with create_namespace(args.kubeconfig, "soak") as namespace:
        return 0 if run_soak_test(namespace, max(int(args.jobs * args.scale), 1), args.seed) else 1


if __name__ == "__main__":
    sys.exit(main())
