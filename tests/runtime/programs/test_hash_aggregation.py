"""Aggregation by hash before the shuffle: its results are independent of memory."""

import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamjob_api.errors import JobError
from streamjob_api.report import FRAMEWORK_GROUP
from streamjob_api.v1alpha1.programs import Builtin
from streamjob_runtime.programs.builtin.program import BuiltinProgram, create_hash_aggregator
from streamjob_runtime.tasks.context import MemoryBudget
from tests.support.batches import to_batch, to_pairs
from tests.support.workers import build_test_config, create_root, read_output_files, run_job

NAMES = ["sum", "count", "min", "max", "uniq"]
KEYS = st.sampled_from([b"", b"a", b"a\0", b"b", b"k" * 40])
NUMBERS = st.sampled_from(
    [b"1.5", b"1.50", b"15e-1", b"+1.5", b"-0", b"0", b"-7", b"-07", b"9" * 18, b"9" * 30]
)
CHUNKS = st.lists(st.lists(st.tuples(KEYS, NUMBERS), min_size=1, max_size=20), min_size=1)
SMALL_BUDGET = MemoryBudget(sort_bytes=100_000, transfer_bytes=2000, deduplication_bytes=1000)


def combine_pairs(spec, pairs):
    combiner = BuiltinProgram(spec, "combiner", b"\t", spec)
    return to_pairs(combiner.transform_batches([to_batch(sorted(pairs))]))


def aggregate_chunks(spec, chunks, memory):
    """Return the aggregator's pairs and its `is_complete`. Odd chunks have multiplicities."""
    batches = [
        to_batch([*Counter(chunk)], np.array([*Counter(chunk).values()]))
        if index % 2
        else to_batch(chunk)
        for index, chunk in enumerate(chunks)
    ]
    aggregator = create_hash_aggregator(spec, batches, memory)
    return to_pairs(aggregator.iter_batches()), aggregator.is_complete


@pytest.mark.parametrize("name", NAMES)
@given(CHUNKS, st.sampled_from([1, 1500, 1 << 20]))
def test_combiner_output_is_unchanged(name, chunks, memory):
    spec = Builtin(builtin=name)
    expected = combine_pairs(spec, [pair for chunk in chunks for pair in chunk])
    pairs, is_complete = aggregate_chunks(spec, chunks, memory)
    assert combine_pairs(spec, pairs) == expected
    assert is_complete or memory < 1 << 20
    assert not is_complete or sorted(pairs) == expected


def test_uniq_distinguishes_records_with_equal_lines():
    pairs = [(b"a", b"b\tc"), (b"a\tb", b"c")]
    assert aggregate_chunks(Builtin(builtin="uniq"), [pairs * 2], 1 << 20) == (pairs, True)


@pytest.mark.parametrize("memory", [1, 1500, 1 << 20])
def test_first_invalid_record_in_sorted_order_is_reported(memory):
    spec, valid_pairs = Builtin(builtin="sum"), [(b"k", b"1")] * 20
    chunks = [valid_pairs, [(b"z", b"x")], valid_pairs, [(b"b", b"y")]]
    pairs, is_complete = aggregate_chunks(spec, chunks, memory)
    assert not is_complete
    with pytest.raises(JobError, match=r"'b\\ty'"):
        combine_pairs(spec, pairs)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("key_count", [5, 400])
def test_script_reducer_input_and_counters_are_independent_of_memory(name, key_count, tmp_path):
    generator = random.Random(1)
    records = [(generator.randrange(key_count), generator.randrange(900)) for _ in range(2000)]
    spec = {
        "inputs": [{"text": "".join(f"{key}\t{value}\n" for key, value in records)}],
        "combiner": {"builtin": name},
        "reducer": "cat",
        "reducers": 3,
        "output": {"path": "out"},
    }
    expected_count = len(set(records) if name == "uniq" else dict(records))
    outputs = []
    for memory in (1 << 30, SMALL_BUDGET):
        root = create_root("filesystem", tmp_path)
        report = run_job(build_test_config(spec), root, tmp_path, memory=memory)
        counters = report.counters[FRAMEWORK_GROUP]
        assert counters["Combine input records"] == len(records)
        assert counters["Combine output records"] == expected_count
        outputs.append(read_output_files(root / "out"))
    assert outputs[0] == outputs[1]
