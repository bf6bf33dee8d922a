"""Reads the bytes of an input file: downloads, decompresses, validates and decodes them."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass

from streamjob_api.errors import JobError
from streamjob_api.reasons import Reason
from streamjob_api.v1alpha1.inputs import Input
from streamjob_runtime import compression
from streamjob_runtime.inputs import signatures
from streamjob_runtime.inputs.listing import InputFile
from streamjob_runtime.storage.resolver import StorageResolver
from streamjob_runtime.system.chunks import ChunkReader

_PROBE_BYTES = 16 << 10


class TextDecoder:
    """Transcodes the consecutive chunks of the file at `url` from `encoding` to UTF-8."""

    def __init__(self, url: str, encoding: str) -> None:
        self._url, self._encoding = url, encoding
        self._decoder = codecs.getincrementaldecoder(encoding)()

    def decode_chunk(self, chunk: bytes, *, is_last: bool = False) -> bytes:
        try:
            return self._decoder.decode(chunk, is_last).encode()
        except UnicodeError as error:
            raise JobError(
                Reason.INPUT_ENCODING,
                f"{self._url} is not {self._encoding} text: {getattr(error, 'reason', error)}",
                "set inputs[].encoding to the encoding that the file was saved in",
            ) from error

    def decode_chunks(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        yield from filter(None, map(self.decode_chunk, chunks))
        if last_chunk := self.decode_chunk(b"", is_last=True):
            yield last_chunk


@dataclass(frozen=True)
class FileReader:
    file: InputFile
    input_spec: Input
    storage: StorageResolver
    is_binary: bool  # disables decompression by suffix and the signature check
    prefetched_content: bytes | None = None  # all stored bytes of the file

    def is_remote(self) -> bool:
        return self.input_spec.text is None and self.storage.resolve_url(self.file.url).is_remote

    def is_compressed(self) -> bool:
        return self.get_codec() is not None

    def get_codec(self) -> str | None:
        """Return the file's compression format, or None."""
        if (codec := self.input_spec.compression) != "auto":
            return None if codec == "none" else codec
        if self.is_binary or self.input_spec.step is not None:
            return None
        return compression.get_compression_from_name(self.file.url)

    def create_decompressor(self) -> compression.StreamDecompressor:
        codec = self.get_codec()
        assert codec is not None
        return compression.StreamDecompressor(self.file.url, codec)

    def create_decoder(self) -> TextDecoder | None:
        encoding = self.input_spec.encoding
        return None if encoding is None else TextDecoder(self.file.url, encoding)

    def read_content(self) -> Iterator[bytes]:
        """Yield the entire file, decompressed and decoded."""
        return self.decode_chunks(self._validate_head(self._read_decompressed_bytes()))

    def read_content_range(self, start: int, end: int) -> Iterator[bytes]:
        """Yield the bytes from `start` to `end` of `read_content`, reading from offset 0."""
        reader = ChunkReader(self.read_content())
        reader.skip(start)
        return limit_chunks(reader.iter_chunks(), end - start)

    def read_stored_bytes(self, start: int, end: int | None) -> Iterator[bytes]:
        """Yield the bytes from `start` to `end`, without decompression or decoding."""
        inline_text = self.input_spec.text
        content = self.prefetched_content if inline_text is None else inline_text.encode()
        if content is not None:
            yield content[start:end]
            return
        url = self.file.url
        try:
            yield from self.storage.resolve_url(url).read_chunks(start, end, self.file.version)
        except FileNotFoundError as error:
            raise JobError(
                Reason.INPUT_CHANGED,
                f"{url} was deleted while the job was running, or is a broken link",
                "run the job again when no process is modifying its input",
            ) from error
        except PermissionError as error:
            raise JobError(
                Reason.INPUT_UNREADABLE,
                f"{url} cannot be read: permission denied",
                "grant read permission to the user that runs the job",
            ) from error

    def probe_stored_bytes(self, start: int, min_bytes: int = 0) -> Iterator[bytes]:
        """Yield the bytes from `start` in growing requests, for a caller that stops early.

        The first request covers more than `min_bytes`.
        """
        request_bytes = min_bytes + _PROBE_BYTES
        while start < self.file.size:
            yield from self.read_stored_bytes(start, min(start + request_bytes, self.file.size))
            start, request_bytes = start + request_bytes, request_bytes * 4

    def decode_chunks(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Transcode `chunks` from inputs[].encoding, if it is set, to UTF-8."""
        decoder = self.create_decoder()
        return decoder.decode_chunks(chunks) if decoder else chunks

    def validate_signature(self) -> None:
        """Validate the first decompressed bytes of the file, with one request."""
        if self.is_compressed():
            chunks = self._read_decompressed_bytes()
        else:
            chunks = self.read_stored_bytes(0, signatures.SIGNATURE_BYTES)
        next(self._validate_head(chunks), None)

    def _read_decompressed_bytes(self) -> Iterator[bytes]:
        chunks, codec = self.read_stored_bytes(0, None), self.get_codec()
        return compression.decompress_chunks(self.file.url, chunks, codec) if codec else chunks

    def _validate_head(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Yield `chunks` unchanged, after validating the signature of a user's text file."""
        input_spec = self.input_spec
        if input_spec.step is None and input_spec.text is None and not self.is_binary:
            reader = ChunkReader(chunks)
            head = bytes(reader.peek(signatures.SIGNATURE_BYTES))
            signatures.validate_signature(head, self.file.url, input_spec)
            chunks = reader.iter_chunks()
        yield from chunks


def limit_chunks(chunks: Iterator[bytes], byte_count: int) -> Iterator[bytes]:
    """Yield the first `byte_count` bytes of `chunks`."""
    for chunk in chunks:
        yield chunk[:byte_count]
        byte_count -= len(chunk)
        if byte_count <= 0:
            return
