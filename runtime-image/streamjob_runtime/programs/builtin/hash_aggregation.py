"""Aggregates unsorted map output in bounded memory, so that fewer records are sorted."""

from collections.abc import Callable, Iterable, Iterator

from streamjob_api.errors import JobError
from streamjob_runtime.records import arrays
from streamjob_runtime.records.batch import KeyValueBatch, slice_by_size

_MIN_WINDOW_MEMORY = 1 << 20  # small, since hashing the first window is wasted on distinct keys
_ROW_MEMORY = 40
_MAX_NEW_ROW_RATIO = 0.95  # of a window; above it, more memory is unlikely to help
_MAX_USEFUL_RATIO = 0.5  # of output rows to input rows; above it, hashing costs more than it saves
_BYPASS_FACTOR = 32  # after useless hashing, this multiple of its input is passed through


class HashAggregator:
    """Applies `aggregate` to the partial results so far and the next window of the input.

    `aggregate` must accept its own output. The output depends on `memory`, but the result of
    combining it does not.
    """

    def __init__(
        self,
        aggregate: Callable[[KeyValueBatch], KeyValueBatch],
        batches: Iterable[KeyValueBatch],
        memory: int,
    ) -> None:
        self._aggregate, self._memory = aggregate, memory
        window_memory = max(min(_MIN_WINDOW_MEMORY, memory // 2), 1)
        self._batches = (part for batch in batches for part in _split_batch(batch, window_memory))
        self._min_window_memory = window_memory
        self._is_exhausted = False
        # Whether the first batch of the output is the only one, and is fully aggregated.
        self.is_complete = False

    def iter_batches(self) -> Iterator[KeyValueBatch]:
        is_first = True
        while not self._is_exhausted:
            results: list[KeyValueBatch] = []
            input_row_count = input_memory = 0
            while window := list(self._read_batches(self._get_window_memory(results))):
                previous_row_count, row_count = sum(map(len, results)), sum(map(len, window))
                input_row_count += row_count
                input_memory += _estimate_memory(window)
                try:
                    results = [self._aggregate(KeyValueBatch.concat([*results, *window]))]
                except JobError:
                    # The combiner reports the first invalid record in sorted order, at any memory.
                    yield from (*results, *window)
                    yield from self._batches
                    return
                if (
                    len(results[0]) - previous_row_count > _MAX_NEW_ROW_RATIO * row_count
                    or _estimate_memory(results) > self._memory // 2
                ):
                    break
            self.is_complete, is_first = is_first and self._is_exhausted, False
            yield from results
            if sum(map(len, results)) > _MAX_USEFUL_RATIO * input_row_count:
                yield from self._read_batches(_BYPASS_FACTOR * input_memory)

    def _get_window_memory(self, results: list[KeyValueBatch]) -> int:
        """Return a multiple of the size of `results`, since each window hashes them again."""
        result_memory = _estimate_memory(results)
        return max(self._min_window_memory, min(6 * result_memory, self._memory - result_memory))

    def _read_batches(self, min_memory: int) -> Iterator[KeyValueBatch]:
        for batch in self._batches:
            yield batch
            min_memory -= _estimate_memory([batch])
            if min_memory <= 0:
                return
        self._is_exhausted = True


def _split_batch(batch: KeyValueBatch, target_memory: int) -> Iterable[KeyValueBatch]:
    if _estimate_memory([batch]) <= 2 * target_memory:
        return [batch]
    offsets = arrays.to_offsets(arrays.get_lengths(batch.lines) + _ROW_MEMORY)
    return (batch[rows] for rows in slice_by_size(offsets, target_memory))


def _estimate_memory(batches: list[KeyValueBatch]) -> int:
    return sum(batch.get_byte_size() + _ROW_MEMORY * len(batch) for batch in batches)
