"""`format: xml`: the key is the text from a begin tag through the next end tag."""

import re
from collections.abc import Iterator

import numpy as np

from streamjob_api.reasons import Reason
from streamjob_api.v1alpha1.inputs import XmlTags
from streamjob_runtime.inputs.formats.base import SharedHeader, join_lines
from streamjob_runtime.records import arrays
from streamjob_runtime.records.arrays import BinaryArray, ByteArray, IntArray
from streamjob_runtime.records.batch import KeyValueBatch
from streamjob_runtime.state.plan import Split
from streamjob_runtime.storage.base import Bytes
lazy from streamjob_runtime.inputs.formats.delimited import DelimitedInputFormat
lazy from streamjob_runtime.inputs.formats.record_offsets import (
    MalformedRecordError,
    RecordBoundaries,
)

_NAME_TERMINATORS = b" \t\r\n/>"


class XmlInputFormat(DelimitedInputFormat):
    includes_key_by_default = True

    @property
    def _tags(self) -> XmlTags:
        assert self.input_spec.xml is not None
        return self.input_spec.xml

    def is_splittable(self) -> bool:
        # If the tags can overlap, the meaning of a match depends on all preceding bytes.
        begin, end = self._tags.begin, self._tags.end
        is_ambiguous = _can_overlap(begin, end) or _can_overlap(end, begin)
        return super().is_splittable() and not is_ambiguous

    def read_batches(
        self, split: Split, separator: bytes, shared_header: SharedHeader
    ) -> Iterator[KeyValueBatch]:
        for elements in self._read_elements(split, shared_header):
            yield KeyValueBatch.from_pairs(elements, b"", separator)

    def read_values(self, split: Split, shared_header: SharedHeader) -> Iterator[tuple[Bytes, int]]:
        """Yield the elements, since the values are empty."""
        for elements in self._read_elements(split, shared_header):
            yield join_lines(elements), len(elements)

    def _read_elements(self, split: Split, shared_header: SharedHeader) -> Iterator[BinaryArray]:
        for record_range in self._read_record_ranges(split, shared_header):
            for records in self._find_records(record_range):
                yield records.copy_values()

    def _get_delimiter(self) -> str:
        return self._tags.end

    def _find_boundaries(self, block: ByteArray, is_last: bool) -> RecordBoundaries:
        return _find_tagged_records(self._tags, block, is_last)


def _can_overlap(first_tag: str, second_tag: str) -> bool:
    """Return whether a match of `second_tag` can start inside a match of `first_tag`."""
    suffixes = (first_tag[index:] for index in range(len(first_tag)))
    return second_tag in first_tag or any(map(second_tag.startswith, suffixes))


def _find_tagged_records(tags: XmlTags, block: ByteArray, is_last: bool) -> RecordBoundaries:
    begin, end = tags.begin.encode(), tags.end.encode()
    begin_offsets, end_offsets = arrays.find_pattern(block, begin), arrays.find_pattern(block, end)
    starts, end_candidates = begin_offsets, np.append(end_offsets, len(block))
    stops = end_candidates[np.searchsorted(end_candidates, starts + len(begin))] + len(end)
    if (stops[:-1] > starts[1:]).any():  # a begin tag inside a record opens no other
        outer_indices = arrays.follow_links(np.searchsorted(starts, stops))
        starts, stops = starts[outer_indices], stops[outer_indices]
    if tags.unbalanced == "fail":
        if len(starts) < len(begin_offsets):
            _reject_nested_tags(block, begin, end, np.setdiff1d(begin_offsets, starts))
        _reject_unopened_tags(begin, end, end_offsets, stops)
        if is_last:
            _reject_truncation(block, begin, starts, stops)
    if len(stops) and stops[-1] > len(block):
        return RecordBoundaries(starts[:-1], stops[:-1], stops[:-1], int(starts[-1]))
    partial_tag_offset = len(block) - max(len(begin), len(end)) + 1
    consumed_bytes = max(partial_tag_offset, int(stops.max(initial=0)))
    return RecordBoundaries(starts, stops, stops, consumed_bytes)


def _reject_nested_tags(block: ByteArray, begin: bytes, end: bytes, offsets: IntArray) -> None:
    if not (begin.startswith(b"<") and end.startswith(b"</")):
        return
    if begin[-1] not in _NAME_TERMINATORS:  # `<page` also matches the child element `<pageid>`
        offsets = offsets[offsets + len(begin) < len(block)]
        offsets = offsets[np.isin(block[offsets + len(begin)], list(_NAME_TERMINATORS))]
    if len(offsets):
        raise _create_error("a begin tag inside a record that is not closed", offsets[0])


def _reject_unopened_tags(begin: bytes, end: bytes, end_offsets: IntArray, stops: IntArray) -> None:
    # A begin tag with attributes may select some of the elements on purpose.
    if not re.fullmatch(rb"<[^\s>]+>", begin) or end != b"</" + begin[1:]:
        return
    if len(offsets := end_offsets[~np.isin(end_offsets + len(end), stops)]):
        raise _create_error("an end tag without a begin tag", offsets[0])


def _reject_truncation(block: ByteArray, begin: bytes, starts: IntArray, stops: IntArray) -> None:
    if len(stops) and stops[-1] > len(block):
        raise _create_error("a truncated record", starts[-1])
    tail = block[max(len(block) - len(begin), int(stops.max(initial=0))) :].tobytes()
    if (index := tail.rfind(b"<")) >= 0 and begin.startswith(tail[index:]):
        raise _create_error("a truncated begin tag", len(block) - len(tail) + index)


def _create_error(description: str, offset: int) -> MalformedRecordError:
    return MalformedRecordError(
        Reason.MALFORMED_XML,
        description,
        "copy the file again if it is truncated, or correct xml.begin and xml.end (`<page` also "
        "matches a tag with attributes); `xml.unbalanced: ignore` accepts such tags",
        int(offset),
    )
