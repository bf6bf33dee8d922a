"""Locates the fields of all rows of a buffer."""

import numpy as np

from streamjob_runtime.records import arrays
from streamjob_runtime.records.arrays import ByteArray, IntArray


class FieldIndex:
    """The separators within the rows `data[starts[i]:ends[i]]`, which ascend without overlap."""

    def __init__(self, data: ByteArray, starts: IntArray, ends: IntArray, separator: bytes) -> None:
        self._starts, self._ends, self._separator_length = starts, ends, len(separator)
        matches = arrays.find_pattern(data, separator)
        if len(separator) > 1 and len(starts):
            rows = np.maximum(np.searchsorted(starts, matches, side="right") - 1, 0)
            is_inside = (matches >= starts[rows]) & (matches + len(separator) <= ends[rows])
            matches = arrays.drop_overlapping_matches(matches[is_inside], len(separator))
        self._matches_per_row = _count_matches_per_row(matches, starts)
        if self._matches_per_row is None:
            self._first_match_indices = np.searchsorted(matches, starts)
            matches = np.append(matches, len(data))
        self._matches = matches

    def get_ends(self, field_number: int) -> IntArray:
        """Return the end offsets of the 1-based field. A missing field ends with its row."""
        if self._matches_per_row is None:
            match_indices = self._first_match_indices + (field_number - 1)
            return np.minimum(self._matches.take(match_indices, mode="clip"), self._ends)
        if field_number > self._matches_per_row:
            return self._ends
        return np.minimum(self._matches[field_number - 1 :: self._matches_per_row], self._ends)

    def get_starts(self, field_number: int) -> IntArray:
        """Return the start offsets of the 1-based field. A missing field starts after its row."""
        if field_number == 1:
            return self._starts
        return self.get_ends(field_number - 1) + self._separator_length


def _count_matches_per_row(matches: IntArray, starts: IntArray) -> int | None:
    """Return the count if all rows have the same, which avoids a binary search for each row.

    Matches between a row's end and the next row's start count as that row's.
    """
    if not len(matches) or not len(starts):
        return 0
    count, remainder = divmod(len(matches), len(starts))
    if remainder or (matches[::count] < starts).any():
        return None
    return None if (matches[count - 1 :: count][:-1] >= starts[1:]).any() else count
