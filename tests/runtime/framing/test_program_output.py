"""The parsing of mapper output whose chunks have very different sizes."""

import random
from itertools import pairwise

from streamjob_runtime.framing.program_output import (
    ByteStreamOutput,
    RecordFormat,
    iter_unordered_batches,
)
from streamjob_runtime.records import parsing


def test_every_line_is_kept_and_the_first_batch_is_in_order(monkeypatch):
    monkeypatch.setattr(parsing, "BATCH_BYTES", 200)
    lines = [b"%d\tvalue\n" % index for index in range(2000)]
    text = b"".join(lines)
    offsets = [0, 3, *sorted(random.Random(1).sample(range(4, len(text)), 100)), len(text)]
    chunks = [text[start:end] for start, end in pairwise(offsets)]
    output = ByteStreamOutput(chunks, RecordFormat("text", b"\t", 1))
    batches = [batch.lines.to_pylist() for batch in iter_unordered_batches([output], 1000)]
    assert batches[0] == lines[: len(batches[0])]
    assert sorted(line for batch in batches for line in batch) == sorted(lines)
