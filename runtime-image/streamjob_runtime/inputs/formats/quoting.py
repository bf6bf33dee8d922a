"""Joins the lines of a CSV record, by RFC 4180's quoting rules and without a loop over records.

A quote opens a field only at the start of that field, so `5" disk` opens none. A run of quotes of
even length never changes the state, so only runs of odd length are examined.
"""

from dataclasses import dataclass

import numpy as np

from streamjob_api.reasons import Reason
from streamjob_runtime.records.arrays import BoolMask, ByteArray, IntArray
lazy from streamjob_runtime.inputs.formats.record_offsets import (
    MalformedRecordError,
    RecordBoundaries,
)

QUOTE = ord('"')
# Where quotes may be literal text, this bounds the search for a closing quote.
MAX_LENIENT_FIELD_BYTES = 32 << 20


@dataclass(frozen=True)
class Quoting:
    separator: int
    is_strict: bool  # whether an unclosed quote is an error; otherwise it is literal text
    has_delimiter: bool  # whether inputs[].delimiter replaces CR and LF

    def join_lines(
        self, block: ByteArray, lines: RecordBoundaries, is_last: bool
    ) -> RecordBoundaries:
        """Return the records that result from joining `lines` at quoted line endings."""
        _, ends, stops, byte_count = lines
        offsets = np.flatnonzero(block[:byte_count] == QUOTE)
        if not len(offsets):
            return lines
        if self._has_only_paired_quotes(block, offsets, is_last):
            is_continued = (np.searchsorted(offsets, ends) & 1).astype(bool)
        else:
            is_continued = self._find_continued_lines(block, offsets, lines, is_last)
        if not is_continued.any():
            return lines
        bounds = np.append(0, stops[~is_continued])
        return RecordBoundaries(bounds[:-1], ends[~is_continued], bounds[1:], int(bounds[-1]))

    def _has_only_paired_quotes(self, block: ByteArray, offsets: IntArray, is_last: bool) -> bool:
        """Return whether no quote is literal, so that the parity of their count is the state."""
        is_unclosed = is_last and len(offsets) % 2
        if self.has_delimiter or is_unclosed or len(block) > MAX_LENIENT_FIELD_BYTES:
            return False
        is_field_edge = np.zeros(256, bool)
        is_field_edge[[QUOTE, self.separator, *b"\r\n"]] = True
        # At either end of the block, clipping selects the quote itself.
        neighbors = (offsets[::2] - 1, offsets[1::2] + 1)
        return all(is_field_edge.take(block.take(side, mode="clip")).all() for side in neighbors)

    def _find_continued_lines(
        self,
        block: ByteArray,
        offsets: IntArray,
        lines: RecordBoundaries,
        is_last: bool,
    ) -> BoolMask:
        """Return which lines end inside a quoted field. `offsets` are those of the quotes."""
        starts, ends, stops, byte_count = lines
        run_starts, run_stops = _find_odd_runs(offsets)
        if not len(run_starts):
            return np.zeros(len(starts), bool)
        # Each run is a candidate opening quote, and the next run is its closing quote.
        open_lines = np.searchsorted(stops, run_starts, "right")
        close_lines = np.append(open_lines[1:], len(starts))
        close_stops = np.append(run_stops[1:], byte_count)
        can_open = (run_starts == starts[open_lines]) | (block[run_starts - 1] == self.separator)
        is_well_formed = (
            (open_lines == close_lines)
            | (close_stops == ends.take(close_lines, mode="clip"))
            | (block.take(close_stops, mode="clip") == self.separator)
        )
        is_well_formed[-1] = not is_last  # the next block may close it
        if not self.is_strict:
            can_open &= is_well_formed & (close_stops - run_starts <= MAX_LENIENT_FIELD_BYTES)
        # Among consecutive candidates, every second one closes its predecessor.
        indices = np.arange(len(can_open))
        distances = indices - np.maximum.accumulate(np.where(can_open, -1, indices))
        is_multiline = (distances & 1).astype(bool) & (open_lines < close_lines)
        if (is_malformed := is_multiline & ~is_well_formed).any():
            raise MalformedRecordError(
                Reason.MALFORMED_CSV,
                "a quoted field that is not closed before a separator or a line ending",
                "repair the field, or set `quoting: none` on that input if its quotes are "
                "literal text, or `fieldSeparator` if that is not " + repr(chr(self.separator)),
                int(run_starts[is_malformed][0]),
            )
        depth_changes = np.zeros(len(starts) + 1, np.int64)
        depth_changes[open_lines[is_multiline]] += 1
        depth_changes[close_lines[is_multiline]] -= 1
        return np.cumsum(depth_changes[:-1]) > 0


def _find_odd_runs(offsets: IntArray) -> tuple[IntArray, IntArray]:
    """Return the starts and stops of the runs of an odd number of consecutive `offsets`."""
    is_gap = np.diff(offsets) > 1
    if is_gap.all():
        return offsets, offsets + 1
    starts, stops = offsets[np.append(True, is_gap)], offsets[np.append(is_gap, True)] + 1
    is_odd = ((stops - starts) & 1).astype(bool)
    return starts[is_odd], stops[is_odd]
