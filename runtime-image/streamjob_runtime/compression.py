"""Streaming compression and decompression. As in Hadoop, a file's suffix selects the codec."""

import bisect
import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol
lazy import bz2
lazy import lzma
lazy from compression import zstd

from zlib_ng import zlib_ng
lazy import pyarrow as pa

from streamjob_api.errors import JobError
from streamjob_api.reasons import Reason
from streamjob_api.v1alpha1.outputs import Compression
from streamjob_runtime.storage.base import CHUNK_BYTES, Bytes, Write
from streamjob_runtime.system.chunks import ChunkReader

SUFFIXES: dict[Compression, str] = {
    "gzip": ".gz",
    "bzip2": ".bz2",
    "deflate": ".deflate",
    "zstd": ".zst",
    "snappy": ".snappy",
}
HADOOP_BLOCK_CODECS = ("snappy", "lz4")
INPUT_SUFFIXES: dict[str, str] = {"xz": ".xz", "lz4": ".lz4"}
INPUT_SUFFIXES.update(SUFFIXES.items())
_CODECS_BY_SUFFIX = {suffix: name for name, suffix in INPUT_SUFFIXES.items()}
_CODECS_BY_SUFFIX |= {".tgz": "gzip", ".tbz2": "bzip2", ".txz": "xz"}

_DEFLATE_LEVEL = 3  # twice the speed of level 6, for files 7% larger
_WINDOW_BITS = {"gzip": 16 + zlib_ng.MAX_WBITS, "deflate": zlib_ng.MAX_WBITS}
_BLOCK_BYTES = 128 << 10  # compressed or not, it fits Hadoop's 256 KiB snappy buffer
_MAX_FRAME_BYTES = 64 << 20


class _Compressor(Protocol):
    def compress(self, data: Bytes, /) -> bytes: ...
    def flush(self) -> bytes: ...


class StreamDecompressor:
    """Decompresses concatenated streams, such as the output of `cat a.gz b.gz`."""

    def __init__(self, name: str, codec: str) -> None:
        self.is_copyable = codec in _WINDOW_BITS  # with `copy.deepcopy`, while it has no input
        self._name, self._codec = name, codec
        self._create_decompressor, self._error_type = _get_decompressor_factory(codec)
        self._decompressor = self._create_decompressor()
        self._input: Bytes = b""

    def set_input(self, data: Bytes) -> None:
        """Provide the next compressed bytes, after `read_output` has returned none."""
        self._input = data

    def read_output(self) -> bytes:
        """Return at most CHUNK_BYTES, or no bytes if the input so far determines no more."""
        while True:
            if self._decompressor.eof:
                if self._codec in ("gzip", "xz"):  # which allow NUL padding after a member
                    self._input = bytes(self._input).lstrip(b"\0")
                if not self._input:
                    return b""
                self._decompressor = self._create_decompressor()
            decompressor = self._decompressor
            try:
                output: bytes = decompressor.decompress(self._input, CHUNK_BYTES)
            except self._error_type as error:
                raise build_corruption_error(self._name, self._codec, str(error)) from error
            # At the output limit, zlib returns the unconsumed input; other codecs buffer it.
            self._input = (
                decompressor.unused_data
                if decompressor.eof
                else getattr(decompressor, "unconsumed_tail", b"")
            )
            if output or not self._input:
                return output

    def validate_end(self) -> None:
        """Raise if the input so far ends inside a stream."""
        if not self._decompressor.eof:
            raise build_truncation_error(self._name, self._codec)


def get_compression_from_name(name: str) -> str | None:
    """Return the codec that the suffix of `name` indicates, or None."""
    return _CODECS_BY_SUFFIX.get(name[name.rfind(".") :].lower())


@contextlib.contextmanager
def compress_writes(write: Write, compression: Compression | None) -> Iterator[Write]:
    """Yield a Write that compresses into `write`. The output is independent of the write sizes."""
    if compression is None:
        yield write
        return
    compressor = _create_compressor(compression)
    pending = bytearray()

    def write_blocks(data: Bytes) -> None:
        view = memoryview(data)
        while len(view) >= (free_bytes := _BLOCK_BYTES - len(pending)):
            if compressed := compressor.compress(b"".join([pending, view[:free_bytes]])):
                write(compressed)
            pending.clear()
            view = view[free_bytes:]
        pending.extend(view)

    yield write_blocks
    write(compressor.compress(pending) + compressor.flush())


def decompress_chunks(
    name: str, chunks: Iterable[bytes], codec: str | None = None
) -> Iterator[bytes]:
    """Decompress `chunks` as `codec`, by default that of the suffix of `name`, if any."""
    codec = codec or get_compression_from_name(name)
    if codec is None:
        return iter(chunks)
    if codec in HADOOP_BLOCK_CODECS:
        return _decompress_hadoop_blocks(name, codec, chunks)
    return _decompress_members(name, codec, chunks)


def detect_hadoop_block_codec(head: bytes) -> str | None:
    """Return "snappy" or "lz4" if `head` starts with a block header, as they have no signature."""
    block_bytes, frame_bytes = int.from_bytes(head[:4]), int.from_bytes(head[4:8])
    is_plausible = block_bytes < 1 << 24 and 1 < frame_bytes <= block_bytes * 7 // 6 + 32
    if not is_plausible or not block_bytes or len(head) < 10:
        return None
    frame = head[8 : 8 + frame_bytes]
    if len(frame) < frame_bytes:
        if _read_snappy_size(frame) == block_bytes:
            return "snappy"
        return "lz4" if frame[0] >= 0x10 else None  # an LZ4 block starts with literals
    for codec in HADOOP_BLOCK_CODECS:
        with contextlib.suppress(OSError, ValueError):
            _decompress_frame(codec, frame, block_bytes)
            return codec
    return None


def _create_compressor(compression: Compression) -> _Compressor:
    if compression == "snappy":
        return _HadoopSnappyCompressor()
    if compression == "bzip2":
        return bz2.BZ2Compressor()
    if compression == "zstd":
        return zstd.ZstdCompressor(options={zstd.CompressionParameter.checksum_flag: 1})
    return zlib_ng.compressobj(_DEFLATE_LEVEL, wbits=_WINDOW_BITS[compression])


def _get_decompressor_factory(codec: str) -> tuple[Callable[[], Any], Any]:
    """Return the decompressor factory of `codec`, and the exception type for corrupt data."""
    if codec == "bzip2":
        return bz2.BZ2Decompressor, OSError
    if codec == "xz":
        return lzma.LZMADecompressor, lzma.LZMAError
    if codec == "zstd":
        return zstd.ZstdDecompressor, zstd.ZstdError
    return lambda: zlib_ng.decompressobj(_WINDOW_BITS[codec]), zlib_ng.error


def _decompress_members(name: str, codec: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
    decompressor = StreamDecompressor(name, codec)
    for data in _split_into_blocks(chunks):
        decompressor.set_input(data)
        yield from iter(decompressor.read_output, b"")
    decompressor.validate_end()


def _split_into_blocks(chunks: Iterable[bytes]) -> Iterator[Bytes]:
    """Yield small blocks, since a decompressor copies its unconsumed input in every call."""
    for chunk in chunks:
        for start in range(0, len(chunk), _BLOCK_BYTES):
            yield memoryview(chunk)[start : start + _BLOCK_BYTES]


class _HadoopSnappyCompressor:
    """Writes each block as its length, its compressed length and raw Snappy data."""

    def __init__(self) -> None:
        self._codec = pa.Codec("snappy")
        self._is_empty = True

    def compress(self, data: Bytes, /) -> bytes:
        if not data:
            return b""
        self._is_empty = False
        compressed: bytes = self._codec.compress(data, asbytes=True)
        return len(data).to_bytes(4) + len(compressed).to_bytes(4) + compressed

    def flush(self) -> bytes:
        return bytes(4) if self._is_empty else b""


def _decompress_hadoop_blocks(name: str, codec: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Decompress blocks, each an uncompressed length followed by length-prefixed frames."""
    reader = ChunkReader(chunks)

    def read_exactly(size: int) -> memoryview:
        if size > _MAX_FRAME_BYTES:
            raise build_corruption_error(name, codec, "it does not have Hadoop's block framing")
        if len(data := reader.read(size)) < size:
            raise build_truncation_error(name, codec)
        return data

    while not reader.is_at_end():
        remaining_bytes = int.from_bytes(read_exactly(4))
        while remaining_bytes:
            frame = read_exactly(int.from_bytes(read_exactly(4)))
            try:
                decompressed = _decompress_frame(
                    codec, frame, min(remaining_bytes, _MAX_FRAME_BYTES)
                )
            except (OSError, ValueError, IndexError) as error:
                raise build_corruption_error(
                    name, codec, "a block cannot be decompressed"
                ) from error
            remaining_bytes -= len(decompressed)
            yield decompressed


def _decompress_frame(codec: str, frame: Bytes, max_size: int) -> bytes:
    size = _read_snappy_size(frame) if codec == "snappy" else _find_lz4_size(frame, max_size)
    if not 0 < size <= max_size:
        raise ValueError("the frame is larger than its block")
    decompressed: bytes = pa.decompress(
        frame, size, "lz4_raw" if codec == "lz4" else codec, asbytes=True
    )
    return decompressed


def _read_snappy_size(frame: Bytes) -> int:
    size = 0
    for index, byte in enumerate(frame[:5]):
        size |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            break
    return size


def _find_lz4_size(frame: Bytes, max_size: int) -> int:
    """Return the decompressed size of `frame`, which LZ4 does not store, by binary search.

    Arrow reports only whether a size is sufficient. The common case is `max_size`.
    """

    def is_sufficient(size: int) -> bool:
        try:
            pa.decompress(frame, size, "lz4_raw")
        except OSError:
            return False
        return True

    return (
        bisect.bisect_left(range(max_size), True, key=is_sufficient)
        if is_sufficient(max_size - 1)
        else max_size
    )


def build_truncation_error(name: str, codec: str) -> JobError:
    return JobError(
        Reason.TRUNCATED_ARCHIVE,
        f"{name} is truncated: unexpected end of {codec} data",
        "copy or download the file again, or remove it from the input",
    )


def build_corruption_error(name: str, codec: str, detail: str) -> JobError:
    return JobError(
        Reason.CORRUPT_ARCHIVE,
        f"{name} is not valid {codec} data: {detail}",
        "set inputs[].compression if the suffix indicates the wrong format, or copy the file again",
    )
