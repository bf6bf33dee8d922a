import bz2
import gzip
import io
import lzma
import random
import tarfile
import zipfile
import zlib

import pyarrow as pa
import pytest
from pyarrow import feather, orc, parquet

from streamjob_runtime.compression import compress_writes
from tests.support.inputs import PlannedInput, assert_job_error, write_files

SHORT_TEXT = b"row 1\nrow 2\n"
LONG_TEXT = b"".join(
    b"row %d\n" % number for number in random.Random(1).choices(range(10**6), k=5000)
)


def compress(data, codec):
    if codec == "xz":
        return lzma.compress(data)
    if codec == "lz4":
        frame = pa.compress(data, "lz4_raw", asbytes=True)
        return len(data).to_bytes(4) + len(frame).to_bytes(4) + frame
    chunks = []
    with compress_writes(chunks.append, codec) as write:
        write(data)
    return b"".join(chunks)


def create_tar(mode):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        archive.addfile(tarfile.TarInfo("a.txt"), io.BytesIO())
    return buffer.getvalue()


def create_zip():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("a.txt", SHORT_TEXT)
    return buffer.getvalue()


def serialize_table(write_table, **options):
    buffer = io.BytesIO()
    write_table(pa.table({"name": ["a", "b"] * 500, "size": range(1000)}), buffer, **options)
    return buffer.getvalue()


def read_file(directory, data, name="in", split_size=1 << 20, **fields):
    write_files(directory, {name: data})
    return b"".join(
        PlannedInput(directory, {"path": name, **fields}, splitSize=split_size).read_texts()
    )


@pytest.mark.parametrize("text", [SHORT_TEXT, LONG_TEXT], ids=["short", "long"])
@pytest.mark.parametrize("codec", ["gzip", "bzip2", "zstd", "xz", "deflate", "snappy", "lz4"])
def test_compressed_file_without_suffix_needs_compression(tmp_path, codec, text):
    with assert_job_error("BinaryInput", f"contains {codec} data"):
        read_file(tmp_path, compress(text, codec))
    assert read_file(tmp_path, compress(text, codec), split_size=10, compression=codec) == text


BINARY_FILES = {
    "a.tar": (lambda: create_tar("w"), "tar"),
    "a.tar.gz": (lambda: create_tar("w:gz"), "tar"),
    "a.tgz": (lambda: create_tar("w:gz"), "tar"),
    "a.csv": (create_zip, "xlsx"),
    "twice.gz": (lambda: gzip.compress(gzip.compress(SHORT_TEXT)), "gzip"),
    "parquet": (lambda: serialize_table(parquet.write_table), "Parquet"),
    "orc": (lambda: serialize_table(orc.write_table), "ORC"),
    "orc-zlib": (lambda: serialize_table(orc.write_table, compression="zlib"), "ORC"),
    "feather": (lambda: serialize_table(feather.write_feather), "Arrow"),
    "avro": (lambda: b"Obj\x01\x04\x14avro.codec\x08null", "Avro"),
    "seq": (lambda: b"SEQ\x06" + b"\x19org.apache.hadoop.io.Text" * 2, "SequenceFile"),
    "lz4-frame": (lambda: pa.compress(SHORT_TEXT, "lz4", asbytes=True), "LZ4"),
}


@pytest.mark.parametrize("name", BINARY_FILES)
def test_binary_file_is_read_only_as_whole_file(tmp_path, name):
    create_data, description = BINARY_FILES[name]
    data = create_data()
    with assert_job_error("BinaryInput", description):
        read_file(tmp_path, data, name)
    assert read_file(tmp_path, data, name, format="wholeFile") == data


def test_large_binary_file_is_rejected_during_planning(tmp_path):
    write_files(tmp_path, {"in": bz2.compress(LONG_TEXT)})
    with assert_job_error("BinaryInput"):
        PlannedInput(tmp_path, {"path": "in"}, splitSize=100)


@pytest.mark.parametrize(
    "line",
    [
        b"PAR1,PAR2",
        b"ORC\nELF",
        b"ORC\x01Orca\x011",
        b"SEQ\t1",
        b"Obj\x01name",
        b"BZh91AY&SY",
        b"PK,name",
        b"x^2 caf\xe9",
        b"%PDF-1.4 is a version",
        b"a" * 257 + b"ustar",
        b"name\0\nvalue\0\nother\0",
    ],
)
def test_text_that_resembles_a_signature_is_read(tmp_path, line):
    assert read_file(tmp_path, line + b"\n") == line + b"\n"


@pytest.mark.parametrize("text", ["one\ntwo\n", "дождь\nжизнь\n", "一二三\n四五六\n"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32"])
def test_wide_text_needs_encoding(tmp_path, text, encoding):
    with assert_job_error("InputEncoding", encoding.upper()):
        read_file(tmp_path, text.encode(encoding))
    assert read_file(tmp_path, text.encode(encoding), encoding=encoding) == text.encode()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_byte_order_mark_must_match_encoding(tmp_path, encoding):
    with assert_job_error("InputEncoding", "encoding is cp1252"):
        read_file(tmp_path, "café\n".encode(encoding), encoding="cp1252")


def test_xz_members_and_padding_are_read(tmp_path):
    data = lzma.compress(LONG_TEXT * 40) + bytes(4) + lzma.compress(SHORT_TEXT) + bytes(8)
    assert read_file(tmp_path, data, "a.XZ") == LONG_TEXT * 40 + SHORT_TEXT
    with assert_job_error("TruncatedArchive"):
        read_file(tmp_path, data[:-12], "a.XZ")


def test_compression_overrides_suffix(tmp_path):
    assert read_file(tmp_path, SHORT_TEXT, "a.gz", compression="none") == SHORT_TEXT
    data = zlib.compress(b"a\r")
    assert read_file(tmp_path, data, format="wholeFile", compression="deflate") == b"a\r"
