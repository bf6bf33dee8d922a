"""Converts watch events to work queue keys, and detects a watch that has stopped sending events."""

import asyncio
import logging
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from streamjob_api.model import KubernetesObject
from streamjob_operator.controller.client import ApiClient
from streamjob_operator.controller.workqueue import NamespacedName

logger = logging.getLogger(__name__)

_RESYNC_INTERVAL_SECONDS = 60


@dataclass(frozen=True)
class CachedObject[State: Hashable]:
    key: NamespacedName  # to enqueue when the object changes
    resource_version: str
    generation: int
    state: State | None


class WatchCache[State: Hashable]:
    """The last version of each object that one watch has sent. Reconciles do not read it.

    For a child kind, `owner_annotation` is the annotation that holds the owner's name, and each
    change enqueues the owner. Otherwise an object is enqueued when its generation changes, so the
    controller's own status writes enqueue nothing. `extract_state` selects the data to cache.
    """

    def __init__(
        self,
        kind: str,
        enqueue: Callable[[NamespacedName], None],
        *,
        label_selector: str = "",
        owner_annotation: str = "",
        extract_state: Callable[[KubernetesObject], State] | None = None,
    ) -> None:
        self.kind = kind
        self.label_selector = label_selector
        self.is_stale = False
        self.objects_by_uid: dict[str, CachedObject[State]] = {}
        self._enqueue = enqueue
        self._owner_annotation = owner_annotation
        self._extract_state = extract_state
        self._outdated_objects: dict[str, CachedObject[State] | None] = {}  # at the last resync
        self._unlisted_uids: set[str] = set()  # at the last resync

    def apply_event(self, resource: KubernetesObject, *, is_deleted: bool) -> None:
        uid, current = resource["metadata"]["uid"], self._to_cached_object(resource)
        previous = self.objects_by_uid.pop(uid, None)
        if not is_deleted:
            self.objects_by_uid[uid] = current
        is_same_generation = previous is not None and previous.generation == current.generation
        if is_deleted or self._owner_annotation or not is_same_generation:
            self._enqueue(current.key)

    def resync(self, listed_objects: list[KubernetesObject]) -> None:
        """Enqueue the key of each object whose cached version differs from `listed_objects`.

        Set `is_stale` if the same cached version is outdated in two consecutive resyncs.
        """
        listed = {item["metadata"]["uid"]: self._to_cached_object(item) for item in listed_objects}
        self._evict_unlisted_objects(self.objects_by_uid.keys() - listed.keys())
        outdated_objects = {}
        for uid, current in listed.items():
            cached = self.objects_by_uid.get(uid)
            if cached is None or cached.resource_version != current.resource_version:
                outdated_objects[uid] = cached
                self._enqueue(current.key)
        self.is_stale = bool(outdated_objects.items() & self._outdated_objects.items())
        self._outdated_objects = outdated_objects

    def _evict_unlisted_objects(self, unlisted_uids: set[str]) -> None:
        """Evict objects that two consecutive lists lack. One list may predate the object.

        kopf sends no event for an object that was deleted while the watch was disconnected.
        """
        for uid in unlisted_uids:
            self._enqueue(self.objects_by_uid[uid].key)
            if uid in self._unlisted_uids:
                del self.objects_by_uid[uid]
        self._unlisted_uids = unlisted_uids

    def _to_cached_object(self, resource: KubernetesObject) -> CachedObject[State]:
        metadata = resource["metadata"]
        name = metadata.get("annotations", {}).get(self._owner_annotation, metadata["name"])
        return CachedObject(
            key=(metadata["namespace"], name),
            resource_version=metadata["resourceVersion"],
            generation=metadata.get("generation", 0),
            state=self._extract_state(resource) if self._extract_state else None,
        )


async def resync_caches(api: ApiClient, namespace: str, caches: Sequence[WatchCache[Any]]) -> None:
    for cache in caches:
        try:
            listed_objects = await api.list_objects(
                cache.kind, namespace, cache.label_selector, metadata_only=True
            )
        except Exception as error:  # restarting the operator does not fix an API server outage
            logger.warning("cannot list %ss: %r", cache.kind, error)
        else:
            cache.resync(listed_objects)


async def run_resync_loop(
    api: ApiClient, namespace: str, caches: Sequence[WatchCache[Any]]
) -> None:
    while True:
        await asyncio.sleep(_RESYNC_INTERVAL_SECONDS)
        await resync_caches(api, namespace, caches)
