"""Aligns a split of a compressed file to record delimiters, while it is decompressed."""

from collections import deque
from collections.abc import Iterator
from itertools import chain

from streamjob_runtime.inputs import content_cursor
from streamjob_runtime.inputs.file_reader import FileReader
from streamjob_runtime.state.plan import Split
from streamjob_runtime.system.chunks import ChunkReader
lazy from streamjob_runtime.inputs.bzip2_blocks import Bzip2Split
lazy from streamjob_runtime.inputs.formats.delimiters import RecordDelimiter

_SCAN_BYTES = 16 << 10


def read_block_split(
    file_reader: FileReader, split: Split, delimiter: str | None
) -> Iterator[bytes]:
    """Yield the complete records of a range of bzip2 blocks, decoded."""
    blocks = Bzip2Split(file_reader, split.start, split.end)
    last_record = _read_through_delimiter(ChunkReader(blocks.read_following_chunks()), delimiter)
    reader = ChunkReader(chain(blocks.read_chunks(), last_record))
    if split.start:
        deque(_read_through_delimiter(reader, delimiter), 0)
    return file_reader.decode_chunks(reader.iter_chunks())


def read_sequential_split(
    file_reader: FileReader, split: Split, delimiter: str | None
) -> tuple[int, Iterator[bytes]]:
    """Return the content offset and the bytes of the complete records that belong to `split`."""
    cursor = content_cursor.get_cursor(file_reader)
    offset = cursor.find_content_offset(split.start)

    def read_chunks(start: int) -> Iterator[bytes]:
        try:
            yield from cursor.read_chunks(start, split.end)
            if split.end < split.size:
                following_chunks = cursor.read_chunks(cursor.get_content_offset(split.end))
                yield from _read_through_delimiter(ChunkReader(following_chunks), delimiter)
        finally:
            cursor.release_stream()

    reader = ChunkReader(read_chunks(offset))
    if split.start:
        offset += sum(map(len, _read_through_delimiter(reader, delimiter)))
    return offset, reader.iter_chunks()


def _read_through_delimiter(reader: ChunkReader, text: str | None) -> Iterator[bytes]:
    """Consume and yield the bytes through the first delimiter that certainly ends a record.

    The result depends on no earlier byte, so the splits on both sides of an offset agree on it.
    """
    delimiter = RecordDelimiter.from_text(text)
    window_bytes = _SCAN_BYTES + 2 * delimiter.max_length + 1
    min_offset = delimiter.max_length if text else 0  # leaves room for the pattern's lookbehind
    while True:
        window = bytes(reader.peek(window_bytes))
        end = delimiter.find_record_end([window], min_offset)
        if end < window_bytes:
            yield bytes(reader.read(end))
            return
        yield bytes(reader.read(_SCAN_BYTES))
        min_offset = delimiter.max_length
