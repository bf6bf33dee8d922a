"""Statistics of the map output, for counters, previews and the NoSeparator diagnosis."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from streamjob_runtime.records import arrays
from streamjob_runtime.records.batch import KeyValueBatch
from streamjob_runtime.tasks.context import TaskAttemptContext

_MAX_SAMPLE_KEY_BYTES = 200


@dataclass
class MapOutputStatistics:
    preview_line_count: int
    head: bytes = b""  # at most `preview_line_count` lines of the first batch
    has_values: bool = False  # output without values is a common cause of reducer failures
    first_key: str | None = None

    def observe_batches(
        self, context: TaskAttemptContext, batches: Iterable[KeyValueBatch]
    ) -> Iterator[KeyValueBatch]:
        """Yield the non-empty `batches` unchanged, and update the statistics."""
        for batch in batches:
            sizes = arrays.get_lengths(batch.lines) - (len(batch.separator) + 1)
            if self.first_key is None:
                key = batch[:1].get_keys()[0].as_py()[:_MAX_SAMPLE_KEY_BYTES]
                self.first_key = key.decode(errors="replace")
                self.head = bytes(arrays.as_memoryview(batch.lines[: self.preview_line_count]))
            self.has_values = self.has_values or bool((sizes > batch.key_lengths).any())
            if batch.multiplicities is not None:
                sizes *= batch.multiplicities
            context.increment_counter("Map output bytes", int(sizes.sum()))
            yield batch
