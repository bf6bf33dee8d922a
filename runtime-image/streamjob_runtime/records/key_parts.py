"""Locates the byte range that a KeyPart selects in each key."""

import numpy as np

from streamjob_api.v1alpha1.keys import KeyPart
from streamjob_runtime.records.arrays import BoolMask
from streamjob_runtime.records.fields import FieldIndex
from streamjob_runtime.records.ranges import ByteRanges


class KeyFields:
    """Keys with an index of their separators, which serves any number of parts."""

    def __init__(self, keys: ByteRanges, separator: bytes) -> None:
        self._data, self._ends = keys.data, keys.starts + keys.lengths
        self._fields = FieldIndex(keys.data, keys.starts, self._ends, separator)

    def select(self, part: KeyPart) -> tuple[ByteRanges, BoolMask]:
        """Return each key's `part`, and a mask of the keys in which that part starts."""
        starts = np.minimum(self._fields.get_starts(part.field) + (part.byte - 1), self._ends)
        last_field = part.field if part.to_field is None else part.to_field
        if last_field == 0:
            ends = self._ends
        elif part.to_byte is None:
            ends = self._fields.get_ends(last_field) + part.extra_bytes
        else:
            ends = self._fields.get_starts(last_field) + (part.to_byte + part.extra_bytes)
        ends = np.minimum(np.maximum(ends, starts), self._ends)
        return ByteRanges(self._data, starts, ends - starts), starts < self._ends
