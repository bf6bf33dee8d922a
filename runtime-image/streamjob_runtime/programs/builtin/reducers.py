"""Partial aggregates for sum, count, min, max and uniq. Each is idempotent on a batch.

The default `grouping` requires a sorted batch, and HashedKeyGroups accepts any order.
"""

import numpy as np

from streamjob_runtime.programs.builtin import numbers
from streamjob_runtime.programs.builtin.groups import KeyGroups
from streamjob_runtime.records.arrays import IntArray
from streamjob_runtime.records.batch import KeyValueBatch
lazy from streamjob_runtime.records import conversions


def sum_values(batch: KeyValueBatch, grouping: type[KeyGroups] = KeyGroups) -> KeyValueBatch:
    """Return each key's exact sum, at the largest scale among the key's values."""
    key_groups, values = grouping(batch), numbers.parse_decimals(batch)
    unscaled_values, scales = _align_scales(key_groups, values)
    if not numbers.can_sum_in_int64(unscaled_values, batch.count_records()):
        unscaled_values = unscaled_values.astype(object)
    if batch.multiplicities is not None:
        unscaled_values = unscaled_values * batch.multiplicities
    sums = key_groups.reduce_values(np.add, unscaled_values)
    return key_groups.to_batch(numbers.Decimals(sums, scales).to_text())


def count_records(batch: KeyValueBatch, grouping: type[KeyGroups] = KeyGroups) -> KeyValueBatch:
    """Return each key with an empty value, and its record count as the multiplicity."""
    key_groups = grouping(batch)
    return key_groups.to_batch(b"", key_groups.reduce_values(np.add, batch.get_multiplicities()))


def format_counts(batch: KeyValueBatch, max_count: int | None = None) -> KeyValueBatch:
    """Return each key with its multiplicity, capped at `max_count`, as the value."""
    counts = (
        batch.get_multiplicities()
        if max_count is None
        else np.minimum(batch.get_multiplicities(), max_count)
    )
    return KeyValueBatch.from_pairs(
        batch.get_keys(), conversions.format_integers(counts), batch.separator
    )


def select_extremum(
    extremum: np.ufunc, batch: KeyValueBatch, grouping: type[KeyGroups] = KeyGroups
) -> KeyValueBatch:
    """Return each key's `extremum` with its original text. Byte order breaks ties."""
    key_groups, values = grouping(batch), numbers.parse_decimals(batch)
    unscaled_values = _align_scales(key_groups, values)[0]
    return drop_multiplicities(batch.take(key_groups.find_extreme_rows(unscaled_values, extremum)))


def select_distinct(batch: KeyValueBatch, grouping: type[KeyGroups] = KeyGroups) -> KeyValueBatch:
    return drop_multiplicities(batch.take(grouping.find_distinct_records(batch)))


def drop_multiplicities(batch: KeyValueBatch) -> KeyValueBatch:
    return KeyValueBatch(batch.lines, batch.key_lengths, batch.separator)


def _align_scales(
    key_groups: KeyGroups, values: numbers.Decimals
) -> tuple[numbers.UnscaledArray, IntArray]:
    """Return the unscaled values at the largest scale of their group, and each group's scale."""
    if (values.scales == values.scales[0]).all():
        return values.unscaled_values, values.scales[: len(key_groups.starts)]
    scales = key_groups.reduce_values(np.maximum, values.scales)
    return values.rescale(key_groups.broadcast(scales)), scales
