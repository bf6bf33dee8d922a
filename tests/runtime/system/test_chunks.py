import random
from itertools import pairwise

import pytest

from streamjob_runtime.system.chunks import ChunkReader


@pytest.mark.parametrize("seed", range(30))
def test_operations_match_slices_for_any_chunking(seed):
    rng = random.Random(seed)
    data = rng.randbytes(rng.randrange(200))
    offsets = sorted([0, len(data), *rng.choices(range(len(data) + 1), k=20)])
    reader = ChunkReader([data[start:end] for start, end in pairwise(offsets)])
    for _ in range(5):
        peek_size, read_size, skip_size = rng.choices(range(30), k=3)
        assert reader.peek(peek_size) == data[:peek_size]
        assert reader.read(read_size) == data[:read_size]
        reader.skip(skip_size)
        data = data[read_size + skip_size :]
        assert reader.is_at_end() == (not data)
    assert b"".join(reader.iter_chunks()) == data


def test_read_within_chunk_neither_copies_nor_consumes_next_chunk():
    first_chunk = b"abcd"
    chunks = iter([first_chunk, b"efgh"])
    assert ChunkReader(chunks).read(4).obj is first_chunk
    assert list(chunks) == [b"efgh"]
