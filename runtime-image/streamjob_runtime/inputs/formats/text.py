"""`format: lines`: each line is a record, and its byte offset is the key."""

from collections.abc import Iterator

import pyarrow as pa

from streamjob_runtime.inputs.formats.base import SharedHeader, join_lines
from streamjob_runtime.records import arrays, lines, parsing
from streamjob_runtime.records.arrays import BinaryArray, ByteArray
from streamjob_runtime.records.batch import KeyValueBatch
from streamjob_runtime.state.plan import Split
from streamjob_runtime.storage.base import Bytes
from streamjob_runtime.system import arrow_compute as pc
lazy from streamjob_runtime.inputs.formats import delimiters
lazy from streamjob_runtime.inputs.formats.delimited import DelimitedInputFormat, RecordRange
lazy from streamjob_runtime.inputs.formats.record_offsets import RecordBoundaries, RecordOffsets


class TextInputFormat(DelimitedInputFormat):
    has_offset_keys = True

    def read_batches(
        self, split: Split, separator: bytes, shared_header: SharedHeader
    ) -> Iterator[KeyValueBatch]:
        for record_range in self._read_record_ranges(split, shared_header):
            for records in self._select_records(record_range):
                keys = _format_offsets(records, record_range)
                yield KeyValueBatch.from_pairs(keys, self._extract_values(records), separator)

    def read_values(self, split: Split, shared_header: SharedHeader) -> Iterator[tuple[Bytes, int]]:
        for record_range in self._read_record_ranges(split, shared_header):
            if self._needs_record_offsets():
                for records in self._select_records(record_range):
                    yield self._join_records(records), len(records)
            else:
                for block in lines.align_to_lines(record_range.chunks):
                    yield block, lines.count_lines(block)

    def read_lines(self, split: Split, shared_header: SharedHeader) -> Iterator[BinaryArray]:
        """Yield the records of `split` as arrays of LF-terminated lines."""
        for record_range in self._read_record_ranges(split, shared_header):
            if self._needs_record_offsets():
                for records in self._select_records(record_range):
                    yield arrays.join_columns(self._extract_values(records), b"\n")
            else:
                yield from parsing.iter_line_arrays(lines.align_to_lines(record_range.chunks))

    def _get_delimiter(self) -> str | None:
        return self.input_spec.delimiter

    def _find_boundaries(self, block: ByteArray, is_last: bool) -> RecordBoundaries:
        if delimiter := self.input_spec.delimiter:
            return delimiters.find_delimited_records(delimiter.encode(), block, is_last)
        return delimiters.find_lines(block, is_last)

    def _needs_record_offsets(self) -> bool:
        """Return False if blocks of lines can be forwarded without locating each line."""
        return bool(self.input_spec.delimiter or self.input_spec.skip_lines_from)

    def _select_records(self, record_range: RecordRange) -> Iterator[RecordOffsets]:
        """Yield the records that are shorter than inputs[].skipLinesFrom, if it is set."""
        blocks = self._find_records(record_range)
        if limit := self.input_spec.skip_lines_from:
            blocks = (block.select_rows(block.stops - block.starts < limit) for block in blocks)
        return filter(len, blocks)

    def _join_records(self, records: RecordOffsets) -> Bytes:
        """Return the concatenation of `records`, each followed by an LF."""
        if self.input_spec.delimiter or (records.starts[1:] != records.stops[:-1]).any():
            return join_lines(self._extract_values(records))
        contiguous_lines = records.block[records.starts[0] : records.stops[-1]].tobytes()
        return b"".join(lines.align_to_lines([contiguous_lines]))

    def _extract_values(self, records: RecordOffsets) -> BinaryArray:
        """Return the text of `records`, with line endings in quoted fields normalized to LF."""
        values = records.copy_values()
        if self.input_spec.delimiter or not (arrays.to_buffers(values)[0] == ord("\r")).any():
            return values
        return pc.replace_substring(pc.replace_substring(values, "\r\n", "\n"), "\r", "\n")


def _format_offsets(records: RecordOffsets, record_range: RecordRange) -> BinaryArray:
    offsets = records.starts + records.block_offset
    if record_range.follows_bom and offsets[0] == record_range.offset:
        offsets[0] = 0  # Hadoop counts the byte order mark as part of the first line
    return pc.cast(arrays.to_arrow(offsets), pa.large_string()).view(pa.large_binary())
