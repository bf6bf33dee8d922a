"""Compares the direct kernel calls with `pyarrow.compute`."""

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from streamjob_runtime.system import arrow_compute

TEXTS = pa.array([b"2", b"10", b"2"], pa.large_binary())
NUMBERS = pa.array([2, 0, 1])
SORT_KEYS = [("text", "ascending"), ("number", "ascending")]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("binary_join_element_wise", [TEXTS, TEXTS, TEXTS[0]]),
        ("binary_repeat", [TEXTS, NUMBERS]),
        ("cast", [TEXTS, pa.int64()]),
        ("cast", [NUMBERS, "uint8"]),
        ("dictionary_encode", [pa.chunked_array([TEXTS, TEXTS])]),
        ("equal", [TEXTS, TEXTS[0]]),
        ("replace_substring", [TEXTS, "1", "33"]),
        ("sort_indices", [TEXTS]),
        ("sort_indices", [pa.table({"text": TEXTS, "number": NUMBERS}), SORT_KEYS]),
        ("take", [TEXTS, NUMBERS]),
        ("unique", [TEXTS]),
        ("value_counts", [pa.chunked_array([TEXTS, TEXTS])]),
    ],
)
def test_result_equals_that_of_pyarrow(name, arguments):
    assert getattr(arrow_compute, name)(*arguments).equals(getattr(pc, name)(*arguments))


def test_cast_rejects_overflow():
    with pytest.raises(pa.ArrowInvalid):
        arrow_compute.cast(pa.array([256]), pa.uint8())


def test_other_attributes_are_those_of_pyarrow():
    assert arrow_compute.binary_slice is pc.binary_slice
