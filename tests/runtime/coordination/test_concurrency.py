"""Concurrent workers of one run, and concurrent runs with one output."""

import contextlib
import random
import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from streamjob_api.report import FRAMEWORK_GROUP
from streamjob_runtime.coordination.cancellation import ShutdownRequested
from streamjob_runtime.coordination.task_table import TaskTable
from streamjob_runtime.state.attempts import TaskAttemptId
from tests.support.workers import (
    FAST_TIMEOUTS,
    InstrumentedLocation,
    build_test_config,
    create_root,
    create_worker,
    parametrize_storage,
    read_output_files,
    run_job,
    run_stages,
)


def build_spec(**fields):
    inputs = [{"text": "".join(f"{name}{n}\n" for n in range(20))} for name in "xyz"]
    return {"inputs": inputs, "reducers": 3, "output": {"path": "out"}} | fields


def read_output_lines(root):
    return b"".join(read_output_files(root / "out").values()).decode().splitlines()


@parametrize_storage
@pytest.mark.parametrize("seed", range(3))
def test_concurrent_attempts_count_each_record_once(storage_kind, seed, tmp_path):
    """Each attempt emits different keys, so mixing two would lose or duplicate records."""
    mapper = """awk -v a=$mapreduce_task_attempt_id '
        BEGIN { srand(substr(a, length(a)) + 1) }
        { print int(rand() * 1000) "\t" $0 "\t" a }
        { print "reporter:counter:T,n,1" > "/dev/stderr" }'"""
    config = build_test_config(build_spec(mapper=mapper, reducer="cat"))
    root, rng = create_root(storage_kind, tmp_path), random.Random(seed)
    barriers, lock = defaultdict(lambda: threading.Barrier(2, timeout=60)), threading.Lock()
    manifest_counts = Counter()

    @contextlib.contextmanager
    def wait_for_concurrent_attempt(operation, url):
        is_stage_manifest = url.endswith(".done") and url.split("/")[-2] in ("map", "reduce")
        if operation == "create_if_absent" and is_stage_manifest:
            with lock:
                barrier, delay = barriers[url], rng.random() / 100
                manifest_counts[url] += 1
                must_wait = manifest_counts[url] <= 2
            if must_wait:
                barrier.wait()
                threading.Event().wait(delay)
        yield

    # Without heartbeats, the lease of every slow attempt expires while it is still running.
    timeouts = replace(FAST_TIMEOUTS, poll_interval=60, heartbeat_interval=60, lease_timeout=0.3)
    instrumented_root = InstrumentedLocation(root, wait_for_concurrent_attempt)
    workers = [
        create_worker(
            config, instrumented_root, tmp_path, index=i, worker_count=4, timeouts=timeouts
        )
        for i in range(4)
    ]
    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(lambda worker: run_stages(worker, config), workers))

    assert len(manifest_counts) == 6 and min(manifest_counts.values()) >= 2
    assert {report.state for report in reports} == {"Succeeded"}
    rows = [line.split("\t") for line in read_output_lines(root)]
    assert sorted(row[1] for row in rows) == sorted(f"{c}{n}" for c in "xyz" for n in range(20))
    assert len({row[2] for row in rows}) == 3  # one attempt of each map task
    assert reports[0].counters["T"] == {"n": 60}
    assert reports[0].counters[FRAMEWORK_GROUP]["Reduce output records"] == 60


@parametrize_storage
@pytest.mark.parametrize("overwrite", [False, True])
def test_exactly_one_concurrent_run_commits(storage_kind, overwrite, tmp_path):
    root, commit_barrier = create_root(storage_kind, tmp_path), threading.Barrier(2, timeout=60)

    @contextlib.contextmanager
    def synchronize_commits(operation, url):
        if operation == "create_if_absent" and url.endswith("commit-1"):
            commit_barrier.wait()
        yield

    def run_with_prefix(name):
        spec = build_spec(mapper=f"sed s/^/{name}/", output={"path": "out", "overwrite": overwrite})
        return run_job(
            build_test_config(spec, name), InstrumentedLocation(root, synchronize_commits), tmp_path
        )

    with ThreadPoolExecutor(2) as pool:
        failed_report, successful_report = sorted(
            pool.map(run_with_prefix, "AB"), key=lambda report: report.state
        )
    assert (successful_report.state, failed_report.failure.reason) == (
        "Succeeded",
        "OutputConflict",
    )
    assert [line[0] for line in read_output_lines(root)] == [successful_report.run] * 60


@parametrize_storage
def test_run_with_deleted_work_files_reports_output_conflict(storage_kind, tmp_path):
    root, slow_config = create_root(storage_kind, tmp_path), build_test_config(build_spec(), "slow")
    worker = create_worker(slow_config, root, tmp_path)
    assert worker.run_stage("map").state == "Running"
    assert run_job(build_test_config(build_spec(), "quick"), root, tmp_path).state == "Succeeded"
    expected_files = read_output_files(root / "out")
    assert worker.run_stage("reduce").failure.reason == "OutputConflict"
    assert read_output_files(root / "out") == expected_files


@parametrize_storage
def test_worker_of_finished_run_writes_nothing(storage_kind, tmp_path):
    root, output = create_root(storage_kind, tmp_path), {"path": "out", "overwrite": True}
    first_config = build_test_config(build_spec(output=output), "first")
    run_job(first_config, root, tmp_path)
    run_job(
        build_test_config(build_spec(output=output, mapper="sed s/^/2/"), "second"), root, tmp_path
    )
    files_before = list(root.walk())
    assert run_job(first_config, root, tmp_path).state == "Succeeded"
    assert list(root.walk()) == files_before


@pytest.mark.parametrize("speculation", [True, False])
def test_speculative_attempt_starts_only_when_enabled(speculation, tmp_path):
    sleep_seconds = 100 if speculation else 1.5
    mapper = f"case $mapreduce_task_attempt_id in *_m_000000_0) sleep {sleep_seconds};; esac; cat"
    config = build_test_config(build_spec(mapper=mapper, speculation=speculation))
    root, timeouts = (
        create_root("filesystem", tmp_path),
        replace(FAST_TIMEOUTS, speculation_delay=0.3),
    )
    workers = [
        create_worker(config, root, tmp_path, index=i, worker_count=2, timeouts=timeouts)
        for i in (0, 1)
    ]
    with ThreadPoolExecutor(2) as pool:
        report, _ = pool.map(lambda worker: run_stages(worker, config), workers)
    assert report.stages[0].attempts[0].attempt == speculation
    assert len(read_output_lines(root)) == 60


def test_shutdown_does_not_count_toward_max_attempts(tmp_path):
    root = create_root("filesystem", tmp_path)
    mapper = "case $mapreduce_task_attempt_id in *_m_000001_0) echo hi >&2; sleep 100;; esac; cat"
    config = build_test_config(build_spec(mapper=mapper, maxAttempts=1))
    worker = create_worker(config, root, tmp_path, on_stderr=lambda _: worker.stop())
    with pytest.raises(ShutdownRequested):
        worker.run_stage("map")
    report = run_job(config, root, tmp_path, supervised=False)
    attempt_ids = [(record.task, record.attempt) for record in report.stages[0].attempts]
    assert attempt_ids == [(0, 0), (1, 1), (2, 0)]


def test_only_standby_workers_wait_for_the_phase_result(tmp_path):
    root, config = create_root("filesystem", tmp_path), build_test_config(build_spec())
    (root / "out/.streamjob/work/run/claims/map/0.0").write(b"9-busy")
    worker = create_worker(config, root, tmp_path, index=2, worker_count=3, supervised=False)
    assert worker.run_stage("map") is None
    timeouts = replace(FAST_TIMEOUTS, lease_timeout=0.1)
    report = run_job(config, root, tmp_path, worker_count=3, supervised=False, timeouts=timeouts)
    assert report.state == "Succeeded"
    assert report.counters["Job Counters"]["Failed map tasks"] == 1


def test_corrupt_shuffle_file_fails_the_job(tmp_path):
    root, config = create_root("filesystem", tmp_path), build_test_config(build_spec())
    worker = create_worker(config, root, tmp_path)
    worker.run_stage("map")
    shuffle_file = next(root.path.rglob("*-shuffle"))
    shuffle_file.write_bytes(shuffle_file.read_bytes().replace(b"\t\n", b"\t\r", 1))
    assert worker.run_stage("reduce").failure.reason == "ShuffleDamaged"
    assert read_output_files(root / "out") == {}


def test_pending_attempts_are_ordered_retries_then_own_range_then_others():
    task_table = TaskTable(["0.0", "0.done", "1.0", "8.0", "8.0.failed", ".x.draft"], 9)
    assert task_table.list_pending_attempts(1, 3) == [
        TaskAttemptId(8, 1),
        *(TaskAttemptId(n, 0) for n in (3, 4, 5, 2, 7, 6)),
    ]
    assert task_table.find_exhausted_attempts("failed", 1) == [TaskAttemptId(8, 0)]
    assert task_table.find_exhausted_attempts("failed", 2) == []
