"""The format of a segment file: segments in the order of their directory names, then an index.

The index has each segment's size, then each segment's checksum, then the directory names separated
by LF. Integers are little-endian.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64, xxh3_64_intdigest

from streamjob_runtime.records.ranges import WordArray
from streamjob_runtime.state.segment_files import SegmentFile
from streamjob_runtime.storage.base import Bytes, Location

type Segment = tuple[str, Iterable[Bytes]]  # a directory name, and its lines in chunks

_INDEX_DTYPE = np.dtype("<u8")


class SegmentIndex(NamedTuple):
    directories: list[str]
    sizes: WordArray
    checksums: WordArray

    @staticmethod
    def decode(data: bytes, segment_count: int) -> SegmentIndex:
        table = np.frombuffer(data, _INDEX_DTYPE, 2 * segment_count)
        directories = data[table.nbytes :].decode().splitlines()
        return SegmentIndex(directories, table[:segment_count], table[segment_count:])

    def encode(self) -> bytes:
        table = np.concatenate([self.sizes, self.checksums]).astype(_INDEX_DTYPE)
        return table.tobytes() + "\n".join(self.directories).encode()


def write_segment_file(file: Location, segments: Iterable[Segment]) -> SegmentFile:
    directories, sizes, checksums = [], [], []
    with file.open_writer() as write:
        for directory, chunks in segments:
            size, checksum = 0, xxh3_64()
            for chunk in chunks:
                size += len(chunk)
                checksum.update(chunk)
                write(chunk)
            directories.append(directory)
            sizes.append(size)
            checksums.append(checksum.intdigest())
        index = SegmentIndex(
            directories, np.array(sizes, np.uint64), np.array(checksums, np.uint64)
        ).encode()
        write(index)
    return SegmentFile(
        url=file.url,
        byte_size=sum(sizes),
        segment_count=len(directories),
        index_bytes=len(index),
        index_checksum=xxh3_64_intdigest(index),
    )
