"""Collects records in reusable memory, since the first access to a page costs a fault."""

from itertools import groupby
from operator import attrgetter

import numpy as np

from streamjob_runtime.records import arrays
from streamjob_runtime.records.batch import KeyValueBatch
from streamjob_runtime.sort.frames import ROW_MEMORY, RowTable
from streamjob_runtime.storage.base import Bytes


class RecordBuffer:
    def __init__(self, capacity: int, separator: bytes) -> None:
        self.capacity, self.separator = capacity, separator
        self._data = np.empty(capacity, np.uint8).data  # untouched pages use no memory
        self._tables: list[RowTable] = []
        self._byte_size = 0
        self.memory = 0  # what a sort of the contents needs

    def add_batch(self, batch: KeyValueBatch) -> None:
        self.add_lines(RowTable.from_batch(batch), arrays.as_memoryview(batch.lines))

    def add_lines(self, table: RowTable, lines: Bytes) -> None:
        start, end = self._byte_size, self._byte_size + len(lines)
        if end > len(self._data):
            grown_data = np.empty(2 * end, np.uint8).data
            grown_data[:start] = self._data[:start]
            self._data = grown_data
        self._data[start:end] = lines
        self._byte_size = end
        # A copy, so that the chunk that the table came from can be freed.
        self._tables.append(RowTable(table.row_size, bytes(table.data)))
        self.memory += len(lines) + ROW_MEMORY * len(table.data) // table.row_size

    def drain(self) -> KeyValueBatch:
        """Empty the buffer, which must have a record. The batch is valid until the next add."""
        tables = [
            RowTable(row_size, b"".join([table.data for table in group]))
            for row_size, group in groupby(self._tables, attrgetter("row_size"))
        ]
        lengths, key_lengths = (
            np.concatenate([table.to_matrix()[:, column] for table in tables], dtype=np.int64)
            for column in (0, 1)
        )
        multiplicities = None
        if any(table.is_wide for table in tables):
            multiplicities = np.concatenate([table.get_multiplicities() for table in tables])
        data = arrays.as_byte_array(self._data[: self._byte_size])
        self.clear()
        lines = arrays.from_buffers(data, arrays.to_offsets(lengths))
        return KeyValueBatch(lines, key_lengths, self.separator, multiplicities)

    def clear(self) -> None:
        self._tables, self._byte_size, self.memory = [], 0, 0
