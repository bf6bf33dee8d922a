"""Count the requests of jobs with N maps and N reducers, and project those of a 10 TB job.

The store is in memory, and delays each request. A listing is one request for each 1,000 entries.
"""

import json
import sys
from datetime import UTC, datetime

from benchmarks.counted_run import (
    CATEGORIES,
    DATA_READS,
    INDEX_READS,
    MERGE_PHASE,
    WORKER_MEMORY,
    CountedRun,
    run_counted_job,
)
from benchmarks.harness import (
    BenchmarkError,
    FailureLog,
    create_parser,
    print_heading,
    print_row,
    print_table_header,
)
from benchmarks.projection import print_projection
from benchmarks.shuffle_model import ShuffleModel, describe_merged_files
from streamjob_api import worker_protocol
from streamjob_operator.streamingjob import status
from streamjob_runtime.tasks.context import MemoryBudget

_TASK_COUNTS = (100, 2000)
_MIN_TASK_COUNTS = (4, 8)
_FORMULA_TOLERANCE = 0.1


def compute_status_bytes(run: CountedRun) -> int:
    """Return the size of the status that the operator's functions build from the report."""
    now = datetime.now(UTC)
    job_status = status.mark_started(status.build_initial_status(run.spec), now)
    for stage in run.report.stages:
        summary = worker_protocol.summarize_report(run.report, stage.name)
        job_status = status.mark_stage_launched(job_status, f"job-{stage.name}", now)
        job_status = status.mark_stage_succeeded(status.apply_summary(job_status, summary), now)
    return len(json.dumps(status.set_derived_fields(job_status, 1, now).to_wire()))


def print_request_counts(run: CountedRun) -> None:
    print_heading(f"{run.task_count:,} x {run.task_count:,} tasks", level=3)
    merge_phase, report_bytes = run.phases.get(MERGE_PHASE), len(run.report.model_dump_json())
    merge_state = f"ran, with {len(merge_phase.manifests)} tasks" if merge_phase else "did not run"
    print(
        f"\n{run.worker_count} workers. The merge phase {merge_state}. The report has "
        f"{report_bytes:,} bytes, and the status {compute_status_bytes(run):,}."
    )
    print_table_header("Phase", *CATEGORIES)
    counts = {name: phase.count_requests() for name, phase in run.phases.items()}
    for name, phase_counts in counts.items():
        print_row(name, *(phase_counts[category] for category in CATEGORIES))
    print_row(
        "Total", *(sum(item[category] for item in counts.values()) for category in CATEGORIES)
    )


def verify_read_formula(run: CountedRun) -> None:
    """Print the counted shuffle reads beside the formula's. Raise if they differ."""
    model = ShuffleModel(run.task_count, run.worker_count, MemoryBudget.from_limit(WORKER_MEMORY))
    files = run.phases["map"].shuffle_files
    groups = model.plan_merge_groups(files)
    merge_reads, reduce_files = (
        model.compute_merge_reads(groups),
        describe_merged_files(groups) or files,
    )
    assignments = run.phases["reduce"].task_indices_by_worker.values()
    even = merge_reads + model.compute_reduce_reads(reduce_files)
    actual = merge_reads + model.compute_reduce_reads(reduce_files, assignments)
    counts = [phase.count_requests() for phase in run.phases.values()]
    index_count, data_count = (
        sum(item[name] for item in counts) for name in (INDEX_READS, DATA_READS)
    )
    print_table_header("Shuffle reads", "Index", "Data")
    print_row("Counted", index_count, data_count)
    print_row("Formula, with each worker's actual tasks", actual.index_count, actual.data_count)
    print_row("Formula, with tasks divided evenly", even.index_count, even.data_count)
    for counted, computed in [(index_count, actual.index_count), (data_count, actual.data_count)]:
        if abs(counted - computed) > _FORMULA_TOLERANCE * computed:
            raise BenchmarkError(f"the formula gives {computed} reads, but {counted} were counted")


def main() -> int:
    parser = create_parser(__doc__)
    parser.add_argument("--latency-ms", type=float, default=30)
    args, failures = parser.parse_args(), FailureLog()
    latency_seconds, runs = args.latency_ms / 1000, []
    print_heading("Storage requests")
    for full_count, min_count in zip(_TASK_COUNTS, _MIN_TASK_COUNTS, strict=True):
        task_count = max(int(full_count * args.scale), min_count)
        with failures.capture_failure(f"{task_count} x {task_count}"):
            runs.append(run_counted_job(task_count, latency_seconds))
            print_request_counts(runs[-1])
            verify_read_formula(runs[-1])
    if len(runs) == len(_TASK_COUNTS):
        with failures.capture_failure("projection"):
            print_projection(runs, latency_seconds)
    return failures.print_summary()


if __name__ == "__main__":
    sys.exit(main())
