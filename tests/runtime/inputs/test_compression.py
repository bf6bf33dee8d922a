import bz2
import gzip
import random
import zlib

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamjob_runtime.compression import SUFFIXES, compress_writes, decompress_chunks
from streamjob_runtime.storage.base import CHUNK_BYTES
from tests.support.inputs import assert_job_error

TEXT = b"".join(
    b"%d\tline\n" % number for number in random.Random(1).choices(range(10**5), k=30_000)
)
parametrize_codec = pytest.mark.parametrize("codec", SUFFIXES)


def split_into_chunks(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def compress_bytes(data, codec, size=CHUNK_BYTES):
    compressed_chunks = []
    with compress_writes(compressed_chunks.append, codec) as write:
        for chunk in split_into_chunks(data, size):
            write(memoryview(chunk))
    return b"".join(compressed_chunks)


def decompress_bytes(data, suffix, size=CHUNK_BYTES):
    return b"".join(decompress_chunks(f"file{suffix}", split_into_chunks(data, size)))


def build_hadoop_block(codec, *texts):
    frames = [pa.compress(text, codec, asbytes=True) for text in texts]
    return sum(map(len, texts)).to_bytes(4) + b"".join(
        len(frame).to_bytes(4) + frame for frame in frames
    )


@parametrize_codec
@given(st.lists(st.binary(max_size=50), min_size=1, max_size=3), st.integers(1, 40))
def test_concatenated_streams_round_trip(codec, texts, chunk_size):
    concatenated = b"".join(compress_bytes(text, codec) for text in texts)
    assert decompress_bytes(concatenated, SUFFIXES[codec].upper(), chunk_size) == b"".join(texts)


@parametrize_codec
def test_output_is_independent_of_write_sizes(codec):
    assert compress_bytes(TEXT, codec, 999) == compress_bytes(TEXT, codec)
    assert decompress_bytes(compress_bytes(TEXT, codec), SUFFIXES[codec]) == TEXT


@pytest.mark.parametrize(
    ("codec", "reference_module"), [("gzip", gzip), ("bzip2", bz2), ("deflate", zlib)]
)
@pytest.mark.parametrize("text", [b"", TEXT], ids=["empty", "text"])
def test_interoperates_with_standard_library(codec, reference_module, text):
    assert reference_module.decompress(compress_bytes(text, codec)) == text
    assert decompress_bytes(reference_module.compress(text), SUFFIXES[codec]) == text


def test_zstd_interoperates_with_arrow():
    assert pa.decompress(compress_bytes(TEXT, "zstd"), len(TEXT), "zstd", asbytes=True) == TEXT
    assert decompress_bytes(pa.compress(TEXT, "zstd", asbytes=True), ".zst") == TEXT


def test_snappy_uses_hadoop_block_framing():
    assert compress_bytes(b"abc", "snappy") == build_hadoop_block("snappy", b"abc")
    assert compress_bytes(b"", "snappy") == bytes(4)


@pytest.mark.parametrize(("suffix", "codec"), [(".snappy", "snappy"), (".lz4", "lz4_raw")])
def test_hadoop_block_with_multiple_frames(suffix, codec):
    data = build_hadoop_block(codec, TEXT[:70_001], TEXT[70_001:], b"x") + build_hadoop_block(
        codec, b"y"
    )
    assert decompress_bytes(data + bytes(4), suffix, 1000) == TEXT + b"xy"


@parametrize_codec
@pytest.mark.parametrize("extra_bytes", [0, 1])
def test_decompressed_chunk_size_is_bounded(codec, extra_bytes):
    size = 4 * CHUNK_BYTES + extra_bytes
    sizes = list(map(len, decompress_chunks(SUFFIXES[codec], [compress_bytes(bytes(size), codec)])))
    assert sum(sizes) == size
    assert max(sizes) <= CHUNK_BYTES


@parametrize_codec
def test_every_truncation_is_detected(codec):
    data = compress_bytes(TEXT[:300], codec)
    for size in range(codec == "snappy", len(data)):
        with assert_job_error("TruncatedArchive", f"file{SUFFIXES[codec]} is truncated"):
            decompress_bytes(data[:size], SUFFIXES[codec])


@pytest.mark.parametrize("suffix", [*SUFFIXES.values(), ".lz4"])
def test_uncompressed_data_with_suffix_is_rejected(suffix):
    with assert_job_error("CorruptArchive", f"file{suffix} is not valid"):
        decompress_bytes(b"just some plain text\n", suffix)


@pytest.mark.parametrize("codec", ["gzip", "bzip2", "deflate", "zstd"])
def test_bit_flip_is_detected(codec):
    data = bytearray(compress_bytes(TEXT, codec))
    data[len(data) // 2] ^= 1
    with assert_job_error("CorruptArchive"):
        decompress_bytes(bytes(data), SUFFIXES[codec])


def test_file_without_suffix_is_not_decompressed():
    assert decompress_bytes(b"\x1f\x8b", ".gz/part") == b"\x1f\x8b"
