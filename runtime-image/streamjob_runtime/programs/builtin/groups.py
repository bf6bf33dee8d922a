"""Groups records by key. In sorted input, one group can span any number of batches."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, override

import numpy as np
lazy import numpy.typing as npt

from streamjob_runtime.records import arrays
from streamjob_runtime.records.arrays import BinaryArray, BoolMask, IntArray
from streamjob_runtime.records.batch import KeyValueBatch
from streamjob_runtime.records.duplicates import group_equal_ranges, group_equal_rows
from streamjob_runtime.sort.key_statistics import find_repeated_keys
from streamjob_runtime.sort.row_sort import sort_rows
from streamjob_runtime.system import arrow_compute as pc
lazy from streamjob_runtime.records import conversions

PartialAggregate = Callable[[KeyValueBatch], KeyValueBatch]
CarryOver = Callable[[KeyValueBatch, KeyValueBatch], BoolMask]


def find_changes(column: BinaryArray) -> BoolMask:
    """Return a mask of the first row and each row that differs from its predecessor."""
    return np.append(True, conversions.to_mask(pc.not_equal(column[1:], column[:-1])))


class KeyGroups:
    """The runs of equal keys in a non-empty sorted batch."""

    def __init__(self, batch: KeyValueBatch) -> None:
        self._batch = batch
        self.starts: IntArray = np.flatnonzero(~find_repeated_keys(batch))  # each first row

    @staticmethod
    def find_distinct_records(batch: KeyValueBatch) -> IntArray:
        """Return the first row of each distinct pair of key and value."""
        is_distinct = find_changes(batch.lines)
        is_distinct[1:] |= np.diff(batch.key_lengths) != 0
        return np.flatnonzero(is_distinct)

    def get_sizes(self) -> IntArray:
        return np.diff(self.starts, append=len(self._batch))

    def broadcast(self, group_values: IntArray) -> IntArray:
        """Repeat each element of `group_values` for every row of its group."""
        return np.repeat(group_values, self.get_sizes())

    def get_group_indices(self) -> IntArray:
        """Return the group index of each row."""
        return self.broadcast(np.arange(len(self.starts)))

    def reduce_values(self, operation: np.ufunc, values: npt.NDArray[Any]) -> npt.NDArray[Any]:
        """Reduce each group's `values` with np.add, np.minimum or np.maximum."""
        return operation.reduceat(values, self.starts)

    def find_extreme_rows(self, values: IntArray, extremum: np.ufunc) -> IntArray:
        """Return each group's row with the `extremum` of `values`. Byte order breaks ties."""
        is_extreme = values == self.broadcast(self.reduce_values(extremum, values))
        return self._select_first_in_byte_order(np.flatnonzero(is_extreme))

    def _select_first_in_byte_order(self, rows: IntArray) -> IntArray:
        """Return one of the ascending `rows` for each group."""
        return rows[np.searchsorted(rows, self.starts)]

    def to_batch(
        self, values: BinaryArray | bytes, multiplicities: IntArray | None = None
    ) -> KeyValueBatch:
        """Return one record for each group, with the group's key."""
        keys = self._batch.get_key_ranges().take(self.starts).to_array()
        return KeyValueBatch.from_pairs(keys, values, self._batch.separator, multiplicities)


class HashedKeyGroups(KeyGroups):
    """The groups of equal keys in a non-empty batch in any order."""

    def __init__(self, batch: KeyValueBatch) -> None:
        self._batch = batch
        self._group_indices, self.starts = group_equal_ranges(batch.get_key_ranges())

    @override
    @staticmethod
    def find_distinct_records(batch: KeyValueBatch) -> IntArray:
        group_indices, first_rows = group_equal_rows([batch.lines])
        if (batch.key_lengths == batch.key_lengths[first_rows][group_indices]).all():
            return first_rows
        # Binary keys can contain the separator, so that different records have equal lines.
        records = arrays.join_columns(batch.lines, conversions.format_integers(batch.key_lengths))
        return group_equal_rows([records]).first_rows

    @override
    def get_sizes(self) -> IntArray:
        return np.bincount(self._group_indices)

    @override
    def broadcast(self, group_values: IntArray) -> IntArray:
        return group_values.take(self._group_indices)

    @override
    def reduce_values(self, operation: np.ufunc, values: npt.NDArray[Any]) -> npt.NDArray[Any]:
        results: npt.NDArray[Any] = values.take(self.starts)
        if operation.identity is not None:  # otherwise a repeated operand has no effect
            results[:] = operation.identity
        operation.at(results, self._group_indices, values)
        return results

    @override
    def _select_first_in_byte_order(self, rows: IntArray) -> IntArray:
        if len(rows) > len(self.starts):
            rows = rows[sort_rows([lambda: self._batch.get_value_ranges().take(rows)], len(rows))]
        ranks = np.full(len(self.starts), len(rows))
        np.minimum.at(ranks, self._group_indices[rows], np.arange(len(rows)))
        return rows[ranks]


def aggregate_sorted(
    batches: Iterable[KeyValueBatch],
    aggregate: PartialAggregate,
    carry_over: CarryOver | None = None,
) -> Iterator[KeyValueBatch]:
    """Apply `aggregate` to each batch, prefixed with the pending rows of the previous result.

    Pending rows are those that a later batch can still change: the rows in the mask
    `carry_over(result, batch)`, or by default the last row.
    """
    pending: list[KeyValueBatch] = []
    for batch in filter(len, batches):
        result = aggregate(KeyValueBatch.concat([*pending, batch]))
        if carry_over is None:
            complete, pending = result[:-1], [result[-1:]]
        else:
            rows = carry_over(result, batch)
            complete, pending = (
                result.take(np.flatnonzero(~rows)),
                [result.take(np.flatnonzero(rows))],
            )
        if len(complete):
            yield complete
    yield from pending
