"""Records and delays every request that the product sends through obstore."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from unittest import mock

import obstore

PAGE_SIZE = 1000  # the entries in one response to a listing, and the keys in one bulk deletion
_OBJECT_OPERATIONS = ("head", "get", "get_range", "put", "copy", "rename")


def count_pages(entry_count: int) -> int:
    return max(math.ceil(entry_count / PAGE_SIZE), 1)


@dataclass(frozen=True, slots=True)
class Request:
    operation: str  # one of _OBJECT_OPERATIONS, "list" or "delete"
    key: str
    offset: int  # of a range read
    page_count: int  # the number of HTTP requests, which are sequential
    is_success: bool
    thread_name: str
    is_background: bool  # sent by a worker's monitor, so that no task waits for it
    end_time: float


class RequestLog:
    def __init__(self, latency_seconds: float) -> None:
        self.latency_seconds = latency_seconds
        self.requests: list[Request] = []
        self.created_objects: dict[str, bytes] = {}  # by conditional puts; cleanup deletes most

    @contextlib.contextmanager
    def intercept_obstore(self) -> Iterator[None]:
        wrappers = {name: partial(self._access_object, name) for name in _OBJECT_OPERATIONS} | {
            "list": self._list_recursively,
            "list_with_delimiter": self._list_children,
            "delete": self._delete_objects,
            "open_writer": self._open_writer,
        }
        patches = {name: partial(wrap, getattr(obstore, name)) for name, wrap in wrappers.items()}
        with mock.patch.multiple(obstore, **patches):
            yield

    def _record_request(
        self,
        operation: str,
        key: str,
        page_count: int = 1,
        offset: int = 0,
        is_success: bool = True,
    ) -> None:
        """Append the request, and sleep for its latency. The store has already applied it."""
        thread, delay = threading.current_thread(), page_count * self.latency_seconds
        end_time = time.monotonic() + delay
        self.requests.append(
            Request(
                operation, key, offset, page_count, is_success, thread.name, thread.daemon, end_time
            )
        )
        time.sleep(delay)

    def _access_object(self, operation: str, send: Callable, store, key: str, *args, **kwargs):
        is_success = False
        try:
            response = send(store, key, *args, **kwargs)
            is_success = True
            if kwargs.get("mode") == "create":
                self.created_objects[key] = args[0]
            return response
        finally:
            byte_range = kwargs.get("options", {}).get("range", (kwargs.get("start", 0),))
            offset = byte_range["offset"] if isinstance(byte_range, dict) else byte_range[0]
            self._record_request(operation, key, offset=offset, is_success=is_success)

    def _list_children(self, send: Callable, store, prefix: str):
        listing = send(store, prefix)
        entry_count = len(listing["objects"]) + len(listing["common_prefixes"])
        self._record_request("list", prefix, count_pages(entry_count))
        return listing

    def _list_recursively(self, send: Callable, store, prefix: str, **kwargs):
        # A caller that sets chunk_size reads only the first chunk.
        entry_count = kwargs.get("chunk_size") or len(send(store, prefix, **kwargs).collect())
        self._record_request("list", prefix, count_pages(entry_count))
        return send(store, prefix, **kwargs)

    def _delete_objects(self, send: Callable, store, keys: str | list[str]) -> None:
        key_list = [keys] if isinstance(keys, str) else keys
        if key_list:
            self._record_request("delete", key_list[0], count_pages(len(key_list)))
        send(store, keys)

    def _open_writer(self, send: Callable, store, key: str, **kwargs):
        """Count one request, because the files of a counted run are smaller than an upload part."""
        self._record_request("put", key)
        return send(store, key, **kwargs)
