"""The messages between the command line and the storage server in a helper Pod.

A message is a JSON object or a chunk of a file. The client sends one request and reads to its
response, `{"result": ...}` or `{"error": ...}`. A file's chunks are followed by their checksum.
"""

import json
import struct
from collections.abc import Callable
from typing import Any

from streamjob_api.errors import JobError
from streamjob_runtime.storage.base import Bytes

VERSION = 2
Message = dict[str, Any]

_HEADER = struct.Struct(">cI")
_JSON_KIND, _CHUNK_KIND = b"J", b"D"


def encode_message(message: Message | Bytes) -> bytes:
    if isinstance(message, dict):
        kind, body = _JSON_KIND, json.dumps(message).encode()
    else:
        kind, body = _CHUNK_KIND, bytes(message)
    return _HEADER.pack(kind, len(body)) + body


def read_message(read: Callable[[int], bytes]) -> Message | bytes:
    """Read one message. `read(size)` must return fewer than `size` bytes only at EOF."""
    kind, size = _HEADER.unpack(_read_exactly(read, _HEADER.size))
    body = _read_exactly(read, size)
    return body if kind == _CHUNK_KIND else dict(json.loads(body))


def encode_error(error: JobError | OSError) -> Message:
    if isinstance(error, JobError):
        return error.failure.model_dump(include={"reason", "message", "hint"})
    return {"errno": error.errno, "message": error.strerror or str(error)}


def decode_error(error: Message, url: str) -> JobError | OSError:
    if "reason" in error:
        return JobError(error["reason"], error["message"], error["hint"])
    if error["errno"] is None:
        return OSError(error["message"])
    return OSError(error["errno"], error["message"], url)  # selects the subclass by errno


def build_checksum_error(url: str) -> OSError:
    return OSError(f"{url} was corrupted in transfer: the checksums differ")


def _read_exactly(read: Callable[[int], bytes], size: int) -> bytes:
    data = read(size)
    if len(data) < size:
        raise EOFError
    return data
