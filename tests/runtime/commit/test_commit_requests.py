"""How a commit verifies its staged files, and how many requests that takes."""

import contextlib
from collections import Counter

import pytest

from streamjob_api.errors import JobError
from streamjob_api.v1alpha1.outputs import Output
from streamjob_runtime.commit import committer
from streamjob_runtime.outputs.staging import stage_file
from streamjob_runtime.state.layout import RunLayout
from tests.support.workers import (
    InstrumentedLocation,
    create_root,
    parametrize_storage,
    read_output_files,
)


def stage_parts(layout, part_count):
    return [
        stage_file(layout.work_directory / f"map/{index}", f"part-{index:05d}", [b"x" * index])
        for index in range(part_count)
    ]


def count_metadata_requests(part_count, tmp_path):
    output, operations = create_root("memory", tmp_path) / "out", Counter()
    files = stage_parts(RunLayout(output, "run"), part_count)

    @contextlib.contextmanager
    def count_operation(operation, url):
        operations[operation] += 1
        yield

    layout = RunLayout(InstrumentedLocation(output, count_operation), "run")
    committer.commit_output(layout, 0, files, Output(path="out"))
    assert len(read_output_files(output)) == part_count + 1
    return operations["stat"] + operations["list_entries"]


def test_metadata_requests_do_not_grow_with_the_part_count(tmp_path):
    assert count_metadata_requests(100, tmp_path) == count_metadata_requests(2, tmp_path)


@parametrize_storage
@pytest.mark.parametrize("is_deleted", [True, False], ids=["deleted", "truncated"])
def test_damaged_staged_file_leaves_the_output_unchanged(storage_kind, is_deleted, tmp_path):
    layout = RunLayout(create_root(storage_kind, tmp_path) / "out", "run")
    (layout.output / "part-00000").write(b"old")
    files, damaged_file = stage_parts(layout, 3), layout.work_directory / "map/2"
    damaged_file.delete() if is_deleted else damaged_file.write(b"x")
    with pytest.raises(JobError, match="staged files were deleted"):
        committer.commit_output(layout, 0, files, Output(path="out", overwrite=True))
    assert read_output_files(layout.output) == {"part-00000": b"old"}
