"""Replaces invalid UTF-8 with U+FFFD, as Java does when it decodes a string."""

import pyarrow as pa

from streamjob_runtime.records import arrays
from streamjob_runtime.records.arrays import BinaryArray
from streamjob_runtime.system import arrow_compute as pc


def is_utf8(array: BinaryArray) -> bool:
    if arrays.to_buffers(array)[0].max(initial=0) < 0x80:
        return True
    try:
        pc.cast(array, pa.large_string())
    except pa.ArrowInvalid:
        return False
    return True


def as_utf8(array: BinaryArray) -> BinaryArray:
    if is_utf8(array):
        return array
    return arrays.from_list([row.decode(errors="replace").encode() for row in array.to_pylist()])
