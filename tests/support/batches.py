"""Conversions between batches and Python pairs, and strategies for arbitrary record bytes."""

from hypothesis import strategies as st

from streamjob_runtime.records import arrays
from streamjob_runtime.records.batch import KeyValueBatch
from streamjob_runtime.records.ranges import ByteRanges

_EDGE_CASES = [b"\0", b"\1", b"\t", b"\n", b"\n", b"\r", b";", b"a", b"a" * 7, b"\xff"]
edge_case_bytes = st.lists(st.sampled_from(_EDGE_CASES), max_size=120).map(b"".join)
arbitrary_bytes = edge_case_bytes | st.binary(max_size=200)
separators = st.sampled_from([b"\t", b";", b";;", b"a\xff"])


def to_ranges(rows):
    return ByteRanges.from_array(arrays.from_list(rows))


def to_batch(pairs, multiplicities=None):
    keys, values = (arrays.from_list(column) for column in zip(*pairs, strict=True))
    return KeyValueBatch.from_pairs(keys, values, b"\t", multiplicities)


def to_pairs(batches):
    return [
        (key, value)
        for batch in batches
        for key, value, count in zip(
            batch.get_keys().to_pylist(),
            batch.get_values().to_pylist(),
            batch.get_multiplicities(),
            strict=True,
        )
        for _ in range(count)
    ]


def compute_java_hash(seed, items):
    for item in items:
        seed = (31 * seed + item) % 2**32
    return seed


def as_signed_bytes(data):
    return memoryview(data).cast("b")
