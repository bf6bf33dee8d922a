"""The output of a program: either an unparsed byte stream or record batches."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby

from streamjob_api.v1alpha1.programs import Framing
from streamjob_api.v1alpha1.step import StepSpec
from streamjob_runtime.framing import streams
from streamjob_runtime.records import parsing
from streamjob_runtime.records.batch import KeyValueBatch
from streamjob_runtime.records.lines import align_to_lines
from streamjob_runtime.storage.base import Bytes


@dataclass(frozen=True)
class RecordFormat:
    """The parameters for parsing a byte stream into keys and values."""

    framing: Framing
    separator: bytes
    key_field_count: int

    @staticmethod
    def from_map_output(step: StepSpec) -> RecordFormat:
        return RecordFormat(step.streams.map_output, step.key.separator.encode(), step.key.fields)

    @staticmethod
    def from_reduce_output(step: StepSpec) -> RecordFormat:
        stream = step.streams.reduce_output
        separator = resolve_separator(stream.separator, step)
        return RecordFormat(stream.framing, separator, stream.key_fields or step.key.fields)


@dataclass(frozen=True)
class ByteStreamOutput:
    chunks: Iterable[bytes]
    record_format: RecordFormat

    @property
    def encoding(self) -> streams.SourceEncoding:
        return self.record_format.framing

    def read_batches(self) -> Iterable[KeyValueBatch]:
        framing, separator = self.record_format.framing, self.record_format.separator
        key_field_count = self.record_format.key_field_count
        if framing == "text":
            return parsing.parse_batches(align_to_lines(self.chunks), separator, key_field_count)
        return streams.decode_records(self.chunks, framing, separator, key_field_count)


@dataclass(frozen=True)
class BatchOutput:
    batches: Iterable[KeyValueBatch]
    encoding: streams.SourceEncoding = "text"

    def read_batches(self) -> Iterable[KeyValueBatch]:
        return self.batches


type ProgramOutput = ByteStreamOutput | BatchOutput


def iter_unordered_batches(
    outputs: Iterable[ProgramOutput], window_bytes: int
) -> Iterator[KeyValueBatch]:
    """Yield the records of `outputs` in any order, as the input of a sort.

    Consecutive text outputs are parsed together, which is faster for small files. Duplicate lines
    within `window_bytes` become one row with a multiplicity.
    """
    for text_format, group in groupby(outputs, _get_text_format):
        if text_format is None:
            yield from chain.from_iterable(output.read_batches() for output in group)
            continue
        chunks = chain.from_iterable(
            align_to_lines(output.chunks)
            for output in group
            if isinstance(output, ByteStreamOutput)
        )
        yield from parsing.parse_deduplicated(
            _gather_small_chunks(chunks),
            text_format.separator,
            text_format.key_field_count,
            window_bytes,
        )


def resolve_separator(separator: str | None, step: StepSpec) -> bytes:
    """Return `separator` as bytes. The default is the step's key.separator."""
    return (separator or step.key.separator).encode()


def _gather_small_chunks(chunks: Iterable[Bytes]) -> Iterator[Bytes]:
    """Reorder `chunks` so that no large one is copied into a batch with a small one.

    The first batch keeps its order, since the preview shows it.
    """
    small_chunks: list[Bytes] = []
    small_bytes, is_first_batch = 0, True
    for chunk in chunks:
        if len(chunk) >= parsing.BATCH_BYTES and not is_first_batch:
            yield chunk
            continue
        small_chunks.append(chunk)
        small_bytes += len(chunk)
        if small_bytes >= parsing.BATCH_BYTES:
            yield from small_chunks
            small_chunks, small_bytes, is_first_batch = [], 0, False
    yield from small_chunks


def _get_text_format(output: ProgramOutput) -> RecordFormat | None:
    if isinstance(output, ByteStreamOutput) and output.record_format.framing == "text":
        return output.record_format
    return None
