"""The stored description of `splitBy` output, between the last stage and the part files."""

from streamjob_api.model import Model


class SegmentFile(Model):
    """One task's output: a segment for each `NAME=VALUE` directory, followed by their index."""

    url: str
    byte_size: int  # of the segments, and so the offset of the index
    segment_count: int
    index_bytes: int
    index_checksum: int


class PartSpec(Model):
    """A part file: the segments of `directory` in a range of consecutive segment files."""

    directory: str
    first_file_index: int
    last_file_index: int  # inclusive
