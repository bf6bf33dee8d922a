"""The encoding of records on stdin, on stdout and in part files."""

import struct
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamjob_api.errors import JobError
from streamjob_runtime.framing import streams
from streamjob_runtime.records import arrays
from streamjob_runtime.records.batch import KeyValueBatch


def encode_sized(data):
    return struct.pack(">i", len(data)) + data


def encode_string(text):
    return b"\7" + encode_sized(text.encode())


def encode_integer(value):
    return struct.pack(">bi", 3, value)


def encode_container(code, count, members):
    return struct.pack(">bi", code, count) + b"".join(members)


def create_single_record_batches(key, value, multiplicity=1):
    keys, values = arrays.from_list([key]), arrays.from_list([value])
    return [KeyValueBatch.from_pairs(keys, values, b"\t", np.array([multiplicity]))]


ITEM_STRATEGIES = {
    "rawBytes": st.binary(max_size=9).map(encode_sized),
    "typedBytes": st.recursive(
        st.text(max_size=4).map(encode_string) | st.integers(-1, 300).map(encode_integer),
        lambda inner: st.lists(inner, max_size=3).flatmap(
            lambda items: st.sampled_from(
                [encode_container(8, len(items), items), b"\x09" + b"".join(items) + b"\xff"]
            )
        ),
        max_leaves=4,
    ),
}


@pytest.mark.parametrize("framing", ITEM_STRATEGIES)
@given(data=st.data(), boundaries=st.lists(st.integers(0, 80)))
def test_binary_round_trip_is_independent_of_chunking(framing, data, boundaries):
    pairs = data.draw(
        st.lists(st.tuples(ITEM_STRATEGIES[framing], ITEM_STRATEGIES[framing]), max_size=5)
    )
    stream = b"".join(key + value for key, value in pairs)
    chunks = [stream[start:end] for start, end in pairwise([0, *sorted(boundaries), len(stream)])]
    batches = list(streams.decode_records(chunks, framing, b"\t", 1))
    assert sum(map(len, batches)) == len(pairs)
    assert b"".join(streams.encode_records(batches, framing, b"\t", framing)) == stream


@pytest.mark.parametrize(
    ("framing", "stream"),
    [
        ("rawBytes", encode_sized(b"key")),
        ("rawBytes", b"plain\ttext\n"),
        ("typedBytes", encode_string("key") + b"\3\0"),
        ("typedBytes", b"\x1fx"),
    ],
)
def test_corrupt_stream_is_rejected(framing, stream):
    with pytest.raises(JobError) as raised:
        list(streams.decode_records([stream], framing, b"\t", 1))
    assert raised.value.failure.reason == "BadFraming"


def test_key_only_lines_are_not_split():
    batches = list(streams.decode_records([b"a\tb\r", b"\n\nc"], "keyOnly", b"\t", 1))
    assert b"".join(streams.format_part_lines(batches, b"\t", "keyOnly")) == b"a\tb\n\nc\n"


@pytest.mark.parametrize(
    ("framing", "source_encoding", "key", "expected"),
    [
        ("text", "text", b"k", b"k::v\n"),
        ("text", "keyOnly", b"k", b"k::(null)\n"),
        ("keyOnly", "offsets", b"12", b"12\n"),
        ("typedBytes", "text", b"k", encode_string("k") + encode_string("v")),
        ("typedBytes", "offsets", b"12", struct.pack(">bq", 4, 12) + encode_string("v")),
        ("typedBytes", "rawBytes", b"k", b"\0" + encode_sized(b"k") + b"\0" + encode_sized(b"v")),
        ("rawBytes", "offsets", b"12", encode_sized(struct.pack(">q", 12)) + encode_sized(b"\1v")),
        ("rawBytes", "text", b"k" * 127, encode_sized(b"\x7f" + b"k" * 127) + encode_sized(b"\1v")),
        (
            "rawBytes",
            "text",
            b"k" * 128,
            encode_sized(b"\x8f\x80" + b"k" * 128) + encode_sized(b"\1v"),
        ),
        (
            "rawBytes",
            "text",
            b"k" * 256,
            encode_sized(b"\x8e\1\0" + b"k" * 256) + encode_sized(b"\1v"),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_stdin_encoding(framing, source_encoding, key, expected):
    assert (
        b"".join(
            streams.encode_records(
                create_single_record_batches(key, b"v", 2), framing, b"::", source_encoding
            )
        )
        == expected * 2
    )


@pytest.mark.parametrize(
    ("item", "text"),
    [
        (b"\0" + encode_sized(b"\1\xfe"), "01fe"),
        (b"\1\xff", "-1"),
        (b"\2\1", "true"),
        (struct.pack(">bq", 4, 2**40), "1099511627776"),
        (struct.pack(">bf", 5, 0.1), "0.1"),
        (struct.pack(">bf", 5, 1234567), "1234567.0"),
        (struct.pack(">bd", 6, 1e7), "1.0E7"),
        (
            encode_container(8, 2, [encode_string("é"), b"\x09" + encode_integer(1) + b"\xff"]),
            "[é, [1]]",
        ),
        (
            encode_container(
                10,
                2,
                [encode_integer(10), encode_string("x"), encode_integer(9), encode_string("y")],
            ),
            "{9=y, 10=x}",
        ),
    ],
)
def test_typed_bytes_are_formatted_as_text(item, text):
    chunks = streams.format_part_lines(
        create_single_record_batches(encode_string("k"), item), b"\t", "typedBytes"
    )
    assert b"".join(chunks).decode() == f"k\t{text}\n"


def test_raw_bytes_are_formatted_as_hex():
    assert (
        b"".join(
            streams.format_part_lines(create_single_record_batches(b"ab", b""), b"\t", "rawBytes")
        )
        == b"61 62\t\n"
    )


def test_trim_omits_separator_only_before_empty_value():
    batches = streams.decode_records([b"a\nb\tc\t\n\n"], "text", b"\t", 1)
    assert b"".join(streams.format_part_lines(batches, b",", "text", trim=True)) == b"a\nb,c\t\n\n"
