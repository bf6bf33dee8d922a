"""Lines that are table rows: a `.csv` file, or an input with `header` or `quoting: csv`."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np

from streamjob_runtime.inputs.file_reader import FileReader
from streamjob_runtime.inputs.formats.base import SharedHeader
from streamjob_runtime.inputs.formats.text import TextInputFormat
from streamjob_runtime.records.arrays import ByteArray
from streamjob_runtime.state.plan import Split
from streamjob_runtime.system.chunks import ChunkReader
from streamjob_runtime.system.concurrency import map_concurrently
lazy from streamjob_runtime.inputs import content_cursor
lazy from streamjob_runtime.inputs.formats import tables
lazy from streamjob_runtime.inputs.formats.delimited import RecordRange
lazy from streamjob_runtime.inputs.formats.record_offsets import (
    RecordBoundaries,
    RecordOffsets,
    find_record_offsets,
)

_HEADER_SCAN_BYTES = 16 << 10
_FILE_SCAN_BYTES = 2 << 20


def create_line_format(file_reader: FileReader) -> TextInputFormat:
    """Return a CsvInputFormat if the file is a table, or else a TextInputFormat."""
    is_table = tables.is_table(file_reader.file.url, file_reader.input_spec)
    return CsvInputFormat(file_reader) if is_table else TextInputFormat(file_reader)


class CsvInputFormat(TextInputFormat):
    def is_block_splittable(self) -> bool:
        return False  # the header and the quoting state depend on the preceding blocks

    def compute_splits(self, split_size: int) -> Iterator[tuple[int, int]]:
        offsets = self.compute_split_offsets(split_size)
        needs_alignment = offsets and self._is_quoted() and self._is_seekable()
        if needs_alignment and not self.input_spec.lines_per_task:
            return pairwise(chain([0], self._align_offsets(offsets), [self.file.size]))
        return super().compute_splits(split_size)

    def _is_quoted(self) -> bool:
        return tables.is_quoted(self.input_spec)

    def _needs_record_offsets(self) -> bool:
        return True

    def _align_offsets(self, offsets: range) -> Iterator[int]:
        """Yield the end of the record at each of `offsets`, without duplicates.

        Whether a line ending is quoted depends on all preceding bytes, so this reads the file once.
        """
        passed_count = 0
        _, body = self._split_header(self._scan_stored_bytes())
        for records in self._find_rows(body):
            stops = records.stops + records.block_offset
            counts = np.minimum((stops - 1) // offsets.step, len(offsets))
            is_boundary = (np.diff(counts, prepend=passed_count) > 0) & (stops < self.file.size)
            yield from stops[is_boundary].tolist()
            passed_count = int(counts[-1])
            if passed_count == len(offsets):
                return

    def _scan_stored_bytes(self) -> Iterator[bytes]:
        def read_range(start: int) -> bytes:
            end = min(start + _FILE_SCAN_BYTES, self.file.size)
            return b"".join(self.file_reader.read_stored_bytes(start, end))

        starts = range(0, self.file.size, _FILE_SCAN_BYTES)
        return map_concurrently(read_range, starts, concurrent=self.file_reader.is_remote())

    def _probe_head(self) -> Iterator[bytes]:
        return self.file_reader.probe_stored_bytes(0, tables.SAMPLE_BYTES)

    def _align_split(self, start: int, end: int) -> tuple[int, int]:
        if self._is_quoted():  # aligned by `compute_splits`
            return start, end
        # The preamble and the header belong to the first split, even if they are longer than it.
        body_offset = self._split_header(self._probe_head())[1].offset
        aligned_start, aligned_end = super()._align_split(start, end)
        return max(aligned_start, body_offset) if start else 0, max(aligned_end, body_offset)

    def _read_record_ranges(
        self, split: Split, shared_header: SharedHeader
    ) -> Iterator[RecordRange]:
        header, body = self._read_header_and_body(split)
        if header and self.input_spec.header == "repeat":
            header_text = next(self._find_records(header)).copy_values()[0].as_py()
            if shared_header.register_header(self.file.url, header_text):
                yield header
        yield body

    def _read_header_and_body(self, split: Split) -> tuple[RecordRange | None, RecordRange]:
        is_partial = split.end - split.start < split.size and not self.input_spec.lines_per_task
        if is_partial and self.file_reader.is_compressed():
            header, body = self._split_header(self.file_reader.read_content())
            body = replace(body, chunks=())
            return header, replace(body, parsed_rows=self._read_compressed_rows(split, body))
        start, chunks = self._read_aligned_split(split)
        if start == 0 and split.end == self.file.size:
            return self._split_header(chunks)
        # Every split infers the layout from the same bytes, even if the first split is shorter.
        if self._is_seekable():
            header, body = self._split_header(self.file_reader.decode_chunks(self._probe_head()))
        else:
            header, body = self._split_header(self.file_reader.read_content())
        if start:
            return header, RecordRange(chunks, start, layout=body.layout)
        reader = ChunkReader(chunks)
        reader.skip(body.offset)
        return header, replace(body, chunks=reader.iter_chunks())

    def _read_compressed_rows(self, split: Split, body: RecordRange) -> Iterator[RecordOffsets]:
        """Yield the rows of `split`, parsing from the last known row that precedes it."""
        cursor = content_cursor.get_cursor(self.file_reader)
        offset = cursor.find_record_offset(cursor.get_content_offset(split.start)) or body.offset
        record_range = RecordRange(cursor.read_chunks(offset), offset, layout=body.layout)
        try:
            for rows in self._find_rows(record_range):
                starts = rows.starts + rows.block_offset
                cursor.add_record_offset(int(starts[-1]))
                start = cursor.get_content_offset(split.start) if split.start else -1
                end = cursor.get_content_offset(split.end)
                if (is_selected := (start < starts) & (starts <= end)).any():
                    yield rows if is_selected.all() else rows.select_rows(is_selected)
                if starts[-1] > end:
                    return
        finally:
            cursor.release_stream()

    def _split_header(self, chunks: Iterator[bytes]) -> tuple[RecordRange | None, RecordRange]:
        reader = ChunkReader(chunks)
        bom_bytes = self._skip_bom(reader)
        sample = bytes(reader.peek(tables.SAMPLE_BYTES))
        layout = tables.infer_layout(sample, self.file.url, self.input_spec)
        reader.skip(layout.preamble_bytes)
        follows_bom = bom_bytes > 0 and not layout.preamble_bytes
        offset = bom_bytes + layout.preamble_bytes
        rows = RecordRange(reader.iter_chunks(), offset, follows_bom, layout)
        return self._split_first_row(rows, layout) if self.input_spec.header else (None, rows)

    def _split_first_row(
        self, rows: RecordRange, layout: tables.TableLayout
    ) -> tuple[RecordRange | None, RecordRange]:
        chunks, consumed_bytes = iter(rows.chunks), bytearray()

        def iter_small_chunks() -> Iterator[bytes]:
            for chunk in chunks:
                consumed_bytes.extend(chunk)
                for start in range(0, len(chunk), _HEADER_SCAN_BYTES):
                    yield chunk[start : start + _HEADER_SCAN_BYTES]

        header_layout = replace(layout, blank_row_separator=None)
        header = replace(rows, chunks=iter_small_chunks(), layout=header_layout)
        records = next(self._find_records(header), None)
        header_size = int(records.stops[0]) if records else 0
        body_chunks = chain([bytes(consumed_bytes[header_size:])], chunks)
        return (
            replace(header, chunks=[bytes(consumed_bytes[:header_size])]) if records else None,
            RecordRange(body_chunks, rows.offset + header_size, layout=layout),
        )

    def _find_records(self, record_range: RecordRange) -> Iterator[RecordOffsets]:
        assert record_range.layout is not None
        return filter(len, map(record_range.layout.drop_blank_rows, self._find_rows(record_range)))

    def _find_rows(self, record_range: RecordRange) -> Iterator[RecordOffsets]:
        """Yield the records of `record_range`, including blank rows."""
        assert record_range.layout is not None
        if record_range.parsed_rows is not None:
            return iter(record_range.parsed_rows)
        if (quoting := record_range.layout.quoting) is None:
            return super()._find_records(record_range)

        def find_boundaries(block: ByteArray, is_last: bool) -> RecordBoundaries:
            return quoting.join_lines(block, self._find_boundaries(block, is_last), is_last)

        return find_record_offsets(
            record_range.chunks, find_boundaries, self.file.url, record_range.offset, is_quoted=True
        )
