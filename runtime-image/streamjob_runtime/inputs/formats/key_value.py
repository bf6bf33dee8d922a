"""`format: keyValue`: the first inputs[].keySeparator divides each line into key and value."""

from collections.abc import Iterator

from streamjob_runtime.inputs.file_reader import FileReader
from streamjob_runtime.inputs.formats.base import InputFormat, SharedHeader, join_lines
from streamjob_runtime.inputs.formats.csv import create_line_format
from streamjob_runtime.records.batch import KeyValueBatch
from streamjob_runtime.state.plan import Split
from streamjob_runtime.storage.base import Bytes


class KeyValueInputFormat(InputFormat):
    includes_key_by_default = True

    def __init__(self, file_reader: FileReader) -> None:
        super().__init__(file_reader)
        self._line_format = create_line_format(file_reader)

    def is_splittable(self) -> bool:
        return self._line_format.is_splittable()

    def is_block_splittable(self) -> bool:
        return self._line_format.is_block_splittable()

    def compute_splits(self, split_size: int) -> Iterator[tuple[int, int]]:
        return self._line_format.compute_splits(split_size)

    def read_batches(
        self, split: Split, separator: bytes, shared_header: SharedHeader
    ) -> Iterator[KeyValueBatch]:
        for batch in self._parse_lines(split, shared_header):
            yield batch.with_separator(separator)

    def read_values(self, split: Split, shared_header: SharedHeader) -> Iterator[tuple[Bytes, int]]:
        for batch in self._parse_lines(split, shared_header):  # replacing the separator would copy
            yield join_lines(batch.get_values()), len(batch)

    def _parse_lines(self, split: Split, shared_header: SharedHeader) -> Iterator[KeyValueBatch]:
        key_separator = self.input_spec.key_separator.encode()
        for lines in self._line_format.read_lines(split, shared_header):
            yield KeyValueBatch.parse(lines, key_separator, 1)
