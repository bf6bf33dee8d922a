"""The in-memory sort against Python's `sorted`, on values that need every kind of pass."""

import random

import pytest

from streamjob_runtime.records import arrays
from streamjob_runtime.records.ranges import ByteRanges
from streamjob_runtime.sort.row_sort import sort_rows


def generate_value(rng):
    """Return runs of few bytes, so that values differ late, or only in their NUL padding."""
    run_lengths = (rng.choice([0, 1, 7, 8, 30, 70]) for _ in range(rng.randrange(5)))
    return b"".join(rng.choice([b"\0", b"a", b"\xff"]) * length for length in run_lengths)


@pytest.mark.parametrize("distinct_count", [1, 3, 40, 400, 4000])
@pytest.mark.parametrize("seed", range(4))
def test_sort_is_ordered_and_stable(distinct_count, seed):
    rng = random.Random(seed)
    prefix = b"p" * rng.choice([0, 5, 60])
    values = [prefix + generate_value(rng) for _ in range(distinct_count)]
    rows = [(rng.choice(values), rng.choice(values)) for _ in range(3000)]
    columns = [
        ByteRanges.from_array(arrays.from_list(column)) for column in zip(*rows, strict=True)
    ]
    order = sort_rows([lambda column=column: column for column in columns], len(rows))
    assert order.tolist() == sorted(range(len(rows)), key=rows.__getitem__)
