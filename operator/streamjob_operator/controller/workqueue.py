"""A deduplicating queue of object keys. At most one reconcile runs for each key at a time."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from streamjob_operator.controller import metrics

logger = logging.getLogger(__name__)

type NamespacedName = tuple[str, str]  # an object's namespace and name
# Returns the seconds after which to requeue the key, or None to wait for the next event.
type ReconcileFunction = Callable[[NamespacedName], Awaitable[float | None]]

_RECONCILE_TIMEOUT_SECONDS = 120
_MIN_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 0.25, 30


class WorkQueue:
    def __init__(self) -> None:
        self._ready_keys: asyncio.Queue[NamespacedName] = asyncio.Queue()
        self._pending_keys: set[NamespacedName] = set()
        self._in_flight_keys: set[NamespacedName] = set()
        self._requeue_timers: dict[NamespacedName, asyncio.TimerHandle] = {}
        self._backoff_seconds: dict[NamespacedName, float] = {}

    def __len__(self) -> int:
        return len(self._pending_keys)

    def add(self, key: NamespacedName) -> None:
        if timer := self._requeue_timers.pop(key, None):
            timer.cancel()
        if key not in self._pending_keys:
            self._pending_keys.add(key)
            if key not in self._in_flight_keys:
                self._ready_keys.put_nowait(key)

    async def run_worker(self, reconcile: ReconcileFunction) -> None:
        """Call `reconcile` for each key until cancelled. Several workers may share the queue."""
        while True:
            key = await self._ready_keys.get()
            self._pending_keys.remove(key)
            self._in_flight_keys.add(key)
            delay = await self._process_key(reconcile, key)
            self._in_flight_keys.remove(key)
            if key in self._pending_keys:
                self._ready_keys.put_nowait(key)
            elif delay is not None:
                loop = asyncio.get_running_loop()
                self._requeue_timers[key] = loop.call_later(delay, self.add, key)

    async def _process_key(self, reconcile: ReconcileFunction, key: NamespacedName) -> float | None:
        """Return the requeue delay. After an exception, it is an exponential backoff."""
        backoff = self._backoff_seconds.pop(key, _MIN_BACKOFF_SECONDS)
        try:
            with metrics.RECONCILE_SECONDS.time():
                async with asyncio.timeout(_RECONCILE_TIMEOUT_SECONDS):
                    return await reconcile(key)
        except Exception:
            logger.exception("%s/%s: retrying in %g s", *key, backoff)
            metrics.RECONCILE_ERRORS.inc()
            self._backoff_seconds[key] = min(2 * backoff, _MAX_BACKOFF_SECONDS)
            return backoff
