"""For any split size and chunk size, a file's records equal those of a sequential scan."""

import codecs
import contextlib
import gzip
import re
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamjob_runtime.inputs import file_reader
from streamjob_runtime.inputs.formats import csv, tables
from streamjob_runtime.storage import filesystem
from tests.support.inputs import PlannedInput

BOM = codecs.BOM_UTF8
sizes = st.integers(1, 12)
delimiters = st.sampled_from([None, None, None, ";", ";;", "\n\n", "\r\n", "a;a", "a;", "é"])
tokens = st.sampled_from([b"\n", b"\r", b"\r\n", b";", b";;", b"a", b"\t", BOM, "é".encode()])
files = st.lists(tokens | tokens | st.binary(max_size=3), max_size=24).map(b"".join)
files = files.filter(lambda data: not data.startswith((b"\xff\xfe", b"\xfe\xff")))
# Random bytes are not a table, so these tests use the first line as the header.
LITERAL_LINES = {"quoting": "none", "blankRows": "keep"}
extended_settings = settings(max_examples=200, deadline=None)


def scan_records(data, delimiter):
    """Return each record's offset, text, and length including its delimiter."""
    ending = re.escape(delimiter.encode()) if delimiter else rb"\r\n|\r|\n"
    offset, records = len(BOM) * data.startswith(BOM), []
    while offset < len(data):
        match = re.compile(rb"(.*?)(?:%b|\Z)" % ending, re.DOTALL).match(data, offset)
        records.append((offset if records else 0, match[1], len(match[0])))
        offset = match.end()
    return records


def as_lines(records):
    return b"".join(text + b"\n" for _, text, _ in records)


@pytest.fixture(scope="module")
def plan_input(tmp_path_factory):
    directory = tmp_path_factory.mktemp("input")

    @contextlib.contextmanager
    def plan_data(data, chunk_size, split_size, path="in", **input_fields):
        (directory / path).write_bytes(gzip.compress(data) if path.endswith(".gz") else data)
        with (
            mock.patch.object(filesystem, "CHUNK_BYTES", chunk_size),
            mock.patch.object(tables, "_find_header_below_title", return_value=None),
            mock.patch.object(file_reader, "_PROBE_BYTES", 1),
            mock.patch.object(csv, "_HEADER_SCAN_BYTES", 1),
        ):
            yield PlannedInput(directory, {"path": path, **input_fields}, splitSize=split_size)

    return plan_data


@extended_settings
@given(files, sizes, sizes, delimiters, st.sampled_from(["in", "in", "in.gz"]), st.none() | sizes)
def test_lines_and_offsets(plan_input, data, chunk_size, split_size, delimiter, path, limit):
    expected = [record for record in scan_records(data, delimiter) if record[2] < (limit or 1000)]
    with plan_input(
        data, chunk_size, split_size, path, delimiter=delimiter, skipLinesFrom=limit
    ) as planned_input:
        assert b"".join(planned_input.read_texts()) == as_lines(expected)
        assert planned_input.count_records() == len(expected)
        assert planned_input.read_pairs() == [
            (b"%d" % offset, text) for offset, text, _ in expected
        ]


@given(st.text("a;", min_size=8, max_size=30), sizes, sizes, st.sampled_from([";;", "a;a", ";;;"]))
def test_self_overlapping_delimiters(plan_input, text, chunk_size, split_size, delimiter):
    with plan_input(text.encode(), chunk_size, split_size, delimiter=delimiter) as planned_input:
        assert b"".join(planned_input.read_texts()) == as_lines(
            scan_records(text.encode(), delimiter)
        )


@given(files, sizes, sizes)
def test_line_at_boundary_belongs_to_preceding_split(plan_input, data, chunk_size, split_size):
    records = scan_records(data, None)
    with plan_input(data, chunk_size, split_size) as planned_input:
        assert planned_input.read_texts() == [
            as_lines(record for record in records if (split.start or -1) < record[0] <= split.end)
            for split in planned_input.splits
        ]


@extended_settings
@given(files, sizes, sizes, delimiters)
def test_headers(plan_input, data, chunk_size, split_size, delimiter):
    records = scan_records(data, delimiter)
    header, body = as_lines(records[:1]), as_lines(records[1:])
    with plan_input(
        data, chunk_size, split_size, delimiter=delimiter, header="skip", **LITERAL_LINES
    ) as planned_input:
        assert b"".join(planned_input.read_texts()) == body
        assert planned_input.read_pairs() == [
            (b"%d" % offset, text) for offset, text, _ in records[1:]
        ]
    with plan_input(
        data, chunk_size, split_size, delimiter=delimiter, header="repeat", **LITERAL_LINES
    ) as planned_input:
        texts = planned_input.read_texts()
    assert all(text.startswith(header) for text in texts)
    assert b"".join(text.removeprefix(header) for text in texts) == body


@extended_settings
@given(files, sizes, st.integers(1, 4), delimiters, st.sampled_from(["in", "in.gz"]), st.booleans())
def test_lines_per_task(plan_input, data, chunk_size, line_count, delimiter, path, has_header):
    records = scan_records(data, delimiter)
    header, body = records[:has_header], records[has_header:]
    expected = [
        as_lines(header + body[index : index + line_count])
        for index in range(0, len(body), line_count)
    ]
    input_fields = {"delimiter": delimiter, "header": "repeat" if has_header else None}
    with plan_input(
        data, chunk_size, 1000, path, linesPerTask=line_count, **input_fields, **LITERAL_LINES
    ) as planned_input:
        assert planned_input.read_texts() == (expected or [as_lines(header)] * len(header))
        assert len(planned_input.tasks) == len(planned_input.splits)


@given(files, sizes, sizes, delimiters, st.sampled_from(["\t", ";;"]))
def test_key_value(plan_input, data, chunk_size, split_size, delimiter, separator):
    expected = [
        text.partition(separator.encode())[::2] for _, text, _ in scan_records(data, delimiter)
    ]
    input_fields = {"format": "keyValue", "keySeparator": separator, "delimiter": delimiter}
    with plan_input(data, chunk_size, split_size, **input_fields) as planned_input:
        assert planned_input.read_pairs() == expected
        assert b"".join(planned_input.read_texts()) == b"".join(
            value + b"\n" for _, value in expected
        )


@extended_settings
@given(
    st.lists(
        st.sampled_from(["<a>", "</a>", "<a", "/>", ">", "--", "-", "x", "\r\n"]), max_size=20
    ),
    sizes,
    sizes,
    st.sampled_from([("<a>", "</a>"), ("<a", "/>"), ("<a>", ">"), ("--", "--"), ("x", "--")]),
    st.none() | st.integers(1, 3),
)
def test_xml(plan_input, fragments, chunk_size, split_size, tags, lines_per_task):
    data, (begin, end) = "".join(fragments).encode(), tags
    expected = re.findall(f"{begin}.*?{end}".encode(), data, re.DOTALL)
    xml = {"begin": begin, "end": end, "unbalanced": "ignore"}
    input_fields = {"format": "xml", "xml": xml, "linesPerTask": lines_per_task}
    with plan_input(data, chunk_size, split_size, **input_fields) as planned_input:
        assert planned_input.read_pairs() == [(record, b"") for record in expected]
        assert b"".join(planned_input.read_texts()) == b"".join(
            record + b"\n" for record in expected
        )
