"""The keys that a WatchCache enqueues, and its resync."""

import asyncio

from streamjob_api.kubernetes.rest import ApiError
from streamjob_operator.controller.watch_cache import WatchCache, resync_caches
from tests.support.fake_api import NAMESPACE, FakeApiClient

KEY = (NAMESPACE, "object")


def build_object(resource_version, generation=1, **metadata):
    metadata |= {"namespace": NAMESPACE, "name": "object", "uid": "uid", "generation": generation}
    return {"metadata": metadata | {"resourceVersion": str(resource_version)}}


def build_cache(kind="Deployment", **options):
    enqueued_keys = []
    return WatchCache(kind, enqueued_keys.append, **options), enqueued_keys


def test_status_write_enqueues_nothing():
    cache, enqueued_keys = build_cache()
    for resource in (build_object(1), build_object(2), build_object(3, generation=2)):
        cache.apply_event(resource, is_deleted=False)
    assert enqueued_keys == [KEY, KEY]


def test_deletion_evicts_and_enqueues_object():
    cache, enqueued_keys = build_cache()
    cache.apply_event(build_object(1), is_deleted=False)
    cache.apply_event(build_object(2), is_deleted=True)
    assert (cache.objects_by_uid, enqueued_keys) == ({}, [KEY, KEY])


def test_every_child_change_enqueues_owner():
    cache, enqueued_keys = build_cache("Pod", owner_annotation="owner")
    for version in (1, 2):
        cache.apply_event(build_object(version, annotations={"owner": "parent"}), is_deleted=False)
    assert enqueued_keys == [(NAMESPACE, "parent")] * 2


def test_cache_is_stale_after_two_resyncs_without_an_event():
    cache, enqueued_keys = build_cache()
    cache.resync([build_object(1)])
    assert (cache.is_stale, enqueued_keys) == (False, [KEY])
    cache.apply_event(build_object(1), is_deleted=False)
    cache.resync([build_object(2)])
    assert not cache.is_stale
    cache.resync([build_object(3)])
    assert cache.is_stale


def test_missed_deletion_is_evicted_by_second_resync():
    cache, enqueued_keys = build_cache()
    cache.apply_event(build_object(1), is_deleted=False)
    cache.resync([])
    assert list(cache.objects_by_uid) == ["uid"]
    cache.resync([])
    assert (cache.objects_by_uid, enqueued_keys) == ({}, [KEY] * 3)


def test_one_stale_list_evicts_nothing():
    cache, _ = build_cache()
    cache.apply_event(build_object(1), is_deleted=False)
    for listed_objects in ([], [build_object(1)], []):
        cache.resync(listed_objects)
    assert (list(cache.objects_by_uid), cache.is_stale) == (["uid"], False)


def test_resync_applies_selector_and_survives_list_error():
    api = FakeApiClient()
    api.errors["GET", "Job"] = ApiError(503, "unavailable")
    api.store_object("Job", {"metadata": {"name": "job"}})
    api.store_object("Pod", {"metadata": {"name": "selected", "labels": {"run": "1"}}})
    api.store_object("Pod", {"metadata": {"name": "unlabelled"}})
    job_cache, job_keys = build_cache("Job")
    pod_cache, pod_keys = build_cache("Pod", label_selector="run")
    for _ in range(2):
        asyncio.run(resync_caches(api, NAMESPACE, [job_cache, pod_cache]))
    assert (job_cache.is_stale, job_keys) == (False, [])
    assert (pod_cache.is_stale, pod_keys) == (True, [(NAMESPACE, "selected")] * 2)
