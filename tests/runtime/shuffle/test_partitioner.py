"""Hashes against Java's definition, and key ranges for totalOrder."""

from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamjob_api.v1alpha1.keys import KeyPart
from streamjob_api.v1alpha1.step import StepSpec
from streamjob_runtime.records import arrays
from streamjob_runtime.shuffle import hashing
from streamjob_runtime.shuffle.partitioner import compute_boundaries, create_partitioner
from tests.support.batches import arbitrary_bytes, as_signed_bytes, compute_java_hash, to_batch

key_lists = st.lists(arbitrary_bytes | st.text().map(str.encode), min_size=1, max_size=20)


@given(key_lists, st.sampled_from([5, 40, 1000]))
def test_hashes_equal_those_of_java(keys, max_length):
    keys = [key[:max_length] for key in keys]
    batch = to_batch([(key, b"x\ty") for key in keys])
    decoded_keys = [key.decode(errors="replace") for key in keys]
    assert hashing.hash_bytes(batch.get_key_ranges()).tolist() == [
        compute_java_hash(1, as_signed_bytes(key)) for key in keys
    ]
    assert hashing.hash_utf16(batch.get_keys()).tolist() == [
        compute_java_hash(0, np.frombuffer(key.encode("utf-16-le"), "<u2").tolist())
        for key in decoded_keys
    ]
    parts = [KeyPart(field=2), KeyPart(field=1)]
    fields = [[*key.encode().split(b"\t"), b""] for key in decoded_keys]
    assert hashing.hash_key_parts(batch.get_key_ranges(), parts, b"\t").tolist() == [
        compute_java_hash(0, as_signed_bytes(second + first)) for first, second, *_ in fields
    ]


def test_integer_hash_is_the_xor_of_both_halves():
    keys = arrays.from_list([b"7", b"%d" % (5 << 32 | 3)])
    assert hashing.hash_integers(keys).tolist() == [7, 5 ^ 3]


@given(st.lists(st.binary(max_size=3), min_size=1), st.integers(2, 6))
def test_total_order_gives_each_reducer_a_key_range(keys, reducer_count):
    boundaries = compute_boundaries(arrays.from_list(keys[::2]), reducer_count)
    partitioner = create_partitioner(StepSpec(reducers=reducer_count, total_order=True), boundaries)
    partitions = partitioner.assign_partitions(to_batch([(key, b"") for key in keys]))
    assignments = sorted(zip(partitions, keys, strict=True))
    assert all(a[1] < b[1] for a, b in pairwise(assignments) if a[0] != b[0])
    assert assignments[-1][0] < reducer_count
