"""The default `numeric` order, compared with Python's exact decimals."""

import re
from decimal import Decimal
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamjob_api.errors import JobError
from streamjob_api.v1alpha1.keys import SortPart
from streamjob_runtime.records import arrays
from streamjob_runtime.shuffle import hashing
from streamjob_runtime.sort.normalized_keys import normalize_keys
from tests.support.batches import to_ranges

NUMBER_PATTERN = r" *[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})? *"
NUMBERS = st.one_of(
    st.from_regex(NUMBER_PATTERN, fullmatch=True),
    st.integers(0, 10**70).map(str),
    st.floats(allow_nan=False).map(repr),
    st.sampled_from(
        ["0", "-0.0", "0e9", "10", "1e1", "-Infinity", "1e-63", "1e-64", "1e60", "1e61"]
    ),
)


def compute_ranks(keys, reverse=False):
    sort_by = [SortPart(field=1, numeric=True, reverse=reverse), SortPart(field=2)]
    return normalize_keys(to_ranges([key.encode() for key in keys]), sort_by, b"\t").to_pylist()


@given(st.lists(st.tuples(NUMBERS, st.sampled_from("09z")), min_size=1, max_size=10), st.booleans())
def test_ranks_compare_as_exact_values(rows, reverse):
    keys = ["\t".join(row) for row in rows]
    values = [(Decimal(n).copy_negate() if reverse else Decimal(n), text) for n, text in rows]
    actual = compute_ranks(keys, reverse)
    for left, right in combinations(range(len(rows)), 2):
        assert (actual[left] < actual[right]) == (values[left] < values[right])
        assert (actual[left] == actual[right]) == (values[left] == values[right])
    assert actual == [compute_ranks([key], reverse)[0] for key in keys]


@given(st.lists(st.text("01+-.eE x", max_size=5), min_size=1, max_size=3))
def test_only_numbers_are_accepted(texts):
    invalid_texts = [text for text in texts if not re.fullmatch(NUMBER_PATTERN, text)]
    if invalid_texts:
        with pytest.raises(JobError, match=re.escape(f"the key {invalid_texts[0]!r}")):
            compute_ranks(texts)
    else:
        assert len(compute_ranks(texts)) == len(texts)


@pytest.mark.parametrize(
    "text", ["", "nan", "12kg", "1,000", "0x10", "1e", "1e1.5", "1.2.3", "--1", "1 2", "é", "."]
)
def test_non_number_is_a_bad_value(text):
    with pytest.raises(JobError, match=re.escape(f"the key {text!r}")) as raised:
        compute_ranks(["1", text, "2"])
    assert raised.value.failure.reason == "BadValue"


@pytest.mark.parametrize("key", [b"a", b"", b"1.5", b"9" * 20, b"\xff"])
def test_integer_hash_rejects_other_keys(key):
    with pytest.raises(JobError, match=re.escape(repr(key.decode(errors="backslashreplace")))):
        hashing.hash_integers(arrays.from_list([b"1", b"2", key, b"3"]))
