"""Splits a byte stream into lines."""

from collections.abc import Iterable, Iterator

import numpy as np

from streamjob_api.errors import JobError
from streamjob_api.reasons import Reason
from streamjob_runtime.records import arrays
from streamjob_runtime.records.arrays import BinaryArray
from streamjob_runtime.storage.base import Bytes

MAX_RECORD_BYTES = 256 << 20


def build_record_too_long_error() -> JobError:
    return JobError(
        Reason.RECORD_TOO_LONG,
        f"a record is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB",
        "if the input is not line-oriented, set its delimiter or format: wholeFile",
    )


def align_to_lines(chunks: Iterable[bytes]) -> Iterator[Bytes]:
    """Yield chunks of complete lines that end in LF. As in Hadoop, CRLF and CR also end a line."""
    partial_line: list[Bytes] = []
    partial_line_bytes = 0
    is_after_cr = False
    for chunk in filter(None, chunks):
        text = chunk[1:] if is_after_cr and chunk.startswith(b"\n") else chunk
        is_after_cr = chunk.endswith(b"\r")
        if b"\r" in text:
            text = _normalize_line_endings(text)
        if end := text.rfind(b"\n") + 1:
            # Yielding the completed partial line separately avoids a copy of the other lines.
            start = text.find(b"\n") + 1 if partial_line_bytes else 0
            if start:
                yield b"".join([*partial_line, text[:start]])
            if start < end:
                yield memoryview(text)[start:end]
            partial_line, partial_line_bytes = [], 0
        partial_line.append(text[end:])
        partial_line_bytes += len(text) - end
        if partial_line_bytes > MAX_RECORD_BYTES:
            raise build_record_too_long_error()
    if partial_line_bytes:
        yield b"".join([*partial_line, b"\n"])


def _normalize_line_endings(text: bytes) -> bytes:
    data = arrays.as_byte_array(text)
    is_cr = data == ord("\r")
    if np.count_nonzero(is_cr[:-1] > (data[1:] == ord("\n"))):  # a CR that no LF follows
        return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    # Deleting one byte is several times faster than replacing two.
    return text.replace(b"\r", b"") + (b"\n" if is_cr[-1] else b"")


def count_lines(chunk: Bytes) -> int:
    return int(np.count_nonzero(arrays.as_byte_array(chunk) == ord("\n")))


def split_lines(chunk: Bytes) -> BinaryArray:
    """Split a chunk from `align_to_lines` into lines, each with its LF."""
    data = arrays.as_byte_array(chunk)
    newline_offsets = arrays.find_pattern(data, b"\n")
    offsets = np.zeros(len(newline_offsets) + 1, np.int64)
    np.add(newline_offsets, 1, out=offsets[1:])
    return arrays.from_buffers(data, offsets)
