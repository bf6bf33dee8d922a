import pytest

from streamjob_runtime.inputs import splits
from tests.support.inputs import PlannedInput, assert_job_error, write_files

MIB = 1 << 20


def plan_files(directory, sizes, input_fields=None, **fields):
    (directory / "in").mkdir()
    for name, size in sizes.items():
        with (directory / "in" / name).open("wb") as file:
            file.truncate(size)
    return PlannedInput(directory, {"path": "in", **(input_fields or {})}, **fields)


def get_byte_ranges(planned_input):
    return [
        (split.url.rpartition("/")[2], split.start, split.end) for split in planned_input.splits
    ]


@pytest.mark.parametrize(
    ("total_bytes", "expected_size"),
    [(0, MIB), (8 * MIB, 2 * MIB), (2048 * MIB, 32 * MIB), (1 << 45, 2048 * MIB)],
)
def test_split_size_grows_with_square_root_of_input(total_bytes, expected_size):
    assert splits.compute_split_size(total_bytes) == expected_size


@pytest.mark.parametrize(
    ("size", "expected_ends"),
    [(0, [0]), (110, [110]), (111, [100, 111]), (210, [100, 210]), (211, [100, 200, 211])],
)
def test_last_split_may_be_10_percent_larger(tmp_path, size, expected_ends):
    assert [
        split.end for split in plan_files(tmp_path, {"a": size}, splitSize=100).splits
    ] == expected_ends


def test_each_split_of_large_file_is_a_task(tmp_path):
    planned_input = plan_files(tmp_path, {"a": 8 * MIB})
    assert [[split.start for split in task] for task in planned_input.tasks] == [
        [index * 2 * MIB] for index in range(4)
    ]


def test_min_split_size_bounds_default(tmp_path):
    assert len(plan_files(tmp_path, {"a": 8 * MIB}, minSplitSize="32Mi").splits) == 1


@pytest.mark.parametrize(("file_count", "task_count"), [(1, 1), (3, 3), (8, 4), (2000, 32)])
def test_small_files_are_combined_in_order(tmp_path, file_count, task_count):
    names = [f"{index:04}" for index in range(file_count)]
    planned_input = plan_files(tmp_path, dict.fromkeys(names, 10))
    assert len(planned_input.tasks) == task_count
    assert [name for name, _, _ in get_byte_ranges(planned_input)] == names


@pytest.mark.parametrize(("fields", "expected_counts"), [({}, [7]), ({"splitSize": 25}, [3, 3, 1])])
def test_joined_files_are_grouped_by_size(tmp_path, fields, expected_counts):
    planned_input = plan_files(tmp_path, dict.fromkeys("abcdefg", 10), joinFiles=True, **fields)
    assert list(map(len, planned_input.tasks)) == expected_counts


def test_uncombined_splits_are_ordered_by_descending_size(tmp_path):
    planned_input = plan_files(
        tmp_path, {"a": 0, "b": 30, "c": 150, "d": 30}, splitSize=100, max_uncombined_splits=5
    )
    assert len(planned_input.tasks) == 5
    assert get_byte_ranges(planned_input) == [
        ("c", 0, 100),
        ("c", 100, 150),
        ("b", 0, 30),
        ("d", 0, 30),
        ("a", 0, 0),
    ]


def test_splits_above_max_uncombined_are_combined(tmp_path):
    assert (
        len(plan_files(tmp_path, dict.fromkeys("abcdefgh", 1), max_uncombined_splits=7).tasks) == 4
    )


def test_first_n_line_split_is_ordered_last_as_in_hadoop(tmp_path):
    write_files(tmp_path, {"in": "a\nb\nc\n"})
    planned_input = PlannedInput(
        tmp_path, {"path": "in", "linesPerTask": 1}, max_uncombined_splits=5
    )
    assert planned_input.read_texts() == [b"b\n", b"c\n", b"a\n"]


def test_too_many_splits_are_rejected(tmp_path):
    with assert_job_error("TooManySplits"):
        plan_files(tmp_path, {"a": 1 << 32}, splitSize=1)
