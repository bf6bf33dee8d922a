"""Computes the partition boundaries for `totalOrder` by running the mapper on a sample."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamjob_api.errors import JobError
from streamjob_runtime.records import arrays
from streamjob_runtime.records.arrays import BinaryArray
from streamjob_runtime.shuffle.partitioner import compute_boundaries
from streamjob_runtime.sort.order import get_sort_order
from streamjob_runtime.state.plan import Split
from streamjob_runtime.system import arrow_compute as pc
from streamjob_runtime.tasks import map_task
from streamjob_runtime.tasks.context import TaskAttemptContext
from streamjob_runtime.tasks.map_input import MapperInput, RecordLimit

_MAX_SPLITS = 24
_MAX_INPUT_RECORDS = 100_000  # over all sampled splits
_MAX_KEYS = 100_000
_MAX_KEY_BYTES = 128  # a prefix of a normalized key is also a valid boundary


class _KeySample(NamedTuple):
    keys: BinaryArray  # normalized
    record_count: int = 0  # of the map output from which `keys` was sampled
    stride: int = 1


def sample_boundaries(context: TaskAttemptContext, splits: Sequence[Split]) -> list[bytes]:
    """Return the reducers' lower bounds. A failure reduces the sample and never fails the job.

    The mapper gets truncated input here, so its exit code says nothing about the job. Any bounds
    give a correctly ordered result, and the map stage reports any error on the complete input.
    """
    overrides = {"ok_exit_codes": "any", "allow_unread_input": True}
    context = replace(context, step=context.step.model_copy(update=overrides))
    sampled_splits = splits[:: -(-len(splits) // _MAX_SPLITS) or 1]
    sample = _KeySample(arrays.from_list([]))
    with contextlib.suppress(JobError):
        for split in sampled_splits:
            limit = RecordLimit(_MAX_INPUT_RECORDS // len(sampled_splits))
            sample = _extend_sample(sample, MapperInput(context, [split], 0, limit))
    return compute_boundaries(sample.keys, context.step.reducers) if sample.record_count else []


def _extend_sample(sample: _KeySample, mapper_input: MapperInput) -> _KeySample:
    """Keep every Nth key, so that the result does not depend on the batch boundaries."""
    keys, record_count, stride = sample
    sort_order = get_sort_order(mapper_input.context.step)
    for batch in filter(len, map_task.run_mapper(mapper_input).read_batches()):
        if len(rows := np.arange(-record_count % stride, len(batch), stride)):
            new_keys = pc.binary_slice(
                sort_order.normalize_keys(batch.take(rows)), 0, _MAX_KEY_BYTES
            )
            keys = arrays.concat_arrays([keys, new_keys])
        record_count += len(batch)
        while len(keys) > _MAX_KEYS:
            keys, stride = arrays.take_rows(keys, np.arange(0, len(keys), 2)), 2 * stride
    return _KeySample(keys, record_count, stride)
