"""The stored description of the files between a map stage and a reduce stage."""

from streamjob_api.errors import JobError
from streamjob_api.model import Model
from streamjob_api.reasons import Reason
from streamjob_api.v1alpha1.keys import SortPart


class ShuffleFile(Model):
    """Sorted runs, each with a segment for every partition, followed by their index.

    The index has a row of `run_count` offsets for each partition, and a last row for the runs'
    ends. A reader fetches only the rows of its partitions, so no global index exists.
    """

    url: str
    run_count: int
    byte_size: int  # of the runs, and so the offset of the index
    max_frame_memory: int  # what the largest frame needs in a sort


class MapOutput(Model):
    """What a reduce stage needs from its map stage."""

    files: list[ShuffleFile]  # without the empty ones
    sort_by: list[SortPart] = []  # the order of the runs; a resumed step can have another
    merge_group_sizes: list[int] = []  # how many consecutive files each merge task reads
    reducer_used_as_combiner: bool = False  # whether the map tasks applied a built-in reducer
    sample_without_separator: str | None = None  # a key, if no record has a value


def build_version_error() -> JobError:
    return JobError(
        Reason.SHUFFLE_DAMAGED,
        "another version of streamjob wrote this run's shuffle files, in a format that this "
        "version cannot read",
        "run the job again without resuming",
    )
