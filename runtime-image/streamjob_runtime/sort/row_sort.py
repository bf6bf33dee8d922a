"""Sorts rows by columns of byte ranges, in memory. The sort is stable.

A pass packs each row's group, the next bits that distinguish rows, and its position into one
uint64, which numpy sorts with vector instructions. Rows that still tie form the groups of the next
pass. Bits that are equal within every group are omitted, so shared prefixes and digits cost little.
Long values that repeat would take many passes, so one pass packs their ranks instead.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamjob_runtime.records import arrays
from streamjob_runtime.records.arrays import BoolMask, IntArray
from streamjob_runtime.records.duplicates import group_equal_ranges
from streamjob_runtime.records.ranges import WORD_BYTES, ByteRanges, WordArray
from streamjob_runtime.system import arrow_compute as pc

# A column is computed on demand, since most sorts never reach the values.
type SortColumn = Callable[[], ByteRanges]

# Few rows, and rows with a long common prefix, are faster to compare than to pack.
MIN_PACKED_ROWS = 200
MAX_PACKED_DEPTH = 192
_MAX_PASSES_PER_COLUMN = 8  # further passes cost more than comparing
_MIN_RANKED_BYTES = 24  # that remain to be read
_MIN_ROWS_PER_RANK = 3
_WORD_BITS = 64


class _Cursor(NamedTuple):
    """Tied rows are equal before byte `depth` of the column `column_index`."""

    column_index: int = 0
    depth: int = 0


@dataclass(frozen=True)
class PartialOrder:
    """Row indices in sorted order, except within groups of adjacent rows that tie."""

    rows: IntArray
    is_tied: BoolMask  # whether each row is in the group of the previous row
    cursor: _Cursor


def sort_rows(columns: Sequence[SortColumn], row_count: int) -> IntArray:
    return resolve_ties(columns, sort_by_prefix(columns, row_count))


def sort_by_prefix(
    columns: Sequence[SortColumn],
    row_count: int,
    partitions: IntArray | None = None,
    min_prefix_bits: int = _WORD_BITS,
) -> PartialOrder:
    """Order rows by `partitions`, and then by at least `min_prefix_bits` if they fit in a word."""
    if partitions is None:
        group_ids = np.zeros(row_count, np.uint64)
    else:
        group_ids = partitions.astype(np.uint64)
    if row_count < MIN_PACKED_ROWS:
        rows = np.argsort(group_ids, kind="stable")
        return PartialOrder(rows, _find_ties(group_ids[rows], 0), _Cursor())
    cursor = _pack_prefix(group_ids, columns, None, min_prefix_bits)
    return PartialOrder(*_sort_packed(group_ids), cursor)


def resolve_ties(
    columns: Sequence[SortColumn], order: PartialOrder, required_positions: IntArray | None = None
) -> IntArray:
    """Sort the groups of `order` in place, and return its rows.

    With `required_positions`, sort only the groups that contain one of those positions.
    """
    rows, is_tied, cursor = order.rows, order.is_tied, order.cursor
    if required_positions is not None:
        is_tied = _select_groups(is_tied, required_positions)
    positions, pass_counts = None, Counter[int]()
    while cursor.column_index < len(columns) and is_tied.any():
        is_in_group = is_tied.copy()
        is_in_group[:-1] |= is_tied[1:]
        selected = np.flatnonzero(is_in_group)
        positions = selected if positions is None else positions.take(selected)
        groups = PartialOrder(rows.take(positions), is_tied.take(selected), cursor)
        pass_counts[cursor.column_index] += 1
        pass_count = pass_counts[cursor.column_index]
        packed = np.cumsum(~groups.is_tied, dtype=np.uint64)
        packed -= np.uint64(1)
        if pass_count == 1 and _pack_ranks(packed, columns[cursor.column_index], groups):
            cursor = _Cursor(cursor.column_index + 1)
        elif (
            len(positions) < MIN_PACKED_ROWS
            or cursor.depth >= MAX_PACKED_DEPTH
            or pass_count > _MAX_PASSES_PER_COLUMN
        ):
            rows[positions] = _sort_by_comparison(columns[cursor.column_index :], groups)
            break
        else:
            cursor = _pack_prefix(packed, columns, groups, _WORD_BITS)
        permutation, is_tied = _sort_packed(packed)
        rows[positions] = groups.rows.take(permutation)
    return rows


def _select_groups(is_tied: BoolMask, positions: IntArray) -> BoolMask:
    """Return `is_tied` with only the groups that contain one of `positions`."""
    flags, selected = is_tied.tobytes() + b"\0", np.zeros(len(is_tied), np.bool_)
    group_end = 0
    for position in positions.tolist():
        if position >= group_end:
            group_end = flags.find(0, position + 1)
            selected[flags.rfind(0, 0, position + 1) + 1 : group_end] = True
    return selected


def _sort_packed(packed: WordArray) -> tuple[IntArray, BoolMask]:
    """Sort `packed` in place. Return the permutation, and which values equal their predecessor."""
    position_bits = (len(packed) - 1).bit_length()
    packed <<= np.uint64(position_bits)
    packed |= np.arange(len(packed), dtype=np.uint64)
    packed.sort()
    is_tied = _find_ties(packed, position_bits)
    packed &= np.uint64((1 << position_bits) - 1)
    return packed.view(np.int64), is_tied


def _find_ties(values: WordArray, ignored_bits: int) -> BoolMask:
    is_tied = np.zeros(len(values), np.bool_)
    np.less(values[1:] ^ values[:-1], np.uint64(1 << ignored_bits), out=is_tied[1:])
    return is_tied


def _count_free_bits(packed: WordArray) -> int:
    return _WORD_BITS - (len(packed) - 1).bit_length() - int(packed.max()).bit_length()


def _pack_ranks(packed: WordArray, column: SortColumn, groups: PartialOrder) -> bool:
    """If the values of `column` are long and repeat, append their ranks to `packed`."""
    group_count = int(packed[-1]) + 1
    if len(packed) < max(MIN_PACKED_ROWS, _MIN_ROWS_PER_RANK * group_count):
        return False
    ranges, depth = column(), groups.cursor.depth
    if ranges.lengths.take(groups.rows).max() < depth + _MIN_RANKED_BYTES:
        return False
    is_selected = np.zeros(len(ranges), np.bool_)
    is_selected[groups.rows] = True
    ascending_rows = np.flatnonzero(is_selected)
    selected = ranges.take(ascending_rows)
    depth = min(depth, int(selected.lengths.min()))  # padding equals a NUL, so it is not skipped
    suffixes = ByteRanges(selected.data, selected.starts + depth, selected.lengths - depth)
    value_indices, first_rows = group_equal_ranges(suffixes)
    rank_bits = (len(first_rows) - 1).bit_length()
    if len(packed) < _MIN_ROWS_PER_RANK * len(first_rows) or rank_bits > _count_free_bits(packed):
        return False
    value_ranks = np.empty(len(first_rows), np.uint64)
    sorted_values = arrays.to_numpy(pc.sort_indices(suffixes.take(first_rows).to_array()))
    value_ranks[sorted_values] = np.arange(len(first_rows))
    row_ranks = np.empty(len(ranges), np.uint64)
    row_ranks[ascending_rows] = value_ranks.take(value_indices)
    packed <<= np.uint64(rank_bits)
    packed |= row_ranks.take(groups.rows)
    return True


def _pack_prefix(
    packed: WordArray, columns: Sequence[SortColumn], groups: PartialOrder | None, min_bits: int
) -> _Cursor:
    """Append distinguishing bits to the group ids in `packed`. Return where the next pass starts.

    Without `groups`, `packed` has an element for every row.
    """
    free_bits = _count_free_bits(packed)
    is_tied = groups.is_tied[1:] if groups and packed[-1] else None
    for cursor, words in _iter_words(columns, groups):
        if min_bits <= 0 or cursor.depth >= MAX_PACKED_DEPTH:
            return cursor
        for top_bit, width in _iter_bit_runs(_find_distinguishing_bits(words, is_tied)):
            if used_bits := min(width, free_bits):
                bits = words >> np.uint64(top_bit - used_bits)
                bits &= np.uint64((1 << used_bits) - 1)
                packed <<= np.uint64(used_bits)
                packed |= bits
                free_bits, min_bits = free_bits - used_bits, min_bits - used_bits
        if not free_bits:
            return cursor  # when this word is read again, the packed bits are equal in each group
    return _Cursor(len(columns))


def _iter_words(
    columns: Sequence[SortColumn], groups: PartialOrder | None
) -> Iterator[tuple[_Cursor, WordArray]]:
    """Yield each column's words from the cursor of `groups`, and then its lengths."""
    first_index, depth = groups.cursor if groups else _Cursor()
    for index in range(first_index, len(columns)):
        ranges = columns[index]().take(groups.rows) if groups else columns[index]()
        for words in ranges.iter_words(depth):
            yield _Cursor(index, depth), words
            depth += WORD_BYTES
        # Zero padding makes `a` and `a NUL` equal.
        yield _Cursor(index, depth), ranges.lengths.astype(np.uint64)
        depth = 0


def _find_distinguishing_bits(words: WordArray, is_tied: BoolMask | None) -> int:
    """Return a mask of the bits that differ within a group. Without `is_tied`, in any rows."""
    if is_tied is None:
        return int(np.bitwise_or.reduce(words) ^ np.bitwise_and.reduce(words))
    differences = words[1:] ^ words[:-1]
    differences *= is_tied
    return int(np.bitwise_or.reduce(differences))


def _iter_bit_runs(mask: int) -> Iterator[tuple[int, int]]:
    """Yield the top and width of each run of set bits. A gap of one bit is not worth skipping."""
    for run in re.finditer(r"1+(?:01+)*", f"{mask:064b}"):
        yield _WORD_BITS - run.start(), len(run[0])


def _sort_by_comparison(columns: Sequence[SortColumn], groups: PartialOrder) -> IntArray:
    ascending = np.argsort(groups.rows)
    rows, group_ids = groups.rows[ascending], np.cumsum(~groups.is_tied)[ascending]
    keys = [arrays.to_arrow(group_ids), *(column().take(rows).to_array() for column in columns)]
    names = [str(index) for index in range(len(keys))]
    table = pa.RecordBatch.from_arrays(keys, names)
    permutation = pc.sort_indices(table, sort_keys=[(name, "ascending") for name in names])
    return rows[arrays.to_numpy(permutation)]
