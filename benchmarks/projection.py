"""Projects the requests and the coordination time of a large job from two counted runs."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.counted_run import (
    CLEANUP_PHASE,
    COORDINATION_CATEGORIES,
    LEASES,
    LISTINGS,
    MANIFESTS,
    MERGE_PHASE,
    PLAN_PHASE,
    WORKER_MEMORY,
    WORKER_THREAD_PREFIX,
    CountedPhase,
    CountedRun,
)
from benchmarks.harness import format_size, print_heading, print_row, print_table_header, time_call
from benchmarks.request_log import count_pages
from benchmarks.shuffle_model import ShuffleModel, describe_merged_files
from streamjob_runtime.coordination.timeouts import REMOTE_TIMEOUTS
from streamjob_runtime.state.layout import COMMIT_PHASE, START_PHASE
from streamjob_runtime.state.results import PhaseResult
from streamjob_runtime.system.concurrency import SMALL_REQUEST_CONCURRENCY
from streamjob_runtime.tasks.context import MemoryBudget

INPUT_BYTES, LINE_BYTES = 10**13, 100
POD_COUNT, REDUCER_COUNT, POD_BYTES_PER_SECOND = 500, 2500, 100e6
_TARGET_READ_COUNT, _TARGET_COORDINATION_SHARE = 10_000_000, 0.01
_FILES_PER_TASK = 2  # a lease and a manifest, in the listed directory


@dataclass(frozen=True)
class CoordinationRates:
    """The coordination that a phase's tasks wait for. Heartbeats and polls run in parallel."""

    requests_per_task: float
    requests_per_worker: float
    listings_per_worker: float
    requests_per_phase: int  # sequential, between the last manifest and the result
    result_seconds_per_task: float  # to decode, encode and transfer the manifests and the result

    def compute_parallel_seconds(self, task_count: int, latency_seconds: float) -> float:
        request_count = (
            self.requests_per_task * math.ceil(task_count / POD_COUNT)
            + self.requests_per_worker
            + self.listings_per_worker * count_pages(task_count * _FILES_PER_TASK)
        )
        return request_count * latency_seconds

    def compute_serial_seconds(self, task_count: int, latency_seconds: float) -> float:
        """The last task's worker lists the tasks, reads all manifests and writes the result."""
        round_trip_count = (
            count_pages(task_count * _FILES_PER_TASK)
            + math.ceil(task_count / SMALL_REQUEST_CONCURRENCY)
            + self.requests_per_phase
        )
        return round_trip_count * latency_seconds + task_count * self.result_seconds_per_task


def _measure_result_seconds(phase: CountedPhase) -> float:
    """Building a result is approximated by decoding it, and the next phase decodes it again."""
    result = PhaseResult.model_validate_json(phase.result)
    decode_seconds = min(
        time_call(lambda: PhaseResult.model_validate_json(phase.result)) for _ in range(3)
    )
    transferred_bytes = sum(map(len, phase.manifests)) + 2 * len(phase.result)
    cpu_seconds = time_call(result.encode) + decode_seconds * transferred_bytes / len(phase.result)
    return cpu_seconds + transferred_bytes / POD_BYTES_PER_SECOND


def compute_coordination_rates(phase: CountedPhase) -> CoordinationRates:
    blocking = [
        (category, request)
        for category, request in phase.requests
        if category in COORDINATION_CATEGORIES
        and request.thread_name.startswith(WORKER_THREAD_PREFIX)
    ]
    task_request_count = worker_request_count = listing_count = 0
    last_manifest_index = 0
    for thread_name in phase.task_indices_by_worker:
        in_task, pending_requests, pending_listings = False, 0, 0
        for index, (category, request) in enumerate(blocking):
            if request.thread_name != thread_name:
                continue
            is_creation = request.operation == "put" and request.is_success
            in_task = in_task or (is_creation and category == LEASES)
            task_request_count += in_task
            pending_listings += not in_task and category == LISTINGS
            pending_requests += not in_task and category != LISTINGS
            # Requests after a worker's last manifest delay no task, and remain pending.
            if is_creation and category == MANIFESTS:
                worker_request_count += pending_requests
                listing_count += pending_listings
                in_task, pending_requests, pending_listings = False, 0, 0
                last_manifest_index = max(last_manifest_index, index)
    finalizer_name = phase.requests[-1][1].thread_name
    final_requests = blocking[last_manifest_index + 1 :]
    task_count, worker_count = len(phase.manifests), len(phase.task_indices_by_worker)
    return CoordinationRates(
        task_request_count / task_count,
        worker_request_count / worker_count,
        listing_count / worker_count,
        sum(
            request.thread_name == finalizer_name and category != LISTINGS
            for category, request in final_requests
        ),
        _measure_result_seconds(phase) / task_count,
    )


def _compute_single_task_seconds(phase: CountedPhase, latency_seconds: float) -> float:
    """Return the wall time from the task's lease to the result, plus the lease's listing."""
    start_time = min(
        request.end_time
        for _, request in phase.requests
        if f"/claims/{phase.name}/" in request.key and request.operation == "put"
    )
    return phase.requests[-1][1].end_time - start_time + 3 * latency_seconds


def _compute_cleanup_seconds(phase: CountedPhase, latency_seconds: float) -> float:
    """Return the latency of the requests of the worker that sent the most."""
    page_counts: dict[str, int] = {}
    for _, request in phase.requests:
        name = request.thread_name
        page_counts[name] = page_counts.get(name, 0) + request.page_count
    return max(page_counts.values()) * latency_seconds


def _extrapolate_seconds(
    runs: list[CountedRun], get_seconds: Callable[[CountedRun], float], task_count: int
) -> float:
    """Extend the line through the smallest and the largest run to `task_count`."""
    small, large = runs[0], runs[-1]
    slope = (get_seconds(large) - get_seconds(small)) / (large.task_count - small.task_count)
    return get_seconds(large) + max(slope, 0) * (task_count - large.task_count)


def _print_coordination_table(
    runs: list[CountedRun], task_counts: dict[str, int], latency_seconds: float
) -> float:
    """Return the total seconds of coordination."""
    print_table_header(
        *("Phase", "Tasks", "Requests per task", "Requests per worker", "Listings per worker"),
        *("Requests per phase", "In each worker, s", "Serial, s"),
    )
    total_seconds, phases = 0.0, runs[-1].phases
    for name, task_count in task_counts.items():
        rates = compute_coordination_rates(phases.get(name, phases["reduce"]))
        parallel_seconds = rates.compute_parallel_seconds(task_count, latency_seconds)
        serial_seconds = rates.compute_serial_seconds(task_count, latency_seconds)
        if name == MERGE_PHASE:  # all workers poll for this result, and then run reduce tasks
            serial_seconds += REMOTE_TIMEOUTS.max_poll_delay
        total_seconds += parallel_seconds + serial_seconds
        counts = rates.requests_per_task, rates.requests_per_worker, rates.listings_per_worker
        print_row(
            name, task_count, *counts, rates.requests_per_phase, parallel_seconds, serial_seconds
        )
    serial_steps = [  # with the task count that each one grows with
        (START_PHASE, _compute_single_task_seconds, runs[-1].task_count),
        (PLAN_PHASE, _compute_single_task_seconds, task_counts["map"]),
        (COMMIT_PHASE, _compute_single_task_seconds, REDUCER_COUNT),
        (CLEANUP_PHASE, _compute_cleanup_seconds, sum(task_counts.values()) // 2),
    ]
    for name, compute_seconds, task_count in serial_steps:

        def get_seconds(run: CountedRun, name=name, compute_seconds=compute_seconds) -> float:
            return compute_seconds(run.phases[name], latency_seconds)

        seconds = _extrapolate_seconds(runs, get_seconds, task_count)
        total_seconds += seconds
        print_row(name, *[None] * 6, seconds)
    return total_seconds


def print_projection(runs: list[CountedRun], latency_seconds: float) -> None:
    """`runs` has at least two sizes, in ascending order."""
    model = ShuffleModel(REDUCER_COUNT, POD_COUNT, MemoryBudget.from_limit(WORKER_MEMORY))
    files = model.describe_map_output(INPUT_BYTES, LINE_BYTES)
    groups = model.plan_merge_groups(files)
    merge_reads = model.compute_merge_reads(groups)
    reduce_reads = model.compute_reduce_reads(describe_merged_files(groups) or files)
    task_counts = {"map": len(files), MERGE_PHASE: len(groups), "reduce": REDUCER_COUNT}
    task_counts = {name: count for name, count in task_counts.items() if count}
    print_heading(f"{INPUT_BYTES / 1e12:g} TB on {POD_COUNT} Pods, projected", level=3)
    print(
        f"\nLines of {LINE_BYTES} bytes, {WORKER_MEMORY >> 30} GiB and "
        f"{POD_BYTES_PER_SECOND / 1e6:g} MB/s for each Pod, and {latency_seconds * 1000:g} ms for "
        "each request. Every phase reads and writes all data. Pod start-up, stragglers and the "
        "duration of the commit's server-side copies are not included."
    )
    coordination_seconds = _print_coordination_table(runs, task_counts, latency_seconds)
    transfer_seconds = 2 * len(task_counts) * INPUT_BYTES / POD_COUNT / POD_BYTES_PER_SECOND
    share = coordination_seconds / (coordination_seconds + transfer_seconds)
    reads = merge_reads + reduce_reads
    read_count = reads.index_count + reads.data_count
    print_table_header("Quantity", "Value", "Target", "Met")
    for name, value in {
        "Sorted runs from the map tasks": sum(file.run_count for file in files),
        "Merge phase: index reads": merge_reads.index_count,
        "Merge phase: data reads": merge_reads.data_count,
        "Reduce phase: index reads": reduce_reads.index_count,
        "Reduce phase: data reads": reduce_reads.data_count,
        "Largest index slice in a worker": format_size(reads.max_index_bytes),
        "Data transfer, s": transfer_seconds,
        "Coordination, s": coordination_seconds,
    }.items():
        print_row(name, value, None, None)
    print_row("Shuffle reads", read_count, _TARGET_READ_COUNT, read_count <= _TARGET_READ_COUNT)
    target = f"under {_TARGET_COORDINATION_SHARE:.0%}"
    print_row("Coordination's share", f"{share:.2%}", target, share < _TARGET_COORDINATION_SHARE)
