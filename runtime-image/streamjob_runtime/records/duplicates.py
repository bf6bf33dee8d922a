"""Finds equal rows by hashing. Rows are always compared, so a collision never merges them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamjob_runtime.records import arrays
from streamjob_runtime.records.arrays import BinaryArray, IntArray
from streamjob_runtime.records.ranges import (
    WORD_BYTES,
    ByteRanges,
    WordArray,
    get_row_masks,
    view_windows,
)
from streamjob_runtime.system import arrow_compute as pc
lazy from streamjob_runtime.records import conversions

_MAX_PROBES = 4
_LOOKUP_ROWS = 8192  # keeps the temporary arrays in the CPU cache
_MAX_SLOT_BITS = 20
_BYTES_PER_SLOT = 32  # with its share of the entries
_HASH_MULTIPLIERS = np.array(
    [0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93, 0xA0761D6478BD642F], np.uint64
)
_MAX_WORD_COUNT = len(_HASH_MULTIPLIERS)
_SHORT_LINE_RATIO = 0.9
_NO_ENTRY = 0
_NO_LINE_WORD = int.from_bytes(b"\n" * WORD_BYTES)  # a line has only one LF


class RowGroups(NamedTuple):
    """Groups of equal rows, numbered in the order of their first rows."""

    group_indices: IntArray  # of each row
    first_rows: IntArray  # of each group


def group_equal_rows(chunks: list[BinaryArray]) -> RowGroups:
    """Group the rows of the concatenation of `chunks`, which must have at least one row."""
    encoded_chunks = pc.dictionary_encode(pa.chunked_array(chunks)).chunks
    indices = [conversions.to_numpy(chunk.indices, np.int32) for chunk in encoded_chunks]
    return _build_row_groups(np.concatenate(indices, dtype=np.int64))


def group_equal_ranges(ranges: ByteRanges) -> RowGroups:
    """Group one or more `ranges`, which must be ascending and must not overlap."""
    # The gaps between the ranges become null rows, so that no range is copied.
    offsets = np.empty(2 * len(ranges), np.int64)
    offsets[::2], offsets[1::2] = ranges.starts, ranges.starts + ranges.lengths
    validity = np.full(len(offsets) // 8 + 1, 0b01010101, np.uint8)
    buffers = [pa.py_buffer(buffer) for buffer in (validity, offsets, ranges.data)]
    rows = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers, len(ranges) - 1)
    indices = conversions.to_numpy(pc.dictionary_encode(rows).indices, np.int32)
    return _build_row_groups(indices[::2].astype(np.int64))


def _build_row_groups(group_indices: IntArray) -> RowGroups:
    first_rows = np.full(group_indices.max() + 1, len(group_indices))
    np.minimum.at(first_rows, group_indices, np.arange(len(group_indices)))
    return RowGroups(group_indices, first_rows)


class LineCounter:
    """Counts equal lines, each of which ends with its only LF, in about `memory` bytes.

    Short lines are counted as 64-bit words in a hash table with linear probing, one probe for all
    lines at a time. The others overflow to a list, which Arrow counts more slowly at the end.
    """

    def __init__(self, sample: BinaryArray, memory: int) -> None:
        lengths = np.sort(arrays.get_lengths(sample))
        word_count = -(-int(lengths[int(len(lengths) * _SHORT_LINE_RATIO)]) // WORD_BYTES)
        # A power of two, for which numpy copies and compares a row as one element.
        self._word_count = (
            1 << (word_count - 1).bit_length() if word_count <= _MAX_WORD_COUNT else 0
        )
        self._width = self._word_count * WORD_BYTES
        self._masks = get_row_masks(self._width)
        slot_bits = (memory // _BYTES_PER_SLOT).bit_length() if self._word_count else 0
        self._slot_bits = min(max(slot_bits, 1), _MAX_SLOT_BITS)
        self._slots = np.zeros(1 << self._slot_bits, np.int32)  # entry indices
        # Entries are dense, so the frequent lines, which come first, share cache lines.
        self._entry_words = np.empty((len(self._slots) + 1, self._word_count), np.uint64)
        self._entry_words[_NO_ENTRY] = _NO_LINE_WORD
        self._entry_counts = np.empty(len(self._slots) + 1, np.int64)
        self._entry_count = 1
        self._entries, self._overflow = _IndexedLines(), _IndexedLines()
        self._line_count = 0
        self._memory = memory

    def is_full(self) -> bool:
        stored_bytes = self._entries.byte_size + self._overflow.byte_size
        return self._entry_count > len(self._slots) // 2 or stored_bytes >= self._memory

    def add_lines(self, lines: BinaryArray) -> None:
        if self._word_count:
            rows = self._count_short_lines(lines)
            self._overflow.append(arrays.take_rows(lines, rows), rows + self._line_count)
        else:
            self._overflow.append(lines, np.arange(len(lines)) + self._line_count)
        self._line_count += len(lines)

    def get_counts(self) -> tuple[BinaryArray, IntArray]:
        """Return the distinct lines in the order of their first occurrence, and their counts."""
        lines, line_indices = [*self._entries.chunks], [*self._entries.line_indices]
        counts: list[IntArray] = [self._entry_counts[1 : self._entry_count]]
        if chunks := self._overflow.chunks:
            group_indices, first_rows = group_equal_rows(chunks)
            lines.append(_take_ascending_rows(chunks, first_rows))
            line_indices.append(np.concatenate(self._overflow.line_indices).take(first_rows))
            counts.append(np.bincount(group_indices))
        order = np.argsort(np.concatenate(line_indices), kind="stable")
        return arrays.take_rows(arrays.concat_arrays(lines), order), np.concatenate(counts)[order]

    def _count_short_lines(self, lines: BinaryArray) -> IntArray:
        """Count `lines` in the table. Return the ascending indices of the rows that overflow."""
        data, offsets = arrays.to_buffers(lines)
        data = np.append(data, np.zeros(self._width, np.uint8))
        starts, lengths = offsets[:-1], np.diff(offsets)
        missed_rows = []
        for start in range(0, len(lines), _LOOKUP_ROWS):
            part = slice(start, start + _LOOKUP_ROWS)
            words = self._read_words(ByteRanges(data, starts[part], lengths[part]))
            missed_rows.append(self._count_matches(words, self._hash_words(words)) + start)
        rows = np.concatenate(missed_rows)
        is_long = lengths.take(rows) > self._width
        long_rows, rows = rows[is_long], rows[~is_long]
        words = self._read_words(ByteRanges(data, starts, lengths).take(rows))
        slots = self._hash_words(words)
        for _ in range(_MAX_PROBES):
            new = self._claim_slots(slots)
            self._add_entries(lines, rows.take(new), words.take(new, axis=0))
            missed = self._count_matches(words, slots)
            rows, words = rows.take(missed), words.take(missed, axis=0)
            slots = (slots.take(missed) + 1) & (len(self._slots) - 1)
        return np.sort(np.concatenate([long_rows, rows]))

    def _read_words(self, lines: ByteRanges) -> WordArray:
        """Return a row of zero-padded words for each line.

        A truncated line has no LF, so it equals no entry.
        """
        windows = view_windows(lines.data, self._width)
        words: WordArray = windows[lines.starts].view(np.uint64).reshape(-1, self._word_count)
        words &= self._masks.take(lines.lengths, axis=0, mode="clip")
        return words

    def _hash_words(self, words: WordArray) -> IntArray:
        hashes = words[:, 0] * _HASH_MULTIPLIERS[0]
        for index in range(1, self._word_count):
            hashes += words[:, index] * _HASH_MULTIPLIERS[index]
        hashes >>= np.uint64(64 - self._slot_bits)
        return hashes.view(np.int64)

    def _count_matches(self, words: WordArray, slots: IntArray) -> IntArray:
        """Count the rows that equal the entry in their slot. Return the indices of the others."""
        entries = self._slots.take(slots).astype(np.int64)
        is_different = self._entry_words.take(entries, axis=0) != words
        missed = np.flatnonzero(is_different.view(f"u{self._word_count}") != 0)
        entries[missed] = _NO_ENTRY
        np.add.at(self._entry_counts, entries, 1)
        return missed

    def _claim_slots(self, slots: IntArray) -> IntArray:
        """Assign a new entry index to each empty slot. Return its first index in `slots`."""
        candidates = np.flatnonzero(self._slots.take(slots) == _NO_ENTRY)
        claims = (candidates - len(slots)).astype(np.int32)  # less than _NO_ENTRY
        slots = slots.take(candidates)
        np.minimum.at(self._slots, slots, claims)
        winners = np.flatnonzero(self._slots.take(slots) == claims)
        self._slots[slots.take(winners)] = np.arange(len(winners)) + self._entry_count
        return candidates.take(winners)

    def _add_entries(self, lines: BinaryArray, rows: IntArray, words: WordArray) -> None:
        entries = slice(self._entry_count, self._entry_count + len(rows))
        self._entry_words[entries] = words
        self._entry_counts[entries] = 0
        self._entry_count = entries.stop
        self._entries.append(arrays.take_rows(lines, rows), rows + self._line_count)


class _IndexedLines:
    """Lines, and the index of each among all lines that were counted."""

    def __init__(self) -> None:
        self.chunks: list[BinaryArray] = []
        self.line_indices: list[IntArray] = []
        self.byte_size = 0

    def append(self, lines: BinaryArray, line_indices: IntArray) -> None:
        if len(lines):
            self.chunks.append(lines)
            self.line_indices.append(line_indices)
            self.byte_size += lines.nbytes + line_indices.nbytes


def _take_ascending_rows(chunks: list[BinaryArray], rows: IntArray) -> BinaryArray:
    """Take `rows` of the concatenation of `chunks`, without copying the other rows."""
    starts = arrays.to_offsets(np.array([*map(len, chunks)]))[:-1]
    chunk_rows = np.split(rows, np.searchsorted(rows, starts[1:]))
    return arrays.concat_arrays(
        [
            arrays.take_rows(chunk, selected - start)
            for chunk, selected, start in zip(chunks, chunk_rows, starts, strict=True)
        ]
    )
