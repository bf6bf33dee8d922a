"""Opens one partition's segments of the shuffle files as sorted runs, in few requests.

- Where segments are small, one request for each run fetches those of several adjacent partitions.
- Otherwise each segment is read while it is merged.
- If that would make remote requests small, the segments are first copied to the local disk.
"""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
lazy from concurrent.futures import ThreadPoolExecutor

import numpy as np

from streamjob_api.errors import JobError
from streamjob_api.reasons import Reason
from streamjob_runtime.records import arrays
from streamjob_runtime.records.arrays import IntArray
from streamjob_runtime.shuffle.writer import INDEX_DTYPE
from streamjob_runtime.sort.frames import build_corruption_error
from streamjob_runtime.sort.merge import SortedRun, compute_local_read_bytes
from streamjob_runtime.state.shuffle_files import ShuffleFile
from streamjob_runtime.storage.base import Bytes, Location
from streamjob_runtime.system.concurrency import map_concurrently

MIN_REMOTE_REQUEST_BYTES = 1 << 20
MAX_REQUEST_BYTES = 8 << 20
_MIN_LOCAL_REQUEST_BYTES = 64 << 10
_MAX_CONCURRENCY = 32
_INDEX_MEMORY_SHARE = 16


def get_min_request_bytes(is_remote: bool) -> int:
    """Return the size below which a request's fixed cost outweighs its transfer."""
    return MIN_REMOTE_REQUEST_BYTES if is_remote else _MIN_LOCAL_REQUEST_BYTES


def count_partitions_per_fetch(
    files: Sequence[ShuffleFile], partition_count: int, max_count: int, memory: int, is_remote: bool
) -> int:
    """Return how many adjacent partitions to fetch at once. At most `max_count`."""
    partition_bytes = sum(file.byte_size for file in files) // partition_count + 1
    useful_bytes = sum(file.run_count for file in files) * 4 * get_min_request_bytes(is_remote)
    # Partitions differ in size, so the mean fills only a part of the memory.
    return max(min(min(useful_bytes, memory * 3 // 4) // partition_bytes, max_count), 1)


def validate_bytes_read(files: Sequence[ShuffleFile], bytes_read: int) -> None:
    """Detect a corrupt index that omits complete frames, which their checksums cannot show."""
    if bytes_read != (bytes_written := sum(file.byte_size for file in files)):
        detail = f"{bytes_written:,} bytes were written, but the index lists {bytes_read:,}"
        raise build_corruption_error(posixpath.dirname(files[0].url), detail)


@dataclass(frozen=True)
class _Range:
    file: Location
    start: int
    end: int

    def fetch(self) -> bytes:
        if self.start == self.end:
            return b""
        try:
            data = self.file.read_range(self.start, self.end)
        except FileNotFoundError as error:
            raise JobError(
                Reason.SHUFFLE_MISSING,
                f"the map output {self.file.url} was deleted before it was read",
                "run the job again, and do not modify its .streamjob directory until it ends",
            ) from error
        if len(data) != self.end - self.start:
            detail = f"expected {self.end - self.start} bytes at {self.start}, got {len(data)}"
            raise build_corruption_error(self.file.url, detail)
        return data

    def split(self, max_bytes: int) -> Iterator[_Range]:
        for start in range(self.start, self.end, max_bytes):
            yield _Range(self.file, start, min(start + max_bytes, self.end))


class ShuffleReader:
    """Serves one worker, which reads about `partitions_per_worker` adjacent partitions."""

    def __init__(
        self,
        files: Sequence[ShuffleFile],
        resolve_url: Callable[[str], Location],
        *,
        partition_count: int,
        partitions_per_worker: int,
        memory: int,
    ) -> None:
        self._files = [(file, resolve_url(file.url)) for file in files if file.byte_size]
        self._runs = [pair for pair in self._files for _ in range(pair[0].run_count)]
        self._partition_count, self._memory = partition_count, memory
        self._is_remote = any(location.is_remote for _, location in self._files)
        self._partitions_per_fetch = count_partitions_per_fetch(
            files, partition_count, partitions_per_worker, memory, self._is_remote
        )
        row_bytes = max(len(self._runs), 1) * INDEX_DTYPE.itemsize
        index_row_count = min(memory // _INDEX_MEMORY_SHARE // row_bytes, partitions_per_worker)
        fetch_count = max(-(-index_row_count // self._partitions_per_fetch), 1)
        self._partitions_per_index_read = fetch_count * self._partitions_per_fetch
        self._cached_index: tuple[range, IntArray] | None = None
        self._cached_segments: tuple[range, list[bytes]] | None = None

    def open_runs(self, partition: int, scratch_directory: Location) -> list[SortedRun]:
        """Return the non-empty segments of `partition`. They are valid until the next call."""
        if not self._runs:
            return []
        window = self._align(partition, self._partitions_per_fetch)
        offsets = self._read_offsets(window)
        starts, ends = offsets[partition - window.start : partition - window.start + 2].tolist()
        segments = [
            (run_index, _Range(location, start, end))
            for run_index, ((_, location), start, end) in enumerate(
                zip(self._runs, starts, ends, strict=True)
            )
            if start < end
        ]
        if len(window) > 1 and (offsets[-1] - offsets[0]).sum() <= self._memory:
            return self._slice_cached_segments(segments, window, offsets)
        self._cached_segments = None
        request_bytes = self._memory // (2 * max(len(segments), 1))
        if not self._is_remote:
            return [self._open_local_run(*segment, request_bytes) for segment in segments]
        longest_bytes = max((segment.end - segment.start for _, segment in segments), default=0)
        if request_bytes >= min(MIN_REMOTE_REQUEST_BYTES, longest_bytes):
            return self._open_remote_runs(segments, min(request_bytes, MAX_REQUEST_BYTES))
        return self._download_runs(segments, scratch_directory / "segments", request_bytes)

    def _align(self, partition: int, count: int) -> range:
        start = partition - partition % count
        return range(start, min(start + count, self._partition_count))

    def _read_offsets(self, partitions: range) -> IntArray:
        """Return a row of offsets, one for each run, for each of `partitions` and for their end."""
        window = self._align(partitions.start, self._partitions_per_index_read)
        if self._cached_index is None or self._cached_index[0] != window:
            read_rows = partial(_read_index_rows, window)
            tables = map_concurrently(
                read_rows, self._files, concurrent=self._is_remote, max_concurrency=_MAX_CONCURRENCY
            )
            self._cached_index = window, np.hstack(list(tables))
        first_row = partitions.start - window.start
        return self._cached_index[1][first_row : first_row + len(partitions) + 1]

    def _slice_cached_segments(
        self, segments: list[tuple[int, _Range]], window: range, offsets: IntArray
    ) -> list[SortedRun]:
        starts = offsets[0].tolist()
        if self._cached_segments is None or self._cached_segments[0] != window:
            self._cached_segments = None  # frees the previous window first
            locations = (location for _, location in self._runs)
            ranges = map(_Range, locations, starts, offsets[-1].tolist(), strict=True)
            self._cached_segments = window, list(self._fetch_all(ranges, _MAX_CONCURRENCY))
        runs = []
        for run_index, segment in segments:
            start = segment.start - starts[run_index]
            data = memoryview(self._cached_segments[1][run_index])[start:]
            runs.append(self._build_run(run_index, segment, [data[: segment.end - segment.start]]))
        return runs

    def _open_local_run(self, run_index: int, segment: _Range, request_bytes: int) -> SortedRun:
        requests = segment.split(compute_local_read_bytes(request_bytes))
        return self._build_run(run_index, segment, map(_Range.fetch, requests))

    def _open_remote_runs(
        self, segments: list[tuple[int, _Range]], request_bytes: int
    ) -> list[SortedRun]:
        """Each run has one request in flight while its previous chunk is merged."""
        return [
            self._build_run(
                run_index,
                segment,
                self._executor.map(_Range.fetch, segment.split(request_bytes), buffersize=1),
            )
            for run_index, segment in segments
        ]

    @cached_property
    def _executor(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(_MAX_CONCURRENCY)

    def _download_runs(
        self, segments: list[tuple[int, _Range]], local_file: Location, request_bytes: int
    ) -> list[SortedRun]:
        requests = (part for _, segment in segments for part in segment.split(MAX_REQUEST_BYTES))
        concurrency = min(max(self._memory // MAX_REQUEST_BYTES, 2), _MAX_CONCURRENCY)
        with local_file.open_writer() as write:
            for chunk in self._fetch_all(requests, concurrency):
                write(chunk)
        sizes = np.array([segment.end - segment.start for _, segment in segments])
        offsets = arrays.to_offsets(sizes).tolist()
        return [
            self._open_local_run(run_index, _Range(local_file, start, end), request_bytes)
            for (run_index, _), (start, end) in zip(segments, pairwise(offsets), strict=True)
        ]

    def _fetch_all(self, ranges: Iterable[_Range], concurrency: int) -> Iterator[bytes]:
        return map_concurrently(
            _Range.fetch, ranges, concurrent=self._is_remote, max_concurrency=concurrency
        )

    def _build_run(self, run_index: int, segment: _Range, chunks: Iterable[Bytes]) -> SortedRun:
        file, _ = self._runs[run_index]
        return SortedRun(chunks, segment.end - segment.start, file.max_frame_memory, file.url)


def _read_index_rows(partitions: range, source: tuple[ShuffleFile, Location]) -> IntArray:
    file, location = source
    row_bytes = file.run_count * INDEX_DTYPE.itemsize
    start, end = (
        file.byte_size + row * row_bytes for row in (partitions.start, partitions.stop + 1)
    )
    data = _Range(location, start, end).fetch()
    rows = np.frombuffer(data, INDEX_DTYPE).reshape(-1, file.run_count)
    if rows.min() < 0 or rows.max() > file.byte_size or (np.diff(rows, axis=0) < 0).any():
        raise build_corruption_error(file.url, "invalid offsets in the index")
    return rows
