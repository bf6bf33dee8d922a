"""Runs a job on an in-memory object store, and divides its requests by phase and category."""

import math
import posixpath
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from benchmarks.harness import BenchmarkError, create_temporary_directory
from benchmarks.request_log import Request, RequestLog
from streamjob_api.report import Report
from streamjob_api.v1alpha1.job import JobSpec
from streamjob_runtime.coordination.timeouts import REMOTE_TIMEOUTS
from streamjob_runtime.state.layout import COMMIT_PHASE, get_merge_phase_name, get_plan_phase_name
from streamjob_runtime.state.results import PhaseResult
from streamjob_runtime.state.shuffle_files import ShuffleFile
from tests.support.workers import build_test_config, create_root, create_worker, read_output_files

WORKER_MEMORY = 2 << 30
WORKER_THREAD_PREFIX = "worker"
PLAN_PHASE, MERGE_PHASE = get_plan_phase_name("main"), get_merge_phase_name("main")
CLEANUP_PHASE = "cleanup"  # the requests after the last phase result
INDEX_READS, DATA_READS, SHUFFLE_WRITES = "Index reads", "Data reads", "Shuffle writes"
LEASES, MANIFESTS, RESULTS, LISTINGS = "Leases", "Manifests", "Results", "Listings"
HEARTBEATS, COMMIT, INPUT_OUTPUT = "Heartbeats", "Commit", "Input and output"
COORDINATION_CATEGORIES = (LEASES, MANIFESTS, RESULTS, HEARTBEATS, LISTINGS, COMMIT)
CATEGORIES = (INDEX_READS, DATA_READS, SHUFFLE_WRITES, *COORDINATION_CATEGORIES, INPUT_OUTPUT)

_MAX_WORKER_COUNT, _MIN_TASKS_PER_WORKER = 32, 10
_LINE_COUNT = 10_000  # few fetched ranges are then empty; an empty one needs no request
_RESULT_SUFFIX = ".sealed"


@dataclass(frozen=True)
class CountedPhase:
    name: str
    requests: list[tuple[str, Request]]  # with their categories; the last creates the result
    manifests: list[bytes]
    result: bytes
    task_indices_by_worker: dict[str, list[int]]  # in the order of execution

    def count_requests(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for category, request in self.requests:
            counts[category] += request.page_count
        return counts

    @cached_property
    def shuffle_files(self) -> list[ShuffleFile]:
        return PhaseResult.model_validate_json(self.result).map_output.files


@dataclass(frozen=True)
class CountedRun:
    task_count: int  # of each stage
    worker_count: int
    spec: JobSpec
    report: Report
    phases: dict[str, CountedPhase]


def _categorize_request(request: Request, phase_name: str, index_offsets: dict[str, int]) -> str:
    key = request.key
    if request.operation == "list":
        return LISTINGS
    if key.endswith("-shuffle") and request.operation == "put":
        return SHUFFLE_WRITES
    if key.endswith("-shuffle") and request.operation.startswith("get"):
        return INDEX_READS if request.offset >= index_offsets[key] else DATA_READS
    if key.endswith((_RESULT_SUFFIX, "/report.json")):
        return RESULTS
    if "/claims/" in key and request.operation != "delete":
        return MANIFESTS if key.endswith(".done") else LEASES
    if "/workers/" in key:
        return HEARTBEATS
    if phase_name in (COMMIT_PHASE, CLEANUP_PHASE) or "/commit-" in key:
        return COMMIT
    return INPUT_OUTPUT


def _split_into_phases(log: RequestLog, root_url: str) -> dict[str, CountedPhase]:
    """A phase ends with the request that creates its result."""
    results = {
        key: data for key, data in log.created_objects.items() if key.endswith(_RESULT_SUFFIX)
    }
    map_outputs = (PhaseResult.model_validate_json(data).map_output for data in results.values())
    index_offsets = {
        file.url.removeprefix(f"{root_url}/"): file.byte_size
        for map_output in filter(None, map_outputs)
        for file in map_output.files
    }
    end_indices = [
        index + 1
        for index, request in enumerate(log.requests)
        if request.key in results and request.operation == "put" and request.is_success
    ]
    phases = {}
    for start, end in pairwise([0, *end_indices, None]):
        requests = log.requests[start:end]
        result_key = requests[-1].key if end else CLEANUP_PHASE
        name = posixpath.basename(result_key).removesuffix(_RESULT_SUFFIX)
        manifests, task_indices = [], defaultdict(list)
        for request in log.requests:
            directory, _, file_name = request.key.rpartition("/")
            is_manifest = directory.endswith(f"/claims/{name}") and file_name.endswith(".done")
            if is_manifest and request.operation == "put" and request.is_success:
                manifests.append(log.created_objects[request.key])
                task_indices[request.thread_name].append(int(file_name.partition(".")[0]))
        categorized = [(_categorize_request(item, name, index_offsets), item) for item in requests]
        result = results.get(result_key, b"")
        phases[name] = CountedPhase(name, categorized, manifests, result, task_indices)
    return phases


def run_counted_job(task_count: int, latency_seconds: float) -> CountedRun:
    """Run `task_count` maps and reducers. As on a cluster, each stage has new workers."""
    worker_count = min(max(task_count // _MIN_TASKS_PER_WORKER, 2), _MAX_WORKER_COUNT)
    line_count = math.ceil(_LINE_COUNT / task_count)
    # This splitSize gives each small file its own task.
    spec = {"inputs": [{"path": "in"}], "output": {"path": "out"}, "splitSize": "256Ki"}
    config = build_test_config(spec | {"reducers": task_count, "speculation": False})
    log, expected_lines = RequestLog(latency_seconds), []
    with create_temporary_directory() as directory:
        root = create_root("memory", directory)
        for task_index in range(task_count):
            keys = range(task_index * line_count, (task_index + 1) * line_count)
            lines = [b"%x\t%d\n" % (key**3, key) for key in keys]
            (root / f"in/{task_index}").write(b"".join(lines))
            expected_lines += lines

        def run_worker(index: int, stage_name: str) -> Report | None:
            options = {"memory": WORKER_MEMORY, "timeouts": REMOTE_TIMEOUTS, "supervised": False}
            options |= {"index": index, "worker_count": worker_count}
            return create_worker(config, root, directory, **options).run_stage(stage_name)

        with log.intercept_obstore():
            for stage in config.spec.list_stages():
                with ThreadPoolExecutor(worker_count, WORKER_THREAD_PREFIX) as executor:
                    stage_names = [stage.name] * worker_count
                    report, *_ = executor.map(run_worker, range(worker_count), stage_names)
                if report.failure:
                    raise BenchmarkError(f"stage {stage.name} failed: {report.failure}")
    if (task_counts := [stage.task_count for stage in report.stages]) != [task_count] * 2:
        raise BenchmarkError(f"the stages have {task_counts} tasks, not {task_count} each")
    output_lines = b"".join(read_output_files(root / "out").values()).splitlines(keepends=True)
    if sorted(output_lines) != sorted(expected_lines):
        raise BenchmarkError("the output's lines differ from the input's")
    phases = _split_into_phases(log, root.url)
    return CountedRun(task_count, worker_count, config.spec, report, phases)
