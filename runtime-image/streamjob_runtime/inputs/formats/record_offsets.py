"""Finds the offsets of the records in a byte stream, one block at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

from streamjob_api.errors import JobError
from streamjob_api.reasons import Reason
from streamjob_runtime.records import arrays, lines
from streamjob_runtime.records.arrays import BinaryArray, BoolMask, ByteArray, IntArray


class RecordBoundaries(NamedTuple):
    """The complete records in a block, as offsets in that block."""

    starts: IntArray
    ends: IntArray  # excluding the delimiter
    stops: IntArray  # including the delimiter
    consumed_bytes: int  # the remainder of the block is prepended to the next one


class MalformedRecordError(Exception):
    """Raised at `offset` in a block. `find_record_offsets` adds the URL and the file offset."""

    def __init__(self, reason: Reason, description: str, hint: str, offset: int) -> None:
        super().__init__(description)
        self.reason, self.hint, self.offset = reason, hint, offset


@dataclass(frozen=True)
class RecordOffsets:
    """A block with the boundaries of its records. See RecordBoundaries."""

    block: ByteArray
    block_offset: int  # in the file
    starts: IntArray
    ends: IntArray
    stops: IntArray

    def __len__(self) -> int:
        return len(self.starts)

    def copy_values(self) -> BinaryArray:
        return arrays.copy_ranges(self.block, self.starts, self.ends)

    def select_rows(self, mask: BoolMask) -> RecordOffsets:
        return replace(self, starts=self.starts[mask], ends=self.ends[mask], stops=self.stops[mask])


def find_record_offsets(
    chunks: Iterable[bytes],
    find_boundaries: Callable[[ByteArray, bool], RecordBoundaries],
    url: str,
    offset: int,
    *,
    is_quoted: bool = False,
) -> Iterator[RecordOffsets]:
    """Yield the non-empty blocks of records in `chunks`, which start at `offset` in `url`.

    `find_boundaries` receives each block, and whether it is the last one.
    """
    pending_chunks: list[bytes] = []
    pending_bytes = scanned_bytes = 0
    for chunk in chain(chunks, [None]):
        pending_chunks.append(chunk or b"")
        pending_bytes += len(pending_chunks[-1])
        # Rescanning only after the size has doubled keeps the cost of a long record linear.
        if chunk is not None and pending_bytes < min(2 * scanned_bytes, lines.MAX_RECORD_BYTES):
            continue
        data = b"".join(pending_chunks)
        block = arrays.as_byte_array(data)
        try:
            starts, ends, stops, consumed_bytes = find_boundaries(block, chunk is None)
        except MalformedRecordError as error:
            excerpt = data[error.offset : error.offset + 40].decode(errors="replace")
            message = f"{url} has {error}, at byte {offset + error.offset}: {excerpt!r}"
            raise JobError(error.reason, message, error.hint) from error
        if len(starts):
            yield RecordOffsets(block, offset, starts, ends, stops)
        pending_chunks, offset = [data[consumed_bytes:]], offset + consumed_bytes
        pending_bytes = scanned_bytes = len(data) - consumed_bytes
        if pending_bytes > lines.MAX_RECORD_BYTES:
            raise _create_length_error(url, offset, is_quoted=is_quoted)


def _create_length_error(url: str, offset: int, *, is_quoted: bool) -> JobError:
    failure = lines.build_record_too_long_error().failure
    hint = "look for an unclosed quote, or set `quoting: none`" if is_quoted else failure.hint
    return JobError(Reason.RECORD_TOO_LONG, f"{failure.message}, at byte {offset} of {url}", hint)
