"""The `words` built-in: the mapper of a word count."""

import numpy as np

from streamjob_runtime.records import arrays
from streamjob_runtime.records.batch import KeyValueBatch

_IS_WORD_BYTE = ~np.isin(np.arange(256), list(b" \t\n\r\f"))


def split_words(batch: KeyValueBatch) -> KeyValueBatch:
    """Return the record (word, 1) for each whitespace-delimited word in the values of `batch`."""
    data = arrays.to_buffers(arrays.join_columns(batch.get_values(), b" "))[0]
    boundaries = np.flatnonzero(np.diff(_IS_WORD_BYTE.take(data), prepend=False))
    words = arrays.copy_ranges(data, boundaries[::2], boundaries[1::2])
    return KeyValueBatch.from_pairs(words, b"1", batch.separator)
