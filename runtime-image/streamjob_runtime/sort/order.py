"""The order in which records reach a reducer: by sortBy, then by key, then by value."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from streamjob_api.v1alpha1.keys import SortPart
from streamjob_api.v1alpha1.step import StepSpec
from streamjob_runtime.records import arrays
from streamjob_runtime.records.arrays import BinaryArray
from streamjob_runtime.records.batch import KeyValueBatch
from streamjob_runtime.records.ranges import ByteRanges
from streamjob_runtime.sort.row_sort import SortColumn
lazy from streamjob_runtime.sort.normalized_keys import normalize_keys

# One record's position in the order: its normalized key (empty without sortBy), key and value.
type SortKey = tuple[bytes, bytes, bytes]

_NORMALIZED_BATCH_BYTES = 1 << 20  # bounds the temporary arrays


@dataclass(frozen=True)
class SortOrder:
    sort_by: Sequence[SortPart] = ()
    separator: bytes = b"\t"

    def normalize_keys(self, batch: KeyValueBatch) -> BinaryArray:
        """Return, for each record, a byte string that sorts as its key should."""
        return normalize_keys(batch.get_key_ranges(), self.sort_by, self.separator)

    def build_columns(self, batch: KeyValueBatch) -> SortColumns:
        if not self.sort_by:
            return SortColumns(batch, None)
        slices = batch.split_by_size(_NORMALIZED_BATCH_BYTES)
        normalized_keys = arrays.concat_arrays([self.normalize_keys(part) for part in slices])
        return SortColumns(batch, ByteRanges.from_array(normalized_keys))


class SortColumns:
    """A non-empty batch, and the columns that define its order."""

    def __init__(self, batch: KeyValueBatch, normalized_keys: ByteRanges | None) -> None:
        self.batch, self._normalized_keys = batch, normalized_keys
        self._data, self._offsets = arrays.to_buffers(batch.lines)
        self.columns: list[SortColumn] = [batch.get_key_ranges, cache(batch.get_value_ranges)]
        if normalized_keys:
            self.columns.insert(0, lambda: normalized_keys)

    def get_normalized_key(self, row_index: int) -> bytes:
        return self._normalized_keys.get_row(row_index) if self._normalized_keys else b""

    def get_sort_key(self, row_index: int) -> SortKey:
        line = self._data[self._offsets[row_index] : self._offsets[row_index + 1]].data
        key_length = int(self.batch.key_lengths[row_index])
        normalized_key = self.get_normalized_key(row_index)
        return build_sort_key(normalized_key, line, key_length, len(self.batch.separator))


def build_sort_key(
    normalized_key: bytes, line: memoryview, key_length: int, separator_length: int
) -> SortKey:
    return normalized_key, bytes(line[:key_length]), bytes(line[key_length + separator_length : -1])


def get_sort_order(step: StepSpec) -> SortOrder:
    return SortOrder(step.sort_by, (step.key.field_separator or step.key.separator).encode())
