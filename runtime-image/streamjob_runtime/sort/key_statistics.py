"""Counts the keys of sorted batches, and tracks those with the most records."""

from typing import NamedTuple

import numpy as np

from streamjob_runtime.records.arrays import BoolMask
from streamjob_runtime.records.batch import KeyValueBatch
from streamjob_runtime.records.ranges import WORD_BYTES, ByteRanges
from streamjob_runtime.system import arrow_compute as pc
lazy from streamjob_runtime.records import conversions

_TOP_KEY_COUNT = 3
_MAX_PADDED_BYTES = 40  # up to this length, comparing all keys costs less than copying some


class KeyGroup(NamedTuple):
    record_count: int
    key: bytes


class KeyStatistics:
    def __init__(self) -> None:
        self.key_count = 0
        self.record_count = 0
        self._top_groups: list[KeyGroup] = []
        self._last_group: KeyGroup | None = None  # the next batch may continue it

    def add(self, batch: KeyValueBatch) -> None:
        keys = batch.get_key_ranges()
        starts = np.flatnonzero(~find_repeated_keys(batch))
        if batch.multiplicities is None:
            sizes = np.diff(starts, append=len(batch))
        else:
            sizes = np.add.reduceat(batch.multiplicities, starts)
        self.key_count += len(starts)
        self.record_count += batch.count_records()
        if self._last_group and self._last_group.key == keys.get_row(0):
            self.key_count -= 1
            sizes[0] += self._last_group.record_count
        elif self._last_group:
            self._top_groups.append(self._last_group)
        self._last_group = KeyGroup(int(sizes[-1]), keys.get_row(len(batch) - 1))
        complete_sizes = sizes[:-1]
        for _ in range(min(_TOP_KEY_COUNT, len(complete_sizes))):
            index = complete_sizes.argmax()
            key = keys.get_row(int(starts[index]))
            self._top_groups.append(KeyGroup(int(complete_sizes[index]), key))
            complete_sizes[index] = 0
        self._top_groups = _select_largest(self._top_groups)

    def get_top_keys(self) -> list[KeyGroup]:
        """Return the keys with the most records, in descending order."""
        return _select_largest([*self._top_groups, self._last_group] if self._last_group else [])


def find_repeated_keys(batch: KeyValueBatch) -> BoolMask:
    """Return a mask of the rows whose key equals that of the previous row."""
    keys = batch.get_key_ranges()
    is_repeated = np.zeros(len(batch), np.bool_)
    np.equal(keys.lengths[1:], keys.lengths[:-1], out=is_repeated[1:])
    # Adjacent sorted keys share their prefix, so their last word distinguishes them soonest.
    suffix_lengths = np.minimum(keys.lengths, WORD_BYTES)
    suffixes = ByteRanges(keys.data, keys.starts + (keys.lengths - suffix_lengths), suffix_lengths)
    for words in suffixes.iter_words():
        is_repeated[1:] &= words[1:] == words[:-1]
    max_length = keys.lengths.max()
    if max_length <= WORD_BYTES or not is_repeated.any():
        return is_repeated
    if max_length <= _MAX_PADDED_BYTES and np.count_nonzero(is_repeated) > len(keys) // 8:
        for words in ByteRanges(keys.data, keys.starts, keys.lengths - suffix_lengths).iter_words():
            is_repeated[1:] &= words[1:] == words[:-1]
    else:
        is_compared = is_repeated.copy()
        is_compared[:-1] |= is_repeated[1:]
        rows = np.flatnonzero(is_compared)
        compared_keys = keys.take(rows).to_array()
        is_repeated[rows[1:]] &= conversions.to_mask(
            pc.equal(compared_keys[1:], compared_keys[:-1])
        )
    return is_repeated


def _select_largest(groups: list[KeyGroup]) -> list[KeyGroup]:
    return sorted(groups, key=lambda group: -group.record_count)[:_TOP_KEY_COUNT]
