"""Writer, reader and merge together, against Python's `sorted`."""

import contextlib
import random
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamjob_api.errors import JobError
from streamjob_api.v1alpha1.keys import SortPart
from streamjob_runtime.shuffle import reader
from streamjob_runtime.shuffle.merge_plan import plan_merge
from streamjob_runtime.shuffle.reader import ShuffleReader
from streamjob_runtime.shuffle.writer import write_merged_file, write_shuffle_file
from streamjob_runtime.sort import frames, merge, row_sort
from streamjob_runtime.sort.buffer import RecordBuffer
from streamjob_runtime.sort.key_statistics import KeyStatistics
from streamjob_runtime.sort.merge import RunMerger
from streamjob_runtime.sort.order import SortOrder
from streamjob_runtime.state.shuffle_files import ShuffleFile
from streamjob_runtime.storage.filesystem import FilesystemLocation
from tests.support.batches import edge_case_bytes, to_batch, to_pairs
from tests.support.workers import InstrumentedLocation, RootedResolver, create_root

GENERATORS = {
    "random": lambda rng: (rng.randbytes(rng.randrange(12)), rng.randbytes(2)),
    "digits": lambda rng: (b"user-%012d" % rng.randrange(3000), b"%d" % rng.randrange(10**6)),
    "hot key": lambda rng: (
        b"hot" if rng.random() < 0.6 else b"%x" % rng.randrange(99),
        b"%d" % rng.randrange(10**4),
    ),
    "equal records": lambda rng: (b"key", b"%d" % rng.randrange(2)),
    "long prefix": lambda rng: (b"p" * 250 + b"%d" % rng.randrange(50), b"\0" * rng.randrange(3)),
    "repeated long keys": lambda rng: (b"k" * rng.randrange(20, 130), b"%d" % rng.randrange(99)),
    "skewed lengths": lambda rng: (b"%d" % rng.randrange(9), b"v" * int(rng.paretovariate(1))),
}


@pytest.fixture
def tiny_sizes(monkeypatch):
    monkeypatch.setattr(frames, "FRAME_WEIGHT", 100)
    monkeypatch.setattr(frames, "_GATHER_BYTES", 300)
    monkeypatch.setattr(merge, "MIN_RANGE_MEMORY", 500)
    monkeypatch.setattr(merge, "_MIN_READ_BYTES", 50)
    monkeypatch.setattr(reader, "MIN_REMOTE_REQUEST_BYTES", 200)
    monkeypatch.setattr(row_sort, "MIN_PACKED_ROWS", 3)
    monkeypatch.setattr(row_sort, "MAX_PACKED_DEPTH", 16)


def get_partition(key, partition_count):
    return sum(key) % partition_count


class Shuffle:
    def __init__(self, tmp_path, *, memory, partition_count=1, order=None, store="filesystem"):
        self.root, self.request_count = create_root(store, tmp_path), 0
        self.memory, self.partition_count = memory, partition_count
        self.scratch_path = Path(tempfile.mkdtemp(dir=tmp_path))
        self.scratch = FilesystemLocation(self.scratch_path, str(self.scratch_path), durable=False)
        self.order, self.buffer = order or SortOrder(), RecordBuffer(memory, b"\t")
        self.merger = RunMerger(self.order, self.buffer, self.scratch, lambda: None)
        self.files = []

    def write(self, pairs, *, batch_size=7, block_memory=1 << 30, multiplicities=None):
        batch = to_batch(pairs, multiplicities)
        partitions = np.array([get_partition(key, self.partition_count) for key, _ in pairs])
        slices = (slice(start, start + batch_size) for start in range(0, len(pairs), batch_size))
        file = write_shuffle_file(
            self.root / f"map-{len(self.files)}",
            ((batch[rows], partitions[rows]) for rows in slices),
            partition_count=self.partition_count,
            order=self.order,
            buffer=self.buffer,
            block_memory=block_memory,
        )
        self.files.append(file)

    @contextlib.contextmanager
    def count_request(self, operation, url):
        self.request_count += 1
        yield

    def open_reader(self, files, partitions_per_worker):
        return ShuffleReader(
            files,
            RootedResolver(InstrumentedLocation(self.root, self.count_request)).resolve_url,
            partition_count=self.partition_count,
            partitions_per_worker=partitions_per_worker,
            memory=self.memory,
        )

    def merge_files(self):
        shuffle_reader = self.open_reader(self.files, self.partition_count)
        partitions = (
            self.merger.iter_ranges(shuffle_reader.open_runs(index, self.scratch), index)
            for index in range(self.partition_count)
        )
        self.files = [write_merged_file(self.root / "merged", partitions)]

    def read_batches(self, partitions_per_worker=1):
        shuffle_reader = self.open_reader(self.files, partitions_per_worker)
        return [
            list(self.merger.iter_batches(shuffle_reader.open_runs(index, self.scratch), index))
            for index in range(self.partition_count)
        ]

    def assert_sorted(self, pairs, partitions_per_worker=1, sort_key=None):
        expected = [[] for _ in range(self.partition_count)]
        for pair in sorted(pairs, key=sort_key):
            expected[get_partition(pair[0], self.partition_count)].append(pair)
        assert list(map(to_pairs, self.read_batches(partitions_per_worker))) == expected
        assert not list(self.scratch_path.glob("run-*"))


@given(
    st.lists(st.tuples(edge_case_bytes, edge_case_bytes), min_size=1, max_size=40),
    st.integers(1, 20_000),
    st.integers(1, 5),
    st.integers(1, 5),
    st.sampled_from(["filesystem", "memory"]),
    st.booleans(),
)
def test_arbitrary_records_are_sorted(
    tiny_sizes, tmp_path, pairs, memory, partition_count, partitions_per_worker, store, is_merged
):
    pairs += [(key[:-1], value) for key, value in pairs] + [(pairs[0][0], v) for _, v in pairs]
    shuffle = Shuffle(tmp_path, memory=memory, partition_count=partition_count, store=store)
    shuffle.write(pairs[::2])
    counts = np.arange(len(pairs[1::2])) % 3 + 1
    shuffle.write(pairs[1::2], multiplicities=counts)
    if is_merged:
        shuffle.merge_files()
    duplicates = to_pairs([to_batch(pairs[1::2], counts)])
    shuffle.assert_sorted(pairs[::2] + duplicates, partitions_per_worker)


@pytest.mark.parametrize("memory", [1 << 26, 40_000])
@pytest.mark.parametrize("shape", GENERATORS)
def test_hundreds_of_runs_are_merged(tiny_sizes, tmp_path, shape, memory):
    rng = random.Random(1)
    pairs = [GENERATORS[shape](rng) for _ in range(3000)]
    shuffle = Shuffle(tmp_path, memory=memory, partition_count=2)
    shuffle.write(pairs, batch_size=10, block_memory=1)
    assert shuffle.files[0].run_count >= 300
    shuffle.assert_sorted(pairs)
    assert (shuffle.merger.spilled_record_count > 0) == (memory < 1 << 26)


@pytest.mark.parametrize("memory", [1 << 28, 2_000_000])
@pytest.mark.parametrize("shape", GENERATORS)
def test_records_are_sorted_at_production_sizes(tmp_path, shape, memory):
    rng = random.Random(2)
    pairs = [GENERATORS[shape](rng) for _ in range(40_000)] + [(b"3", b"x" * 70_000)]
    shuffle = Shuffle(tmp_path, memory=memory, partition_count=3)
    shuffle.write(pairs, batch_size=5000)
    shuffle.assert_sorted(pairs)


@pytest.mark.parametrize("shape", GENERATORS)
def test_merge_memory_is_bounded(tmp_path, shape, monkeypatch):
    rng, drain, peaks = random.Random(3), RecordBuffer.drain, []
    shuffle = Shuffle(tmp_path, memory=1_500_000)
    shuffle.write([GENERATORS[shape](rng) for _ in range(100_000)], batch_size=2000)
    monkeypatch.setattr(
        RecordBuffer, "drain", lambda self: peaks.append(self.memory) or drain(self)
    )
    shuffle.read_batches()
    assert len(peaks) > 5 and max(peaks) <= shuffle.memory


@given(st.lists(st.tuples(st.integers(-50, 50), st.binary(max_size=2)), min_size=1))
def test_sort_by_holds_across_runs(tiny_sizes, tmp_path, rows):
    pairs = [(b"%d" % number, value) for number, value in rows]
    order = SortOrder([SortPart(field=1, numeric=True, reverse=True)])
    shuffle = Shuffle(tmp_path, memory=3000, order=order)
    shuffle.write(pairs)
    shuffle.assert_sorted(pairs, sort_key=lambda pair: (-int(pair[0]), pair[1]))


def test_multiplicity_exceeds_32_bits(tmp_path):
    shuffle = Shuffle(tmp_path, memory=1 << 20)
    shuffle.write([(b"key", b"")], multiplicities=np.array([2**40 + 1]))
    assert shuffle.read_batches()[0][0].count_records() == 2**40 + 1


@pytest.mark.parametrize("suffix_length", [0, 9, 50])
@given(st.lists(edge_case_bytes, min_size=1, max_size=60), st.integers(1, 400))
def test_key_statistics_span_batches(suffix_length, keys, batch_bytes):
    keys = [key + b"s" * suffix_length for key in keys]
    keys = sorted(keys + keys[::3] + [b"x" + key for key in keys])
    statistics = KeyStatistics()
    for batch in to_batch([(key, b"v") for key in keys]).split_by_size(batch_bytes):
        statistics.add(batch)
    sizes = Counter(keys)
    assert (statistics.key_count, statistics.record_count) == (len(sizes), len(keys))
    top_keys = statistics.get_top_keys()
    assert [count for count, _ in top_keys] == sorted(sizes.values(), reverse=True)[:3]
    assert all(sizes[key] == count for count, key in top_keys)


def test_any_corrupt_or_truncated_frame_is_detected(tmp_path):
    shuffle = Shuffle(tmp_path, memory=1 << 20)
    shuffle.write([(b"key", b"value"), (b"k", b"")])
    file = shuffle.root / "map-0"
    data = file.read()
    flipped = [data[:i] + bytes([data[i] ^ 4]) + data[i + 1 :] for i in range(len(data))]
    for corrupt_data in flipped + [data[:size] for size in range(len(data))]:
        file.write(corrupt_data)
        with pytest.raises(JobError, match="corrupt shuffle data"):
            shuffle.read_batches()


def test_adjacent_partitions_share_requests(tmp_path):
    rng = random.Random(4)
    pairs = [GENERATORS["random"](rng) for _ in range(2000)]
    shuffle = Shuffle(tmp_path, memory=1 << 20, partition_count=50, store="memory")
    for index in range(10):
        shuffle.write(pairs[index::10])
    shuffle.assert_sorted(pairs, partitions_per_worker=25)
    assert shuffle.request_count == 2 * 10 * 2  # workers, files, and an index and a data read


def plan_uniform_merge(file_count, runs_per_file, total_bytes, **options):
    size = total_bytes // file_count
    file = ShuffleFile(url="", run_count=runs_per_file, byte_size=size, max_frame_memory=1)
    return plan_merge([file] * file_count, memory=160 << 20, **options)


def test_merge_is_planned_only_for_many_small_segments():
    cluster = {"partition_count": 2500, "worker_count": 500, "is_remote": True}
    groups = plan_uniform_merge(4000, 20, 10**13, **cluster)
    assert sum(map(len, groups)) == 4000 and 500 <= len(groups) <= 2000
    assert not plan_uniform_merge(4000, 20, 10**13, **cluster | {"partition_count": 50})
    assert not plan_uniform_merge(
        32, 2, 10**9, partition_count=500, worker_count=2, is_remote=False
    )
    assert not plan_uniform_merge(10, 1, 1000, partition_count=10, worker_count=10, is_remote=True)
