"""Namespaces, job timing and output checksums for the programs that use a cluster."""

import contextlib
from collections.abc import Iterator

from benchmarks.harness import BenchmarkError, create_temporary_directory, time_call
from streamjob_api.v1alpha1.job import KIND
from tests.support.cluster import Namespace

_JOB_TIMEOUT_SECONDS = 90


@contextlib.contextmanager
def create_namespace(kubeconfig: str, prefix: str) -> Iterator[Namespace]:
    with create_temporary_directory() as directory:
        namespace = Namespace.create(kubeconfig, prefix, directory)
        try:
            yield namespace
        finally:
            namespace.delete()


def time_job(
    namespace: Namespace, manifest: dict, condition: str | None = None, *, delete: bool = True
) -> float:
    """Return the seconds from `kubectl apply` until `condition`, by default until success."""
    name, is_streaming_job = manifest["metadata"]["name"], manifest["kind"] == KIND
    resource = f"{manifest['kind']}/{name}"
    # Finished also holds after a failure, which would otherwise wait for the timeout.
    awaited_condition = condition or ("Finished" if is_streaming_job else "Complete")

    def run_job() -> None:
        namespace.apply(manifest)
        options = f"--for=condition={awaited_condition}", f"--timeout={_JOB_TIMEOUT_SECONDS}s"
        namespace.kubectl("wait", resource, *options)

    try:
        seconds = time_call(run_job)
        if awaited_condition == "Finished":
            status = namespace.get_status(name)
            if status["phase"] != "Succeeded":
                raise BenchmarkError(f"job {name} failed: {status.get('message')}")
    finally:
        if delete:
            namespace.kubectl("delete", resource, "--cascade=foreground", "--ignore-not-found")
    return seconds


def build_checksum_script(output_directory: str, *, is_ordered: bool) -> str:
    """Return a script that prints the SHA-1 of the parts, locally or in a Pod."""
    parts = f"find {output_directory} -name .streamjob -prune -o -name 'part-*' -print | sort"
    order = "" if is_ordered else "| sort"
    return f"set -o pipefail; export LC_ALL=C; {parts} | xargs zcat -f {order} | sha1sum"
