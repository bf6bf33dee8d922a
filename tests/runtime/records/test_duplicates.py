"""Duplicate counting and expansion, compared with Python's Counter."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamjob_runtime.records import arrays, batch, parsing
from streamjob_runtime.records.duplicates import LineCounter

# Lengths around each multiple of the word size, and NUL bytes that resemble padding.
LINES = st.builds(
    lambda byte, length, suffix: byte * length + suffix + b"\n",
    st.sampled_from([b"a", b"\0", b"\xff"]),
    st.sampled_from([0, 6, 7, 14, 15, 23, 30, 31, 40]),
    st.sampled_from([b"", b"\0", b"b", b"bc"]),
)
LINE_LISTS = st.lists(LINES, min_size=1, max_size=40)


@given(LINE_LISTS, st.lists(LINE_LISTS, min_size=1, max_size=4), st.sampled_from([1, 200, 1 << 16]))
def test_counts_are_exact_and_in_order_of_first_occurrence(sample, chunks, memory):
    counter = LineCounter(arrays.from_list(sample), memory)
    for chunk in chunks:
        counter.add_lines(arrays.from_list(chunk))
    lines, counts = counter.get_counts()
    expected = Counter(line for chunk in chunks for line in chunk)
    assert list(zip(lines.to_pylist(), counts, strict=True)) == list(expected.items())


@pytest.mark.parametrize("prefix", [b"", b"x" * 50])
def test_distinct_lines_after_duplicates_do_not_accumulate(prefix, monkeypatch):
    monkeypatch.setattr(parsing, "BATCH_BYTES", 1000)
    window_bytes = 20_000
    chunks = [(prefix + b"a\n") * 500, *(prefix + b"%d\n" % index for index in range(20_000))]
    batches = list(parsing.parse_deduplicated(chunks, b"\t", 1, window_bytes))
    assert sum(part.count_records() for part in batches) == 20_500
    assert max(part.get_byte_size() for part in batches) < 2 * window_bytes


@given(st.lists(st.tuples(LINES, st.integers(1, 200)), min_size=1, max_size=10))
def test_rows_are_repeated_in_bounded_chunks(rows):
    lines, counts = zip(*rows, strict=True)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(batch, "_TEXT_CHUNK_BYTES", 32)
        chunks = list(batch.repeat_rows(arrays.from_list(lines), np.array(counts)))
    assert b"".join(chunks) == b"".join(line * count for line, count in rows)
    assert all(0 < len(chunk) <= 32 + max(32, *map(len, lines)) for chunk in chunks)
