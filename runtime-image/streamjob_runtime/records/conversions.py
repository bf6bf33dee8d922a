"""Conversions between columns of text and of numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
lazy import numpy.typing as npt

from streamjob_runtime.records import arrays
from streamjob_runtime.records.arrays import BinaryArray, BoolMask, IntArray
from streamjob_runtime.system import arrow_compute as pc


def map_elements(convert: Callable[[bytes], bytes], items: BinaryArray) -> BinaryArray:
    """Call `convert` for each row. Use it only where no vectorised operation exists."""
    return arrays.from_list([convert(item) for item in items.to_pylist()])


def to_numpy(column: Any, dtype: type[np.generic]) -> npt.NDArray[Any]:
    """Cast `column` to `dtype`, parsing text. Raise pyarrow.ArrowInvalid on an invalid value."""
    cast = pc.cast(column, pa.from_numpy_dtype(dtype))
    return np.frombuffer(cast.buffers()[1] or b"", dtype)[cast.offset :][: len(cast)]


def to_mask(column: Any) -> BoolMask:
    return to_numpy(column, np.uint8).view(np.bool_)


def format_integers(values: npt.NDArray[Any]) -> BinaryArray:
    if values.dtype == object:  # integers wider than 64 bits
        return arrays.from_list([b"%d" % value for value in values])
    return pc.cast(arrays.to_arrow(values), pa.large_string()).view(pa.large_binary())


def fill_where(mask: BoolMask, text: bytes) -> BinaryArray:
    """Return `text` where `mask` is true, and an empty value elsewhere."""
    return arrays.take_rows(arrays.from_list([b"", text]), mask.view(np.uint8))


def replace_rows(column: BinaryArray, rows: IntArray, replacements: BinaryArray) -> BinaryArray:
    order = np.arange(len(column))
    order[rows] = len(column) + np.arange(len(rows))
    return arrays.take_rows(arrays.concat_arrays([column, replacements]), order)
