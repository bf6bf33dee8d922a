"""Decides whether to merge shuffle files before the reduce stage, and in which groups.

Reducers read every run, so their requests grow with runs times partitions. A merge task reads a
group of files in large requests and writes them as one run, as in Riffle and Spark's push-based
shuffle. That costs one more pass over the data, and makes the requests grow with its size.
"""

import math
from collections.abc import Sequence

from streamjob_runtime.records.parsing import group_by_size
from streamjob_runtime.shuffle.reader import count_partitions_per_fetch, get_min_request_bytes
from streamjob_runtime.state.shuffle_files import ShuffleFile

MIN_SAVED_REQUESTS = 2000  # fewer take less time than another phase
_SMALL_REQUEST_SHARE = 4  # of the minimum efficient size
_MIN_REDUCTION = 2


def plan_merge(
    files: Sequence[ShuffleFile],
    *,
    partition_count: int,
    worker_count: int,
    memory: int,
    is_remote: bool,
) -> list[list[ShuffleFile]]:
    """Return the files of each merge task, or no tasks if the reducers should read `files`."""
    byte_size = sum(file.byte_size for file in files)
    run_count = sum(file.run_count for file in files)
    if not run_count:
        return []
    partitions_per_worker = max(partition_count // worker_count, 1)

    def count_fetches(sources: Sequence[ShuffleFile], max_partitions: int) -> int:
        per_fetch = count_partitions_per_fetch(
            sources, partition_count, max_partitions, memory, is_remote
        )
        return math.ceil(partition_count / per_fetch)

    fetches_per_run = count_fetches(files, partitions_per_worker)
    direct_requests = run_count * fetches_per_run
    if byte_size / direct_requests >= get_min_request_bytes(is_remote) / _SMALL_REQUEST_SHARE:
        return []
    # A larger group leaves fewer runs for the reducers, but divides a merge task's memory among
    # more runs. This size minimises the sum of both phases' requests.
    best_run_count = math.sqrt(direct_requests * memory / byte_size)
    runs_per_group = math.ceil(min(best_run_count, run_count / worker_count))
    groups = list(group_by_size(files, lambda file: file.run_count, runs_per_group))
    requests = len(groups) * fetches_per_run + sum(
        sum(file.run_count for file in group) * count_fetches(group, partition_count)
        for group in groups
    )
    is_worthwhile = direct_requests >= max(_MIN_REDUCTION * requests, requests + MIN_SAVED_REQUESTS)
    return groups if is_worthwhile else []
