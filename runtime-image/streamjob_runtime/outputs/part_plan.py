"""Assigns the segments of `splitBy` output to part files, and the part files to tasks.

The parts depend only on the segments' sizes. Only their assignment to tasks depends on the workers.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from streamjob_runtime.outputs.segment_reader import SegmentSource, read_indexes
from streamjob_runtime.outputs.segment_writer import SegmentIndex
from streamjob_runtime.records.parsing import group_by_size
from streamjob_runtime.state.segment_files import PartSpec

MAX_PART_BYTES = 256 << 20  # before compression. A larger segment is a part by itself.

# A cost is in bytes that take the same time to copy.
_PART_COST = 256 << 10
_SEGMENT_COST = 2 << 10
_MIN_TASK_COST = 8 << 20
_MAX_TASK_COST = 2 << 30  # limits a task's local disk space, and its index entries to 2**20
_MIN_COST_PER_REMOTE_FILE = 1 << 20  # a task sends two requests for each file
_TASKS_PER_WORKER = 2

_PART_DTYPE = np.dtype(
    [(name, "i8") for name in ("ordinal", "first_file", "last_file", "size", "segment_count")]
)


class _PlannedPart(NamedTuple):
    ordinal: int  # among the parts of its directory
    spec: PartSpec
    cost: int

    def get_sort_key(self) -> tuple[int, int, str]:
        """Return a key that is adjacent for parts whose segments are adjacent in their files."""
        spec = self.spec
        has_one_file = spec.first_file_index == spec.last_file_index
        return self.ordinal, spec.first_file_index if has_one_file else -1, spec.directory


def plan_parts(sources: Sequence[SegmentSource], worker_count: int) -> list[list[PartSpec]]:
    """Return the parts that each task writes."""
    parts = sorted(_assign_segments(read_indexes(sources)), key=_PlannedPart.get_sort_key)
    remote_file_count = sum(source.location.is_remote for source in sources)
    task_cost = max(
        sum(part.cost for part in parts) // (_TASKS_PER_WORKER * worker_count) + 1,
        remote_file_count * _MIN_COST_PER_REMOTE_FILE,
        _MIN_TASK_COST,
    )
    groups = group_by_size(parts, lambda part: part.cost, min(task_cost, _MAX_TASK_COST))
    return [[part.spec for part in group] for group in groups]


def _assign_segments(indexes: Iterable[SegmentIndex]) -> Iterator[_PlannedPart]:
    """Append each segment to the last part of its directory, or start a part if that is full."""
    directory_ids: defaultdict[str, int] = defaultdict(count().__next__)
    last_parts = np.zeros(0, _PART_DTYPE)  # by directory ID
    for file_index, index in enumerate(indexes):
        ids = np.fromiter(map(directory_ids.__getitem__, index.directories), np.int64)
        if len(directory_ids) > len(last_parts):
            last_parts = np.append(last_parts, np.zeros(len(directory_ids), _PART_DTYPE))
        parts, sizes = last_parts[ids], index.sizes.astype(np.int64)
        is_full = (parts["size"] > 0) & (parts["size"] + sizes > MAX_PART_BYTES)
        for row in np.flatnonzero(is_full):
            yield _to_planned_part(index.directories[row], parts[row])
        parts["ordinal"] += is_full
        parts["size"][is_full] = parts["segment_count"][is_full] = 0
        parts["first_file"][parts["size"] == 0] = file_index
        parts["last_file"] = file_index
        parts["size"] += sizes
        parts["segment_count"] += 1
        last_parts[ids] = parts
    yield from map(_to_planned_part, directory_ids, last_parts[: len(directory_ids)], strict=True)


def _to_planned_part(directory: str, row: np.void) -> _PlannedPart:
    ordinal, first_index, last_index, size, segment_count = row.item()
    spec = PartSpec(directory=directory, first_file_index=first_index, last_file_index=last_index)
    return _PlannedPart(ordinal, spec, size + _PART_COST + segment_count * _SEGMENT_COST)
