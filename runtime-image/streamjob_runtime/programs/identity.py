"""The program that runs when a step has no mapper or no reducer."""

from collections.abc import Iterator
from dataclasses import dataclass

from streamjob_api.v1alpha1.step import StepSpec
from streamjob_runtime.framing.program_output import (
    BatchOutput,
    ByteStreamOutput,
    ProgramOutput,
    RecordFormat,
)
from streamjob_runtime.framing.streams import SourceEncoding
from streamjob_runtime.programs.base import MapSource
from streamjob_runtime.records.batch import KeyValueBatch


@dataclass(frozen=True)
class IdentityProgram:
    step: StepSpec
    output_encoding: SourceEncoding  # equal to the input encoding

    def map_batches(self, source: MapSource) -> ProgramOutput:
        if source.has_keys:
            batches = source.read_batches(self.step.key.separator.encode())
            return BatchOutput(batches, self.output_encoding)
        chunks = map(bytes, source.read_text())
        return ByteStreamOutput(chunks, RecordFormat.from_map_output(self.step))

    def reduce_batches(self, batches: Iterator[KeyValueBatch]) -> ProgramOutput:
        return BatchOutput(batches, self.output_encoding)
