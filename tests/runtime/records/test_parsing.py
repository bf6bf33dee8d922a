"""Line parsing against a plain Python reference, on arbitrary bytes."""

import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamjob_runtime.records import parsing
from streamjob_runtime.records.lines import align_to_lines
from tests.support.batches import arbitrary_bytes, separators, to_pairs, to_ranges


@pytest.fixture(autouse=True)
def use_tiny_batches(monkeypatch):
    monkeypatch.setattr(parsing, "BATCH_BYTES", 16)


def parse_in_python(text, separator, key_field_count):
    lines = re.split(rb"\r\n|\r|\n", text)
    for line in lines if lines[-1] else lines[:-1]:
        fields = line.split(separator, key_field_count)
        yield separator.join(fields[:key_field_count]), b"".join(fields[key_field_count:])


def split_into_chunks(text, chunk_bytes):
    chunks = (text[start : start + chunk_bytes] for start in range(0, len(text), chunk_bytes))
    return align_to_lines(chunks)


@given(arbitrary_bytes, separators, st.integers(1, 3), st.integers(1, 40))
def test_lines_are_split_as_in_hadoop(text, separator, field_count, chunk_bytes):
    chunks = split_into_chunks(text, chunk_bytes)
    batches = list(parsing.parse_batches(chunks, separator, field_count))
    expected = list(parse_in_python(text, separator, field_count))
    assert to_pairs(batches) == expected
    for new_separator in (b"\t", b"->"):
        converted = (batch.with_separator(new_separator) for batch in batches)
        actual_text = b"".join(chunk for batch in converted for chunk in batch.iter_text())
        assert actual_text == b"".join(k + new_separator + v + b"\n" for k, v in expected)


@given(arbitrary_bytes, separators, st.integers(1, 2), st.integers(1, 4000))
def test_deduplication_keeps_every_record(text, separator, field_count, window_bytes):
    text *= 3
    chunks = split_into_chunks(text, 23)
    batches = parsing.parse_deduplicated(chunks, separator, field_count, window_bytes)
    assert Counter(to_pairs(batches)) == Counter(parse_in_python(text, separator, field_count))


def test_duplicate_lines_are_stored_once():
    (batch,) = parsing.parse_deduplicated([b"a\t1\nb\t1\n" * 500], b"\t", 1, 1 << 20)
    assert len(batch) == 2
    assert Counter(to_pairs([batch])) == {(b"a", b"1"): 500, (b"b", b"1"): 500}


@given(st.lists(arbitrary_bytes, min_size=1, max_size=10), st.sampled_from([0, 8, 40]))
def test_words_are_the_zero_padded_bytes(rows, depth):
    columns = [words.tolist() for words in to_ranges(rows).iter_words(depth)]
    assert len(columns) == max(-(-(max(map(len, rows)) - depth) // 8), 0)
    for row_index, row in enumerate(rows):
        actual = b"".join(column[row_index].to_bytes(8) for column in columns)
        assert actual == row[depth:].ljust(len(actual), b"\0")
