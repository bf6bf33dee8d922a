"""A subset of `pyarrow.compute` that does not import it.

That module generates a wrapper and a docstring for each of 300 kernels, which takes as long as
importing numpy. The kernels of a plain job are therefore called directly, with the same
signatures. Any other attribute is that of `pyarrow.compute`, which is then imported.

Array methods such as `cast` and `take` also import `pyarrow.compute`: use these functions instead.
"""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pyarrow import _compute
lazy from pyarrow import compute


def __getattr__(name: str) -> Any:
    if name.startswith("__"):  # the import system probes for `__path__`
        raise AttributeError(name)
    return getattr(compute, name)


def binary_join_element_wise(*operands: Any) -> pa.Array:
    return _compute.call_function("binary_join_element_wise", operands)


def binary_repeat(strings: pa.Array, repeat_counts: pa.Array) -> pa.Array:
    return _compute.call_function("binary_repeat", [strings, repeat_counts])


def cast(array: pa.Array, target_type: pa.DataType | str) -> pa.Array:
    return _compute.call_function("cast", [array], _compute.CastOptions.safe(target_type))


def dictionary_encode(array: pa.Array) -> pa.Array:
    return _compute.call_function("dictionary_encode", [array])


def equal(left: pa.Array, right: pa.Array) -> pa.Array:
    return _compute.call_function("equal", [left, right])


def replace_substring(
    strings: pa.Array, pattern: str | bytes, replacement: str | bytes
) -> pa.Array:
    options = _compute.ReplaceSubstringOptions(pattern, replacement)
    return _compute.call_function("replace_substring", [strings], options)


def sort_indices(data: pa.Table | pa.Array, sort_keys: Sequence[tuple[str, str]] = ()) -> pa.Array:
    return _compute.call_function("sort_indices", [data], _compute.SortOptions(sort_keys))


def take(array: pa.Array, indices: pa.Array) -> pa.Array:
    return _compute.call_function("take", [array, indices])


def unique(array: pa.Array) -> pa.Array:
    return _compute.call_function("unique", [array])


def value_counts(array: pa.Array) -> pa.Array:
    return _compute.call_function("value_counts", [array])
