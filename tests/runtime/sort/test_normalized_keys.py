"""Key parts and normalized keys, against a Python comparator."""

import re
from fractions import Fraction
from functools import cmp_to_key, partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamjob_api.v1alpha1.keys import SortPart
from streamjob_runtime.records import key_parts
from streamjob_runtime.sort.normalized_keys import normalize_keys
from tests.support.batches import to_batch, to_ranges

SEPARATORS = st.sampled_from([b"\t", b".", b"\0", b"::"])
PARTS = st.builds(
    SortPart,
    field=st.integers(1, 3),
    byte=st.sampled_from([1, 1, 1, 2, 3]),
    to_field=st.none() | st.integers(0, 4),
    to_byte=st.none() | st.integers(1, 4),
    extra_bytes=st.sampled_from([0, 0, 1]),
    numeric=st.booleans(),
    reverse=st.booleans(),
    hadoop_compatible=st.just(True),
)
FRAGMENTS = [*(bytes([byte]) for byte in b"\0\1\2\3\t\t..::--00015 9ak\xff"), b"9" * 130, b"0" * 20]
KEYS = st.lists(
    st.lists(st.sampled_from(FRAGMENTS), max_size=8).map(b"".join), min_size=1, max_size=12
)


def select_in_python(key, part, separator):
    fields = key.split(separator)

    def get_field_start(field_number):
        return sum(len(field + separator) for field in fields[: field_number - 1])

    start = get_field_start(part.field) + part.byte - 1
    last_field = part.field if part.to_field is None else part.to_field
    if start >= len(key):
        return None
    if not 0 < last_field <= len(fields):
        return key[start:]
    length = part.to_byte or len(fields[last_field - 1])
    return key[start : get_field_start(last_field) + length + part.extra_bytes]


def parse_hadoop_number(text):
    """Return the value, and the byte that orders equal values."""
    match = re.match(rb"(-?)(\d*)(\.?)(\d*)(.?)", text, re.DOTALL)
    sign, integer_digits, point, fraction_digits, next_byte = match.groups()
    value = Fraction(int(b"0" + integer_digits + fraction_digits), 10 ** len(fraction_digits))
    tail = next_byte if next_byte and not point else text[:1] or b"\0"
    if value.denominator > 1 or (value == 0 and (sign or point)):
        tail = b"0"
    sort_key = (value // 1, value % 1, int.from_bytes(tail, signed=True))
    return tuple(-item for item in sort_key) if sign and value else sort_key


def compare_keys(sort_by, separator, left_key, right_key):
    for part in sort_by:
        texts = (select_in_python(key, part, separator) for key in (left_key, right_key))
        left, right = (
            () if text is None else (parse_hadoop_number(text) if part.numeric else text,)
            for text in texts
        )
        if left != right:
            return 1 if (left > right) != part.reverse else -1
    return 0


@given(KEYS, PARTS, SEPARATORS)
def test_key_part_equals_the_python_reference(keys, part, separator):
    key_ranges = to_batch([(key, separator) for key in keys]).get_key_ranges()
    ranges, is_present = key_parts.KeyFields(key_ranges, separator).select(part)
    actual = [ranges.get_row(index) if is_present[index] else None for index in range(len(keys))]
    assert actual == [select_in_python(key, part, separator) for key in keys]


@given(KEYS, st.lists(PARTS, min_size=1, max_size=3), SEPARATORS)
def test_normalized_keys_sort_as_the_comparator_does(keys, sort_by, separator):
    normalized_keys = normalize_keys(to_ranges(keys), sort_by, separator).to_pylist()
    normalized_by_key = dict(zip(keys, normalized_keys, strict=True))
    comparator = cmp_to_key(partial(compare_keys, sort_by, separator))
    assert sorted(keys, key=normalized_by_key.get) == sorted(keys, key=comparator)
    for key, expected in normalized_by_key.items():
        assert normalize_keys(to_ranges([key]), sort_by, separator).to_pylist() == [expected]


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    "ascending_texts",
    [
        ["-1" + "0" * 300, "-" + "9" * 126, "-" + "9" * 125, "-10", "-9.5", "-9.05", "-9", "-.1"],
        ["-.1", "0", ".05", "0.5", ".55", "1", "9" * 125, "9" * 126, "1" + "0" * 300],
        ["", " 7", "+70", "0", "pear", "0.1", "2", "2e3", "3", "007", "7", "12g", "12kg", "12.5"],
    ],
)
def test_hadoop_numbers_are_ordered(ascending_texts, reverse):
    keys = to_ranges([text.encode() for text in ascending_texts])
    normalized_keys = normalize_keys(
        keys, [SortPart(field=1, numeric=True, reverse=reverse, hadoop_compatible=True)], b"\t"
    ).to_pylist()
    assert normalized_keys == sorted(set(normalized_keys), reverse=reverse)


@pytest.mark.parametrize(
    "equal_keys", [[b"0", b"-0", b"00", b"-0.0", b".0"], [b"2.5", b"02.500"], [b"7", b"7.0"]]
)
@pytest.mark.parametrize("is_hadoop", [False, True])
def test_padding_and_the_sign_of_zero_are_ignored(equal_keys, is_hadoop):
    normalized_keys = normalize_keys(
        to_ranges(equal_keys),
        [SortPart(field=1, numeric=True, hadoop_compatible=is_hadoop)],
        b"\t",
    )
    assert len(set(normalized_keys.to_pylist())) == 1
