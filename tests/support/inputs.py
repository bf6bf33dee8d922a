"""Creates input files, and plans and reads them with a worker's code."""

import contextlib

import pytest

from streamjob_api.errors import JobError
from streamjob_api.v1alpha1.step import Step
from streamjob_api.v1alpha1.storage import StoreSettings
from streamjob_runtime.inputs.formats.base import SharedHeader
from streamjob_runtime.inputs.reader import create_input_format
from streamjob_runtime.inputs.splits import plan_tasks
from streamjob_runtime.storage.resolver import StorageResolver


def create_resolver_at(directory):
    return StorageResolver(str(directory), claims={}, settings=StoreSettings(), environ={})


def write_files(directory, files):
    for name, data in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data.encode() if isinstance(data, str) else data)


@contextlib.contextmanager
def assert_job_error(reason, match=None):
    with pytest.raises(JobError, match=match) as error_info:
        yield
    assert error_info.value.failure.reason == reason


class PlannedInput:
    """The map tasks of a step with the one input `input_fields`, relative to `directory`."""

    def __init__(
        self, directory, input_fields, *, upstream_outputs=None, max_uncombined_splits=0, **fields
    ):
        step = Step.model_validate({"name": "main", "inputs": [input_fields], **fields})
        self._input_spec, self._storage = step.inputs[0], create_resolver_at(directory)
        self.tasks = plan_tasks(
            step, self._storage, upstream_outputs or {}, max_uncombined_splits=max_uncombined_splits
        )
        self.splits = [split for task in self.tasks for split in task]

    def read_texts(self):
        """Return the stdin of each split's mapper."""
        return [b"".join(block for block, _ in self._read_values(split)) for split in self.splits]

    def count_records(self):
        return sum(count for split in self.splits for _, count in self._read_values(split))

    def read_pairs(self):
        """Return the key and the value of every record."""
        return [
            pair
            for split in self.splits
            for batch in self._open_split(split).read_batches(split, b"\t", SharedHeader())
            for pair in zip(
                batch.get_keys().to_pylist(), batch.get_values().to_pylist(), strict=True
            )
        ]

    def _read_values(self, split):
        return self._open_split(split).read_values(split, SharedHeader())

    def _open_split(self, split):
        return create_input_format(split, self._input_spec, self._storage)
