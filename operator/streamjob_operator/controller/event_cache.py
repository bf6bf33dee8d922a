"""Caches the latest Warning Event of each object. Some errors are reported only in Events."""

from collections.abc import Callable

from streamjob_api.model import KubernetesObject
from streamjob_operator.controller.workqueue import NamespacedName

# Events of all objects are cached, since one may arrive before its object has a subscriber.
_MAX_ENTRY_COUNT = 20_000


class WarningEventCache:
    """`extract_message` returns the text to cache for an Event, or None to ignore the Event."""

    def __init__(
        self,
        enqueue: Callable[[NamespacedName], None],
        extract_message: Callable[[KubernetesObject], str | None],
    ) -> None:
        self._enqueue = enqueue
        self._extract_message = extract_message
        self._messages_by_uid: dict[str, str] = {}  # least recently recorded first
        self._uids_by_subscriber: dict[NamespacedName, list[str]] = {}
        self._subscribers_by_uid: dict[str, set[NamespacedName]] = {}

    def record_event(self, event: KubernetesObject) -> None:
        """Cache the message of `event`. If it changed, enqueue the object's subscribers."""
        message = self._extract_message(event)
        if message is None:
            return
        uid = event["involvedObject"].get("uid", "")
        if self._messages_by_uid.pop(uid, None) != message:
            for key in self._subscribers_by_uid.get(uid, ()):
                self._enqueue(key)
        self._messages_by_uid[uid] = message
        if len(self._messages_by_uid) > _MAX_ENTRY_COUNT:
            del self._messages_by_uid[next(iter(self._messages_by_uid))]

    def remove_warning(self, uid: str) -> None:
        self._messages_by_uid.pop(uid, None)

    def get_warnings(self, uids: list[str]) -> dict[str, str]:
        """Return the cached messages of `uids`, by UID."""
        return {uid: self._messages_by_uid[uid] for uid in uids if uid in self._messages_by_uid}

    def set_subscriptions(self, key: NamespacedName, uids: list[str]) -> None:
        """Enqueue `key` on new warnings of `uids`. This replaces its previous subscriptions."""
        for uid in self._uids_by_subscriber.pop(key, []):
            self._subscribers_by_uid[uid].discard(key)
            if not self._subscribers_by_uid[uid]:
                del self._subscribers_by_uid[uid]
        for uid in uids:
            self._uids_by_subscriber.setdefault(key, []).append(uid)
            self._subscribers_by_uid.setdefault(uid, set()).add(key)
