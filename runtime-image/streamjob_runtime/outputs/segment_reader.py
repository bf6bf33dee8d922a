"""Reads the content of part files from segment files, and verifies its checksums."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, repeat

import numpy as np
from xxhash import xxh3_64, xxh3_64_intdigest

from streamjob_api.errors import JobError
from streamjob_api.reasons import Reason
from streamjob_runtime.outputs.segment_writer import SegmentIndex
from streamjob_runtime.records import arrays
from streamjob_runtime.sort.frames import build_corruption_error
from streamjob_runtime.state.segment_files import PartSpec, SegmentFile
from streamjob_runtime.storage.base import CHUNK_BYTES, Location
from streamjob_runtime.system.concurrency import map_concurrently

_MAX_CONCURRENCY = 32
_MAX_REQUEST_BYTES = 8 << 20
_MAX_GAP_BYTES = 64 << 10  # downloading fewer unused bytes is cheaper than another request
_SEGMENT_DTYPE = np.dtype(
    [("part", "i4"), ("file", "i4"), ("start", "i8"), ("size", "i8"), ("checksum", "u8")]
)


@dataclass(frozen=True)
class SegmentSource:
    file: SegmentFile
    location: Location

    def read_index(self) -> SegmentIndex:
        file = self.file
        data = _read_range(self.location, file.byte_size, file.byte_size + file.index_bytes)
        if xxh3_64_intdigest(data) != file.index_checksum:
            raise build_corruption_error(file.url, "the index fails its checksum")
        return SegmentIndex.decode(data, file.segment_count)


def read_indexes(sources: Sequence[SegmentSource]) -> Iterator[SegmentIndex]:
    return map_concurrently(
        SegmentSource.read_index,
        sources,
        concurrent=any(source.location.is_remote for source in sources),
        max_concurrency=_MAX_CONCURRENCY,
    )


class SegmentReader:
    """Reads `parts` from `sources`. It retains only the index entries of these parts."""

    def __init__(self, sources: Sequence[SegmentSource], parts: Sequence[PartSpec]) -> None:
        self._sources, self._parts = sources, parts
        self._locations = [source.location for source in sources]
        self._segments = np.concatenate([np.empty(0, _SEGMENT_DTYPE), *self._find_segments()])
        self._rows_by_part = np.argsort(self._segments["part"], kind="stable")
        segment_counts = np.bincount(self._segments["part"], minlength=len(parts))
        self._part_offsets = arrays.to_offsets(segment_counts)

    def get_part_size(self, part_index: int) -> int:
        return int(self._select_segments(part_index)["size"].sum())

    def read_part(self, part_index: int) -> Iterator[bytes]:
        """Yield the part's content. A corrupt segment raises after its last chunk."""
        segments = self._select_segments(part_index).tolist()
        for _, file_index, start, size, expected_checksum in segments:
            location, checksum, end = self._locations[file_index], xxh3_64(), start + size
            for offset in range(start, end, CHUNK_BYTES):
                chunk = _read_range(location, offset, min(offset + CHUNK_BYTES, end))
                checksum.update(chunk)
                yield chunk
            if checksum.intdigest() != expected_checksum:
                detail = f"the segment of {self._parts[part_index].directory} fails its checksum"
                raise build_corruption_error(self._sources[file_index].file.url, detail)

    def download_segments(
        self, local_file: Location, memory: int, check_cancelled: Callable[[], None]
    ) -> None:
        """Copy the segments to `local_file`, adjacent ones in one request, and read them there."""
        file_indices, starts = self._segments["file"], self._segments["start"]
        ends = starts + self._segments["size"]
        is_first = np.ones(len(starts), bool)
        is_first[1:] = (np.diff(file_indices) != 0) | (starts[1:] - ends[:-1] > _MAX_GAP_BYTES)
        range_starts, range_ends = starts[is_first], ends[np.roll(is_first, -1)]
        ranges = zip(file_indices[is_first], range_starts, range_ends, strict=True)
        request_bytes = min(max(memory // _MAX_CONCURRENCY, CHUNK_BYTES), _MAX_REQUEST_BYTES)
        requests = (
            (self._locations[file_index], offset, min(offset + request_bytes, int(end)))
            for file_index, start, end in ranges
            for offset in range(start, end, request_bytes)
        )
        concurrency = min(max(memory // request_bytes, 2), _MAX_CONCURRENCY)
        with local_file.open_writer() as write:
            for chunk in map_concurrently(
                lambda request: _read_range(*request),
                requests,
                concurrent=True,
                max_concurrency=concurrency,
            ):
                check_cancelled()
                write(chunk)
        local_starts = arrays.to_offsets(range_ends - range_starts)[:-1]
        starts += (local_starts - range_starts)[np.cumsum(is_first) - 1]
        self._locations = [local_file] * len(self._sources)

    def _select_segments(self, part_index: int) -> np.ndarray:
        start, end = self._part_offsets[part_index : part_index + 2]
        segments: np.ndarray = self._segments[self._rows_by_part[start:end]]
        return segments

    def _find_segments(self) -> Iterable[np.ndarray]:
        """Yield the segments that each file has of the parts, in the order of their offsets."""
        directories = np.array([part.directory for part in self._parts], object)
        first_indices = np.array([part.first_file_index for part in self._parts])
        last_indices = np.array([part.last_file_index for part in self._parts])

        def find_parts(file_index: int) -> arrays.IntArray:
            return np.flatnonzero((first_indices <= file_index) & (file_index <= last_indices))

        file_indices = [index for index in range(len(self._sources)) if len(find_parts(index))]
        indexes = read_indexes([self._sources[file_index] for file_index in file_indices])
        for file_index, index in zip(file_indices, indexes, strict=True):
            part_indices = find_parts(file_index)
            rows_by_directory = dict(zip(index.directories, count()))
            rows = np.fromiter(
                map(rows_by_directory.get, directories[part_indices], repeat(-1)), np.int64
            )
            order = np.argsort(rows)[np.count_nonzero(rows < 0) :]
            rows, sizes = rows[order], index.sizes.astype(np.int64)
            segments = np.empty(len(rows), _SEGMENT_DTYPE)
            segments["part"], segments["file"] = part_indices[order], file_index
            segments["start"], segments["size"] = arrays.to_offsets(sizes)[rows], sizes[rows]
            segments["checksum"] = index.checksums[rows]
            yield segments


def _read_range(file: Location, start: int, end: int) -> bytes:
    if start == end:
        return b""
    try:
        data = file.read_range(start, end)
    except FileNotFoundError as error:
        raise JobError(
            Reason.SHUFFLE_MISSING,
            f"the task output {file.url} was deleted before it was read",
            "run the job again, and do not modify its .streamjob directory until it ends",
        ) from error
    if len(data) != end - start:
        detail = f"expected {end - start} bytes at {start}, got {len(data)}"
        raise build_corruption_error(file.url, detail)
    return data
