"""The splits of a compressed file contain exactly the records of the uncompressed file."""

import bz2
import contextlib
import gzip
import lzma
import random
import zlib
from compression import zstd
from functools import partial
from itertools import pairwise
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamjob_api.errors import JobError
from streamjob_runtime import compression
from streamjob_runtime.inputs import bzip2_blocks, bzip2_markers, content_cursor
from streamjob_runtime.inputs.file_reader import FileReader
from streamjob_runtime.inputs.formats import compressed_splits, tables
from streamjob_runtime.storage import filesystem
from tests.support.inputs import PlannedInput, assert_job_error, write_files

COMPRESSORS = {
    ".gz": partial(gzip.compress, mtime=0),
    ".bz2": partial(bz2.compress, compresslevel=1),
    ".deflate": zlib.compress,
    ".zst": partial(zstd.compress, options={zstd.CompressionParameter.checksum_flag: 1}),
    ".xz": partial(lzma.compress, preset=0),
}
TEXT = b"".join(b"%d\n" % number for number in random.Random(1).choices(range(10**9), k=45_000))
XML_TAGS = {"begin": "<a>", "end": "</a>", "unbalanced": "ignore"}
INPUT_FIELDS = [
    {},
    {"withKey": True},
    {"delimiter": ";;"},
    {"delimiter": "a;a", "withKey": True},
    {"skipLinesFrom": 4},
    {"format": "keyValue", "keySeparator": ";"},
    {"format": "xml", "xml": XML_TAGS},
    {"encoding": "utf-16", "withKey": True},
    {"encoding": "cp1252"},
    {"header": "skip"},
    {"header": "skip", "quoting": "none", "withKey": True},
    {"header": "skip", "encoding": "utf-16"},
    {"quoting": "csv", "withKey": True},
    {"quoting": "csv", "format": "keyValue", "keySeparator": ","},
    {"linesPerTask": 2},
]
TOKENS = ["\n", "\n", "\r", "\r\n", ";", ";;", "a", "a;", "é", ",", ',"x\ny",', "<a>", "</a>"]
texts = st.lists(st.sampled_from(TOKENS), min_size=5, max_size=60).map("".join)
parametrize_suffix = pytest.mark.parametrize("suffix", COMPRESSORS)


@pytest.fixture(scope="module")
def module_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("compressed")


def plan_file(directory, name, data, input_fields=None, **fields):
    write_files(directory, {name: data})
    return PlannedInput(directory, {"path": name, **(input_fields or {})}, **fields)


@contextlib.contextmanager
def use_buffer_size(size):
    with (
        mock.patch.object(filesystem, "CHUNK_BYTES", size),
        mock.patch.object(compression, "CHUNK_BYTES", size),
        mock.patch.object(content_cursor, "_HISTORY_BYTES", size),
        mock.patch.object(compressed_splits, "_SCAN_BYTES", size),
        mock.patch.object(bzip2_blocks, "_SCAN_BYTES", 8 * size),
        mock.patch.object(tables, "_find_header_below_title", return_value=None),
    ):
        yield


@parametrize_suffix
@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    texts,
    st.sampled_from(INPUT_FIELDS),
    st.lists(st.integers(0, 100), max_size=5),
    st.integers(5, 40),
    st.integers(1, 30),
    st.randoms(use_true_random=True),
)
def test_records_equal_those_of_uncompressed_file(
    module_directory, suffix, text, input_fields, member_offsets, split_size, buffer_size, generator
):
    data = text.encode(input_fields.get("encoding", "utf-8"))
    offsets = [0, *sorted(member_offsets), None]
    stored = b"".join(COMPRESSORS[suffix](data[start:end]) for start, end in pairwise(offsets))
    with use_buffer_size(1 << 20):
        expected = plan_file(module_directory, "in", data, input_fields)
        expected_text, expected_pairs = b"".join(expected.read_texts()), expected.read_pairs()
        actual = plan_file(
            module_directory, f"in{suffix}", stored, input_fields, splitSize=split_size
        )
        actual_texts = actual.read_texts()
    assert b"".join(actual_texts) == expected_text
    with use_buffer_size(buffer_size):
        if input_fields.get("withKey"):
            assert actual.read_pairs() == expected_pairs
        # A split has the same records on any worker, whichever splits that worker read before.
        content_cursor._cached_cursors.clear()
        indices = generator.sample(range(len(actual.splits)), len(actual.splits))
        actual.splits = [actual.splits[index] for index in indices]
        assert actual.read_texts() == [actual_texts[index] for index in indices]


@parametrize_suffix
def test_large_stream_is_divided_among_splits(tmp_path, suffix):
    stored = COMPRESSORS[suffix](TEXT)
    actual_texts = plan_file(tmp_path, f"in{suffix}", stored, splitSize=30_001).read_texts()
    assert b"".join(actual_texts) == TEXT
    assert max(map(len, actual_texts)) < len(TEXT) // 3


@pytest.mark.parametrize("suffix", [".gz", ".bz2"])
def test_header_is_repeated_for_each_split(tmp_path, suffix):
    stored = COMPRESSORS[suffix](b"number\n" + TEXT)
    planned_input = plan_file(
        tmp_path, f"in.csv{suffix}", stored, {"header": "repeat"}, splitSize=60_000
    )
    rows = [text.partition(b"\n") for text in planned_input.read_texts()]
    assert [header for header, _, _ in rows] == [b"number"] * 4
    assert b"".join(body for _, _, body in rows) == TEXT


@pytest.mark.parametrize("name", ["in.gz", "in.zst", "in.csv.gz"])
def test_adjacent_splits_decompress_each_byte_once(tmp_path, name):
    stored = COMPRESSORS[name[name.rindex(".") :]](TEXT)
    planned_input = plan_file(tmp_path, name, stored, splitSize=20_000)
    with mock.patch.object(
        FileReader, "create_decompressor", autospec=True, side_effect=FileReader.create_decompressor
    ) as create_decompressor:
        assert b"".join(planned_input.read_texts()) == TEXT
    assert create_decompressor.call_count == 1


@parametrize_suffix
@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.randoms(use_true_random=True), st.booleans(), st.integers(10, 80))
def test_damaged_file_fails_if_it_fails_unsplit(
    module_directory, suffix, generator, is_truncated, split_size
):
    stored = bytearray().join(
        COMPRESSORS[suffix](TEXT[start : start + 50]) for start in (0, 50, 99)
    )
    index = generator.randrange(len(stored))
    if is_truncated:
        del stored[index:]
    else:
        stored[index] ^= 1 << generator.randrange(8)

    def read_text(size):
        with contextlib.suppress(JobError):
            planned_input = plan_file(module_directory, f"in{suffix}", stored, splitSize=size)
            return b"".join(planned_input.read_texts())

    assert read_text(split_size) == read_text(len(stored) + 1)


@parametrize_suffix
@pytest.mark.parametrize("removed_bytes", [1, 5000])
def test_truncated_stream_fails(tmp_path, suffix, removed_bytes):
    stored = COMPRESSORS[suffix](TEXT)[:-removed_bytes]
    with assert_job_error("TruncatedArchive"):
        plan_file(tmp_path, f"in{suffix}", stored, splitSize=50_000).read_texts()


@pytest.mark.parametrize(("suffix", "index"), [(".gz", -6), (".bz2", -2), (".bz2", 100_000)])
def test_wrong_checksum_fails(tmp_path, suffix, index):
    stored = bytearray(COMPRESSORS[suffix](TEXT))
    stored[index] ^= 1
    with assert_job_error("CorruptArchive"):
        plan_file(tmp_path, f"in{suffix}", stored, splitSize=50_000).read_texts()


def test_bzip2_stream_crc_is_verified_without_sequential_decompression(tmp_path):
    stored = COMPRESSORS[".bz2"](TEXT) * 2
    planned_input = plan_file(tmp_path, "in.bz2", stored, splitSize=50_000)
    with mock.patch.object(compression, "StreamDecompressor", None), use_buffer_size(9001):
        assert b"".join(planned_input.read_texts()) == TEXT * 2


@pytest.mark.parametrize("magic", [bzip2_markers.BLOCK_MAGIC, bzip2_markers.END_MAGIC])
@pytest.mark.parametrize("split_size", [9, 16, 40])
def test_false_bzip2_marker_is_ignored(tmp_path, magic, split_size):
    # A block lists the byte values that it uses as a bitmap, here for the values from 32 to 79.
    alphabet = bytes(32 + index for index in range(48) if magic >> (47 - index) & 1)
    member = bz2.compress(alphabet + b"\n" + alphabet)
    stored = member * 3
    assert len(bzip2_markers.find_markers(member, 0)) == 3
    planned_input = plan_file(tmp_path, "in.bz2", stored, splitSize=split_size)
    assert b"".join(planned_input.read_texts()) == bz2.decompress(stored) + b"\n"


def test_signature_of_split_file_is_validated_during_planning(tmp_path):
    with assert_job_error("BinaryInput", "a zip archive"):
        plan_file(tmp_path, "in.gz", gzip.compress(b"PK\3\4\0" + TEXT[:999]), splitSize=100)


@pytest.mark.parametrize(
    ("setting", "suffix", "is_split"),
    [("bzip2", ".gz", False), ("bzip2", ".bz2", True), ("none", ".bz2", False)],
)
def test_split_compressed_selects_formats(tmp_path, setting, suffix, is_split):
    stored = COMPRESSORS[suffix](TEXT[:999])
    input_fields = {"splitCompressed": setting}
    planned_input = plan_file(tmp_path, f"in{suffix}", stored, input_fields, splitSize=100)
    assert (len(planned_input.splits) > 1) == is_split


@pytest.mark.parametrize(
    ("mapper", "is_block_range"),
    [
        ("cat", True),
        ({"builtin": "words"}, True),
        ({"builtin": "fields", "select": {"key": [1]}}, False),
    ],
)
def test_bzip2_is_read_by_block_unless_mapper_reads_offsets(tmp_path, mapper, is_block_range):
    stored = bz2.compress(TEXT[:999])
    planned_input = plan_file(tmp_path, "in.bz2", stored, mapper=mapper, splitSize=100)
    assert {split.is_block_range for split in planned_input.splits} == {is_block_range}


def test_split_count_of_gzip_file_is_bounded(tmp_path):
    assert len(plan_file(tmp_path, "in.gz", gzip.compress(TEXT), splitSize=1).splits) <= 128


@pytest.mark.parametrize("suffix", [".gz", ".bz2"])
@pytest.mark.parametrize(("file_count", "split_count"), [(1, 16), (16, 16)])
def test_files_are_split_only_if_there_are_few(tmp_path, suffix, file_count, split_count):
    for index in range(file_count):
        with (tmp_path / f"{index}{suffix}").open("wb") as file:
            file.write(COMPRESSORS[suffix](TEXT[:9999]))
            file.truncate(32 << 20)
    assert len(PlannedInput(tmp_path, {"path": f"*{suffix}"}).splits) == split_count
