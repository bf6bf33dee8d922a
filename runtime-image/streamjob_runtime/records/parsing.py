"""Parses a program's output lines into batches that fit in the CPU cache."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from streamjob_runtime.records.arrays import BinaryArray
from streamjob_runtime.records.batch import KeyValueBatch
from streamjob_runtime.records.duplicates import LineCounter
from streamjob_runtime.records.lines import split_lines
from streamjob_runtime.storage.base import Bytes
from streamjob_runtime.system import arrow_compute as pc

BATCH_BYTES = 512 << 10
SAMPLE_LINES = 4096
# A window has more duplicates than its sample, so a small share in the sample is sufficient.
_MAX_DISTINCT_RATIO = 0.8
# Limits the input of one count, so that a task reports progress even if few lines are distinct.
_MAX_WINDOWS_PER_COUNT = 8


def group_by_size[T](
    items: Iterable[T], get_size: Callable[[T], int], min_bytes: int
) -> Iterator[list[T]]:
    """Yield consecutive groups of at least `min_bytes`. The last group may be smaller."""
    group, group_bytes = [], 0
    for item in items:
        group.append(item)
        group_bytes += get_size(item)
        if group_bytes >= min_bytes:
            yield group
            group, group_bytes = [], 0
    if group:
        yield group


def parse_batches(
    chunks: Iterable[Bytes], separator: bytes, key_field_count: int
) -> Iterator[KeyValueBatch]:
    """Parse `chunks` of complete lines, preserving their order."""
    for lines in iter_line_arrays(chunks):
        yield KeyValueBatch.parse(lines, separator, key_field_count)


def parse_deduplicated(
    chunks: Iterable[Bytes], separator: bytes, key_field_count: int, window_bytes: int
) -> Iterator[KeyValueBatch]:
    """Parse `chunks` in any order, counting duplicates in about `window_bytes` of memory.

    Scripts cannot observe this, since a reducer receives every duplicate.
    """
    line_arrays = iter_line_arrays(chunks)
    for first_lines in line_arrays:
        remaining, sample = chain([first_lines], line_arrays), first_lines[:SAMPLE_LINES]
        if len(pc.unique(sample)) >= _MAX_DISTINCT_RATIO * len(sample):
            for lines in _take_bytes(remaining, window_bytes):
                yield KeyValueBatch.parse(lines, separator, key_field_count)
            continue
        # Only the last array is smaller than BATCH_BYTES, and it needs no large table.
        is_last = first_lines.nbytes < BATCH_BYTES
        counter = LineCounter(sample, min(window_bytes, BATCH_BYTES) if is_last else window_bytes)
        for lines in _take_bytes(remaining, _MAX_WINDOWS_PER_COUNT * window_bytes):
            counter.add_lines(lines)
            if counter.is_full():
                break
        distinct_lines, counts = counter.get_counts()
        yield KeyValueBatch.parse(distinct_lines, separator, key_field_count, counts)


def iter_line_arrays(chunks: Iterable[Bytes]) -> Iterator[BinaryArray]:
    """Split `chunks` of complete lines into arrays of at least BATCH_BYTES."""
    for group in group_by_size(filter(None, chunks), len, BATCH_BYTES):
        yield split_lines(group[0] if len(group) == 1 else b"".join(group))


def _take_bytes(line_arrays: Iterator[BinaryArray], min_bytes: int) -> Iterator[BinaryArray]:
    for lines in line_arrays:
        yield lines
        min_bytes -= lines.nbytes
        if min_bytes <= 0:
            return
