"""Object store behavior: pagination, directory markers, throttling and dropped connections."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from streamjob_api.errors import JobError
from streamjob_runtime.storage import errors, object_store
from streamjob_runtime.worker.worker import Worker
from tests.support import flaky_proxy
from tests.support.stores import create_test_resolver
from tests.support.workers import FAST_TIMEOUTS, build_test_config, run_stages


def test_listing_and_deletion_paginate(bucket):
    directory, names = bucket.resolve_root() / "many", [f"{index:04}" for index in range(1010)]
    with ThreadPoolExecutor(8) as executor:
        list(executor.map(lambda name: (directory / name).write(b"x"), names))
    assert directory.list_names() == [entry.name for entry in directory.walk()] == names
    directory.delete_tree()
    assert not directory.is_directory()


def test_directory_markers_are_not_files(bucket):
    for key in ("in/", "in/sub/", "in/empty-file"):
        bucket.client.put_object(Bucket=bucket.name, Key=key, Body=b"")
    directory = bucket.resolve_root() / "in"
    assert [(entry.name, entry.is_directory) for entry in directory.list_entries()] == [
        ("empty-file", False),
        ("sub", True),
    ]
    assert [entry.name for entry in directory.walk()] == ["empty-file"]


@pytest.mark.parametrize("fault", flaky_proxy.FAULTS)
def test_every_operation_retries_after_fault(bucket, proxy, fault):
    proxy.select_fault = flaky_proxy.cycle_faults(2, [fault])
    root, data = bucket.resolve_root(endpoint=proxy.endpoint), random.Random(1).randbytes(100_000)
    root.list_names()  # after this, the first attempt of each request fails
    assert (root / "claim").create_if_absent(b"content") == b"content"
    (root / "a").write(data)
    root.move([("a", "d/b")])
    assert b"".join((root / "d/b").read_chunks(5)) == data[5:]
    assert (root / "d/b").read_range(5, 90_000) == data[5:90_000]
    assert (root / "d/b").read() == data
    assert root.list_names() == ["claim", "d"]
    (root / "d").delete_tree()
    assert [entry.name for entry in root.walk()] == ["claim"]
    assert proxy.fault_counts[fault] >= 10


def test_interrupted_download_resumes(bucket, proxy):
    data = random.Random(2).randbytes(8 << 20)
    (bucket.resolve_root() / "file").write(data)
    proxy.select_fault = lambda request: "truncate-response" if len(proxy.requests) <= 4 else None
    assert b"".join((bucket.resolve_root(endpoint=proxy.endpoint) / "file").read_chunks()) == data
    assert proxy.fault_counts["truncate-response"] == 4


def test_file_above_copy_limit_is_streamed(bucket, proxy, monkeypatch):
    monkeypatch.setattr(object_store, "COPY_LIMIT_BYTES", 4)
    root = bucket.resolve_root(endpoint=proxy.endpoint)
    (root / "small").write(b"1234")
    (root / "large").write(b"12345")
    monkeypatch.setitem(flaky_proxy.ERROR_RESPONSES, "reject", (400, "InvalidRequest"))
    proxy.select_fault = lambda request: (
        "reject" if "x-amz-copy-source" in request.headers else None
    )
    root.move([("large", "l")])
    with pytest.raises(OSError, match="400 InvalidRequest"):
        root.move([("small", "s")])
    assert (root.list_names(), (root / "l").read()) == (["l", "small"], b"12345")


def test_move_sends_one_request_per_file_and_one_per_batch(bucket, proxy, monkeypatch):
    monkeypatch.setattr(object_store, "_MOVE_BATCH_SIZE", 10)
    names = [f"{index:02}" for index in range(20)]
    for name in names:
        (bucket.resolve_root() / f"staged/{name}").write(name.encode())
    root = bucket.resolve_root(endpoint=proxy.endpoint)
    pairs = [(f"staged/{name}", name) for name in names]
    root.move(pairs)
    assert Counter(method for method, _, _ in proxy.requests) == {"PUT": 20, "POST": 2}
    (root / "00").write(b"later result")
    root.move(pairs)
    assert root.list_names() == names
    assert [(root / name).read() for name in ("00", "19")] == [b"later result", b"19"]


@pytest.mark.parametrize(("start", "end"), [(0, 10), (3, 7), (3, 99), (4, 4), (10, 12), (50, 60)])
def test_read_range_is_clamped_to_file_size(bucket, start, end):
    root, data = bucket.resolve_root(), b"0123456789"
    (root / "file").write(data)
    assert (root / "file").read_range(start, end) == data[start:end]
    with pytest.raises(FileNotFoundError):
        (root / "missing").read_range(start, end)


def test_store_without_create_if_absent_is_rejected(bucket, proxy):
    proxy.select_fault = lambda request: (
        "fake-success" if "If-None-Match" in request.headers else None
    )
    resolver = create_test_resolver(bucket.environ, endpoint=proxy.endpoint)
    with pytest.raises(JobError, match="create-if-absent") as error_info:
        resolver.verify_atomic_create(resolver.resolve_url(f"{bucket.url}/out"))
    assert error_info.value.failure.reason == "UnsafeStorage"


def test_missing_bucket_error_names_url(bucket):
    location = create_test_resolver(bucket.environ).resolve_url("s3a://no-such-bucket/in")
    for operation in (location.list_entries, location.read, lambda: location.create_if_absent(b"")):
        with pytest.raises(JobError, match="bucket of s3://no-such-bucket/in does not exist"):
            operation()


def test_invalid_object_key_is_rejected(bucket):
    with pytest.raises(JobError, match="is not a valid object key"):
        (bucket.resolve_root() / "line\nbreak").write(b"")


@pytest.mark.parametrize(
    "text",
    [
        "Error performing GET https://a.example/c/f?sv=1&sig=SECRET in 1s - HTTP error: reset",
        "status code: 403 Forbidden: <Code>InvalidAccessKeyId</Code><AWSAccessKeyId>SECRET<",
        "status code: 400 Bad Request: <Code>Odd</Code><Token-0>SECRET</Token-0>",
    ],
)
def test_errors_omit_credentials(text):
    message = str(errors.translate_error(OSError(text), "az://c/f"))
    assert "az://c/f" in message
    assert "SECRET" not in message


def test_job_succeeds_after_store_outage(bucket, proxy, tmp_path):
    """The store is down from the first map task until the worker has reported the stall."""
    stalls = []

    def drop_requests(request):
        has_started = any("claims/map/0.0" in path for _, path, _ in proxy.requests)
        return "drop-request" if has_started and not stalls else None

    proxy.select_fault = drop_requests
    spec = {"inputs": [{"text": "a\t1\n"}], "output": {"path": f"{bucket.url}/out"}}
    config = build_test_config(spec)
    worker = Worker(
        config,
        index=0,
        worker_count=1,
        memory=256 << 20,
        scratch_directory=tmp_path,
        environ=bucket.environ | {"AWS_ENDPOINT_URL": proxy.endpoint},
        durable=False,
        on_progress=lambda progress: progress.stall and stalls.append(progress.stall),
        on_stderr=print,
        timeouts=replace(FAST_TIMEOUTS, stall_delay=2),
    )
    assert run_stages(worker, config).state == "Succeeded"
    assert proxy.fault_counts["drop-request"] and bucket.url in stalls[0]
    assert (bucket.resolve_root() / "out/part-00000").read() == b"a\t1\n"
