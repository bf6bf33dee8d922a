"""`format: wholeFile`: the file is one record, and its URL is the key."""

import os
from collections.abc import Iterator

import numpy as np

from streamjob_api.errors import JobError
from streamjob_api.reasons import Reason
from streamjob_runtime.inputs.formats.base import InputFormat, SharedHeader
from streamjob_runtime.records import arrays, lines
from streamjob_runtime.records.batch import KeyValueBatch
from streamjob_runtime.state.plan import Split
from streamjob_runtime.storage.base import Bytes


class WholeFileInputFormat(InputFormat):
    is_binary = True
    is_single_record = True

    def is_splittable(self) -> bool:
        return False

    def read_batches(
        self, split: Split, separator: bytes, shared_header: SharedHeader
    ) -> Iterator[KeyValueBatch]:
        key = os.fsencode(self.file.url)
        record = bytearray(key + separator)
        for chunk in self.file_reader.read_content():
            record += chunk
            if len(record) > lines.MAX_RECORD_BYTES:
                raise JobError(
                    Reason.RECORD_TOO_LONG,
                    f"{self.file.url} exceeds the limit of {lines.MAX_RECORD_BYTES >> 20} MiB "
                    "for a file that is read with its key",
                    "set a mapper script and remove withKey: a script reads files of any size",
                )
        record += b"\n"
        records = arrays.from_buffers(arrays.as_byte_array(record), np.array([0, len(record)]))
        yield KeyValueBatch(records, np.array([len(key)]), separator)

    def read_values(self, split: Split, shared_header: SharedHeader) -> Iterator[tuple[Bytes, int]]:
        """Yield the file's bytes without a trailing LF. The first block counts the record."""
        chunks = self.file_reader.read_content()
        yield next(chunks, b""), 1
        for chunk in chunks:
            yield chunk, 0
