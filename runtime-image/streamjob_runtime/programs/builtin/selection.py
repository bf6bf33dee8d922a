"""The `fields` built-in: builds a new key and value from the fields of each record."""

import re
from itertools import chain

import numpy as np
import pyarrow as pa

from streamjob_api.errors import JobError
from streamjob_api.reasons import Reason
from streamjob_api.v1alpha1.programs import Selection
from streamjob_runtime.records import arrays
from streamjob_runtime.records.arrays import BinaryArray, IntArray
from streamjob_runtime.records.batch import KeyValueBatch
from streamjob_runtime.system import arrow_compute as pc
lazy from streamjob_runtime.records import conversions


def map_fields(
    select: Selection, batch: KeyValueBatch, *, hadoop_compatible: bool
) -> KeyValueBatch:
    """Apply `select` to the input values. If `select.key` is empty, the value becomes the key."""
    lines = batch.get_values()
    if select.after_input_key is not None:
        lines = arrays.join_columns(batch.get_keys(), select.after_input_key.encode(), lines)
    columns = _select_columns(select, lines, hadoop_compatible) or [
        conversions.fill_where(np.zeros(len(batch), np.bool_), b"")
    ]
    value = columns[1] if len(columns) == 2 else b""
    return KeyValueBatch.from_pairs(columns[0], value, batch.separator, batch.multiplicities)


def reduce_fields(
    select: Selection, batch: KeyValueBatch, *, hadoop_compatible: bool
) -> KeyValueBatch:
    """Apply `select` to key and value. A single selected column is written without a separator."""
    columns = _select_columns(
        select,
        arrays.join_columns(batch.get_keys(), select.separator.encode(), batch.get_values()),
        hadoop_compatible,
    )
    if len(columns) == 2:
        return KeyValueBatch.from_pairs(
            columns[0], columns[1], batch.separator, batch.multiplicities
        )
    return (
        KeyValueBatch.from_pairs(columns[0], b"", b"", batch.multiplicities)
        if columns
        else batch[:0]
    )


def _select_columns(
    select: Selection, lines: BinaryArray, hadoop_compatible: bool
) -> list[BinaryArray]:
    """Return the new keys and the new values, omitting a column with no selected fields."""
    table = _FieldTable(select, lines, hadoop_compatible)
    column_specs = [(select.key, None), (select.value, select.rest)]
    return [
        table.join_fields(field_numbers, rest)
        for field_numbers, rest in column_specs
        if field_numbers or rest
    ]


class _FieldTable:
    def __init__(self, select: Selection, lines: BinaryArray, hadoop_compatible: bool) -> None:
        self._select = select
        fields, offsets = _split_fields(select, lines)
        self._fields = arrays.concat_arrays([fields, arrays.from_list([b""])])  # for missing fields
        self._starts = offsets[:-1]
        self._field_counts = np.diff(offsets)
        if hadoop_compatible:
            # As in Java, trailing empty fields do not count, but an empty line is one field.
            non_empty = np.append(-1, np.flatnonzero(arrays.get_lengths(fields)))
            last_non_empty = non_empty[np.searchsorted(non_empty, offsets[1:]) - 1]
            self._field_counts = np.maximum(
                last_non_empty + 1 - self._starts, arrays.get_lengths(lines) == 0
            )
        else:
            _validate_delimited(select, lines, self._field_counts)

    def join_fields(self, field_numbers: list[int], rest: int | None) -> BinaryArray:
        """Join the fields `field_numbers`, and all fields from `rest` on, of each line."""
        rest_counts = (
            np.maximum(self._field_counts - rest + 1, 0)
            if rest
            else np.zeros_like(self._field_counts)
        )
        sizes = len(field_numbers) + rest_counts
        offsets = arrays.to_offsets(sizes)
        rows = np.repeat(np.arange(len(sizes)), sizes)
        selected_indices = (
            np.array([*field_numbers, *range(rest or 0, (rest or 0) + rest_counts.max())], np.int64)
            - 1
        )
        requested_indices = selected_indices[np.arange(len(rows)) - offsets[rows]]
        field_indices = np.where(
            requested_indices < self._field_counts[rows],
            self._starts[rows] + requested_indices,
            len(self._fields) - 1,
        )
        lists = pa.LargeListArray.from_arrays(
            arrays.to_arrow(offsets), arrays.take_rows(self._fields, field_indices)
        )
        joined_fields = pc.binary_join(lists, arrays.to_scalar(self._select.separator.encode()))
        if suffix := self._select.suffix.encode():
            return arrays.join_columns(joined_fields, conversions.fill_where(sizes > 0, suffix))
        return joined_fields


def _validate_delimited(select: Selection, lines: BinaryArray, field_counts: IntArray) -> None:
    """Reject a non-empty line without a separator, if a field after the first is listed."""
    last_field = max(select.key + select.value, default=1)
    is_undelimited = (field_counts == 1) & (arrays.get_lengths(lines) > 0)
    if last_field > 1 and is_undelimited.any():
        line = lines[int(is_undelimited.argmax())].as_py()[:200].decode(errors="backslashreplace")
        setting = "select.pattern" if select.pattern else "select.separator"
        raise JobError(
            Reason.BAD_VALUE,
            f"builtin fields selects field {last_field}, but the line {line!r} does not contain "
            f"{setting} {select.pattern or select.separator!r}",
            f"set {setting} to the separator of the data, or remove such lines",
        )


def _split_fields(select: Selection, lines: BinaryArray) -> tuple[BinaryArray, IntArray]:
    """Return the fields of all lines, and the index of each line's first field."""
    if select.pattern is None:
        lists = pc.split_pattern(lines, select.separator.encode())
        return lists.values, conversions.to_numpy(lists.offsets, np.int64)
    pattern = re.compile(select.pattern, re.ASCII)
    rows = [_split_line(pattern, line) for line in lines.to_pylist()]
    return arrays.from_list([*chain(*rows)]), arrays.to_offsets(np.array([*map(len, rows)]))


def _split_line(pattern: re.Pattern[str], line: bytes) -> list[bytes]:
    text = line.decode(errors="surrogateescape")
    fields = pattern.split(text)[:: pattern.groups + 1]
    if text and (first_match := pattern.match(text)) and not first_match[0]:
        del fields[0]  # as in Java, an empty match at the start creates no field
    return [field.encode(errors="surrogateescape") for field in fields]
