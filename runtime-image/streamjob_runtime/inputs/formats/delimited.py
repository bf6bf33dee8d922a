"""The base class of the formats in which a delimiter terminates each record."""

import codecs
import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from streamjob_runtime.compression import HADOOP_BLOCK_CODECS
from streamjob_runtime.inputs.file_reader import limit_chunks
from streamjob_runtime.inputs.formats.base import InputFormat, SharedHeader
from streamjob_runtime.records.arrays import ByteArray
from streamjob_runtime.state.plan import Split
from streamjob_runtime.system.chunks import ChunkReader
lazy from streamjob_runtime.inputs import content_cursor
lazy from streamjob_runtime.inputs.formats import compressed_splits
lazy from streamjob_runtime.inputs.formats.delimiters import RecordDelimiter
lazy from streamjob_runtime.inputs.formats.record_offsets import (
    RecordBoundaries,
    RecordOffsets,
    find_record_offsets,
)
lazy from streamjob_runtime.inputs.formats.tables import TableLayout

# Stateless encodings in which the bytes of CR and LF never occur inside another character.
_SEEKABLE_ENCODINGS = re.compile(
    r"ascii|utf-8|iso8859-\d+|cp(125\d|437|850|932|949)|koi8-.|shift_jis|euc_(jp|kr)|gb\w+|big5"
)


@dataclass(frozen=True)
class RecordRange:
    """A contiguous sequence of complete records."""

    chunks: Iterable[bytes]
    offset: int  # of the first byte in the file
    follows_bom: bool = False
    layout: TableLayout | None = None  # set by CsvInputFormat
    origin: str | None = None  # what `offset` is relative to, if not the start of the file
    parsed_rows: Iterable[RecordOffsets] | None = None  # set by CsvInputFormat, replacing `chunks`


class DelimitedInputFormat(InputFormat):
    @abstractmethod
    def _get_delimiter(self) -> str | None:
        """Return the text that terminates a record, or None for LF, CRLF or CR."""

    @abstractmethod
    def _find_boundaries(self, block: ByteArray, is_last: bool) -> RecordBoundaries:
        """Return the complete records in `block`. `is_last` marks the end of the stream."""

    def is_splittable(self) -> bool:
        if (codec := self.file_reader.get_codec()) is None:
            return self._is_seekable()
        return codec not in HADOOP_BLOCK_CODECS and self.input_spec.split_compressed in (
            "all",
            codec,
        )

    def is_block_splittable(self) -> bool:
        return self.file_reader.get_codec() == "bzip2" and self._can_align_undecoded_bytes()

    def compute_splits(self, split_size: int) -> Iterator[tuple[int, int]]:
        if records_per_split := self.input_spec.lines_per_task:
            return pairwise(self._find_counted_offsets(records_per_split))
        return super().compute_splits(split_size)

    def _find_counted_offsets(self, records_per_split: int) -> Iterator[int]:
        """Yield 0, then the end of every `records_per_split` records, not counting a header."""
        yield 0
        header, body = self._split_header(self.file_reader.read_content())
        pending_count = records_per_split  # records until the next split offset
        split_offset, end = 0, body.offset if header else 0
        for records in self._find_records(body):
            stops = records.stops + records.block_offset
            for split_offset in stops[pending_count - 1 :: records_per_split].tolist():
                yield split_offset
            pending_count -= len(stops)
            if pending_count <= 0:
                pending_count = pending_count % records_per_split or records_per_split
            end = int(stops[-1])
        if end > split_offset:
            yield end

    def _is_seekable(self) -> bool:
        """Return whether reading can start at a stored offset."""
        return not self.file_reader.is_compressed() and self._can_align_undecoded_bytes()

    def _can_align_undecoded_bytes(self) -> bool:
        input_spec = self.input_spec
        if input_spec.encoding is None:
            return True
        # Offset keys, line counts and delimiters all refer to the decoded text.
        if input_spec.with_key or input_spec.lines_per_task or self._get_delimiter():
            return False
        if not (input_spec.header_starts_with or "").isascii():
            return False
        return bool(_SEEKABLE_ENCODINGS.fullmatch(codecs.lookup(input_spec.encoding).name))

    def _read_record_ranges(
        self, split: Split, shared_header: SharedHeader
    ) -> Iterator[RecordRange]:
        """Yield the records of `split`, preceded by the file's header if the mapper receives it."""
        if not split.is_block_range:
            start, chunks = self._read_aligned_split(split)
            yield RecordRange(chunks, start) if start else self._split_header(chunks)[1]
            return
        chunks = compressed_splits.read_block_split(self.file_reader, split, self._get_delimiter())
        if split.start:
            yield RecordRange(chunks, 0, origin=f"the split {split.describe()}")
        else:
            yield self._split_header(chunks)[1]

    def _split_header(self, chunks: Iterator[bytes]) -> tuple[RecordRange | None, RecordRange]:
        """Return the header, if any, and the records of `chunks`, which start the file."""
        reader = ChunkReader(chunks)
        bom_bytes = self._skip_bom(reader)
        return None, RecordRange(reader.iter_chunks(), bom_bytes, follows_bom=bom_bytes > 0)

    def _skip_bom(self, reader: ChunkReader) -> int:
        """Skip a byte order mark, except in an upstream step's output. Return its length."""
        bom = codecs.BOM_UTF8
        if self.input_spec.step is not None or reader.peek(len(bom)) != bom:
            return 0
        reader.skip(len(bom))
        return len(bom)

    def _find_records(self, record_range: RecordRange) -> Iterator[RecordOffsets]:
        """Yield the records of `record_range` in non-empty blocks."""
        origin = record_range.origin or self.file.url
        return find_record_offsets(
            record_range.chunks, self._find_boundaries, origin, record_range.offset
        )

    def _read_aligned_split(self, split: Split) -> tuple[int, Iterator[bytes]]:
        """Return the start offset and the bytes of the complete records that belong to `split`."""
        start, end = split.start, split.end
        if not self.input_spec.lines_per_task:  # whose splits are aligned during planning
            if start == 0 and end == self.file.size:
                return 0, self.file_reader.read_content()
            if self.file_reader.is_compressed():
                delimiter = self._get_delimiter()
                return compressed_splits.read_sequential_split(self.file_reader, split, delimiter)
            start, end = self._align_split(start, end)
        if start >= end:
            return start, iter(())
        if self._is_seekable():
            stored_chunks = self.file_reader.read_stored_bytes(start, end)
            return start, self.file_reader.decode_chunks(stored_chunks)
        if self.file_reader.get_codec() in (None, *HADOOP_BLOCK_CODECS):
            return start, self.file_reader.read_content_range(start, end)
        return start, self._read_cursor_range(start, end)

    def _read_cursor_range(self, start: int, end: int) -> Iterator[bytes]:
        cursor = content_cursor.get_cursor(self.file_reader)
        try:
            yield from limit_chunks(cursor.read_chunks(start), end - start)
        finally:
            cursor.release_stream()

    def _align_split(self, start: int, end: int) -> tuple[int, int]:
        """Move `start` and `end` forward to record boundaries."""
        return self._find_next_record(start) if start else 0, self._find_next_record(end)

    def _find_next_record(self, offset: int) -> int:
        """Return the start of the first record after `offset`, or the file size.

        As in Hadoop, a record that starts exactly at `offset` belongs to the preceding split.
        """
        if offset >= self.file.size:
            return self.file.size
        delimiter = RecordDelimiter.from_text(self._get_delimiter())
        start = max(offset - delimiter.max_length, 0)
        chunks = self.file_reader.probe_stored_bytes(start)
        return start + delimiter.find_record_end(chunks, min_offset=offset - start)
