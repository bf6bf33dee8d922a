"""Writes a large file to disk while it is produced, so that its final fsync is short."""

import os
import sys
from typing import BinaryIO
lazy from concurrent.futures import Future, ThreadPoolExecutor

from streamjob_runtime.storage.base import Bytes

_WRITE_BACK_BYTES = 2 << 20
_CACHED_FILE_BYTES = 64 << 20
_SYNC_BYTES = 32 << 20


class WriteBackWriter:
    """A Write that submits complete blocks to the disk, and flushes its cache from a thread."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._submitted_bytes = self._synced_bytes = 0
        self._last_sync: Future[None] | None = None

    def __call__(self, data: Bytes) -> None:
        self._file.write(data)
        # Only complete blocks, since a write to a page may have to wait for its write-back.
        end = self._file.tell() // _WRITE_BACK_BYTES * _WRITE_BACK_BYTES
        if sys.platform == "linux" and end > self._submitted_bytes:
            # POSIX_FADV_DONTNEED starts write-back of dirty pages, and evicts clean pages.
            # A large file thus reuses its pages, and does not evict shuffle files from the cache.
            start = self._submitted_bytes if self._submitted_bytes < _CACHED_FILE_BYTES else 0
            os.posix_fadvise(self._file.fileno(), start, end - start, os.POSIX_FADV_DONTNEED)
            self._submitted_bytes = end
        is_idle = self._last_sync is None or self._last_sync.done()
        if is_idle and end >= self._synced_bytes + _SYNC_BYTES:
            self._wait_for_sync()
            executor = ThreadPoolExecutor(1)
            self._last_sync = executor.submit(os.fsync, self._file.fileno())
            executor.shutdown(wait=False)
            self._synced_bytes = end

    def close(self) -> None:
        """Call this before the file is closed."""
        self._wait_for_sync()

    def _wait_for_sync(self) -> None:
        """Raise the error of the last fsync, which the kernel does not report a second time."""
        if self._last_sync:
            self._last_sync.result()
