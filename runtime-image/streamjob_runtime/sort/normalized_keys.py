"""Encodes keys as byte strings whose byte order is the order that `sortBy` defines.

A normalized key concatenates one code for each part. No code is a prefix of another, so parts
cannot merge, and inverting a code's bits reverses its order.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from streamjob_api.errors import JobError
from streamjob_api.reasons import Reason
from streamjob_api.v1alpha1.keys import SortPart
from streamjob_runtime.records import arrays
from streamjob_runtime.records.arrays import BinaryArray, BoolMask, ByteArray, IntArray
from streamjob_runtime.records.ranges import ByteRanges
lazy from streamjob_runtime.records import decimals
lazy from streamjob_runtime.records.key_parts import KeyFields

_MISSING, _END, _ESCAPE = 0, 1, 2
_NO_DIGITS, _WIDE_DIGIT_COUNT = (
    0x80,
    0xFE,
)  # a number's code starts with its count of integer digits
_FRACTION = 0xFF
_ZERO, _MINUS, _POINT = b"0-."

# The first byte of a number's code. The values between the two wide markers hold the exponent.
_ZERO_HEAD, _WIDE_NEGATIVE_EXPONENT, _WIDE_POSITIVE_EXPONENT, _INFINITY_HEAD = (
    0x80,
    0x81,
    0xFE,
    0xFF,
)
_EXPONENT_BIAS = 0xC0
_DIGITS_END = _ZERO - 1
_MAX_QUOTED_BYTES = 200

# Hadoop orders numbers of equal value by one more byte, which it reads as signed. DEL shares the
# code of `~`, which frees the top code for a fraction.
_TAILS = np.minimum(np.arange(256, dtype=np.uint8) ^ 0x80, _FRACTION - 1)


def normalize_keys(keys: ByteRanges, sort_by: Sequence[SortPart], separator: bytes) -> BinaryArray:
    if not sort_by or not len(keys):
        return keys.to_array()
    fields = KeyFields(keys, separator)
    columns: list[BinaryArray] = []
    for part_index, part in enumerate(sort_by):
        ranges, is_present = fields.select(part)
        texts = ranges.to_array()
        if not part.numeric:
            columns += _encode_texts(texts, is_present, part.reverse)
        elif part.hadoop_compatible:
            columns += _encode_hadoop_numbers(texts, is_present, part.reverse)
        else:
            try:
                columns += _encode_numbers(decimals.parse_numbers(texts), part.reverse)
            except decimals.InvalidNumberError as error:
                text, key = (_quote_row(column, error.row_index) for column in (ranges, keys))
                raise JobError(
                    Reason.BAD_VALUE,
                    f"sortBy[{part_index}] is numeric, but field {part.field} of the key {key} "
                    f"is {text}, which is not a number",
                    "make the mapper print a number there or omit the record (a header line?), "
                    f"or correct key.separator: fields are split at {separator.decode()!r}",
                ) from error
    return arrays.join_columns(*columns)


def _quote_row(column: ByteRanges, row_index: int) -> str:
    return repr(column.get_row(row_index)[:_MAX_QUOTED_BYTES].decode(errors="backslashreplace"))


def _encode_numbers(numbers: decimals.ScientificNumbers, reverse: bool) -> Iterator[BinaryArray]:
    """Encode the exponent, the significant digits and a terminator; inverted if negative."""
    has_digits = arrays.get_lengths(numbers.digits) > 0
    heads = np.clip(
        numbers.exponents + _EXPONENT_BIAS, _WIDE_NEGATIVE_EXPONENT, _WIDE_POSITIVE_EXPONENT
    ).astype(np.uint8)
    heads[~has_digits] = _ZERO_HEAD
    heads[numbers.is_infinite] = _INFINITY_HEAD
    columns = [_to_single_byte_rows(heads)]
    if (is_wide := (heads == _WIDE_NEGATIVE_EXPONENT) | (heads == _WIDE_POSITIVE_EXPONENT)).any():
        # Exponents under one marker have the same sign, so two's complement orders them.
        exponent_bytes = numbers.exponents[is_wide].astype(">i8").view(np.uint8)
        columns.append(arrays.from_buffers(exponent_bytes, arrays.to_offsets(is_wide * 8)))
    columns += [numbers.digits, _to_single_byte_rows(np.full(len(heads), _DIGITS_END, np.uint8))]
    is_inverted = (numbers.is_negative & (heads != _ZERO_HEAD)) ^ reverse
    return (_invert_rows(column, is_inverted) for column in columns)


def _encode_texts(texts: BinaryArray, is_present: BoolMask, reverse: bool) -> Iterator[BinaryArray]:
    """Encode the text and a terminator. Bytes with the values of terminators are escaped."""
    data, offsets = arrays.to_buffers(texts)
    if data.min(initial=0xFF) <= _ESCAPE:
        escaped_offsets = np.flatnonzero(data <= _ESCAPE)
        data, offsets = (
            np.insert(data, escaped_offsets, _ESCAPE),
            offsets + np.searchsorted(escaped_offsets, offsets),
        )
    ends = np.where(is_present, np.uint8(_END), np.uint8(_MISSING))
    yield arrays.from_buffers(~data if reverse else data, offsets)
    yield _to_single_byte_rows(~ends if reverse else ends)


def _encode_hadoop_numbers(
    texts: BinaryArray, is_present: BoolMask, reverse: bool
) -> Iterator[BinaryArray]:
    """Encode the integer digit count, those digits, a tail byte and the fraction, as Hadoop orders.

    A number is an optional `-`, digits, and an optional `.` with digits. The tail is the byte that
    ends the integer digits, or the text's first if there is none: 12g is before 12kg, 007 before 7.
    """
    unpadded_data, offsets = arrays.to_buffers(texts)
    data = np.append(unpadded_data, np.zeros(2, np.uint8))  # permits a lookahead past the last row
    starts, ends = offsets[:-1], offsets[1:]
    first_bytes = data[starts] * (starts < ends)
    is_negative = first_bytes == _MINUS
    non_digits = np.flatnonzero(data - _ZERO > 9)
    digits_start = _skip_zeros(data, starts + is_negative, ends)
    digits_end = np.minimum(non_digits[np.searchsorted(non_digits, digits_start)], ends)
    counts = digits_end - digits_start

    next_bytes = data[digits_end]
    has_point = (digits_end < ends) & (next_bytes == _POINT)
    fractions = (
        _encode_fractions(data, non_digits, digits_end, ends, has_point)
        if has_point.any()
        else None
    )
    has_fraction = has_point if fractions is None else arrays.get_lengths(fractions) > 0
    tails = np.where((digits_end < ends) & ~has_point, next_bytes, first_bytes)
    is_zero = (counts == 0) & ~has_fraction
    tails[is_zero & (is_negative | has_point)] = _ZERO
    tails = _TAILS[tails]
    tails[has_fraction] = _FRACTION

    heads = np.minimum(counts + _NO_DIGITS, _WIDE_DIGIT_COUNT).astype(np.uint8)
    columns = [_to_single_byte_rows(heads * is_present)]
    if (is_wide := heads == _WIDE_DIGIT_COUNT).any():
        wide_counts = counts[is_wide].astype(">u4").view(np.uint8)
        columns.append(arrays.from_buffers(wide_counts, arrays.to_offsets(is_wide * 4)))
    is_all_digits = counts.sum() == len(unpadded_data)
    columns += [texts if is_all_digits else arrays.copy_ranges(data, digits_start, digits_end)]
    columns += [_to_single_byte_rows(tails)] + ([] if fractions is None else [fractions])
    is_inverted = (is_negative & ~is_zero) ^ reverse
    return (_invert_rows(column, is_inverted) for column in columns)


def _skip_zeros(data: ByteArray, starts: IntArray, ends: IntArray) -> IntArray:
    """Advance `starts` past leading zeros, in place."""
    if len(rows := np.flatnonzero(data[starts] == _ZERO)):
        non_zeros = np.flatnonzero(data != _ZERO)
        starts[rows] = np.minimum(non_zeros[np.searchsorted(non_zeros, starts[rows])], ends[rows])
    return starts


def _encode_fractions(
    data: ByteArray, non_digits: IntArray, points: IntArray, ends: IntArray, has_point: BoolMask
) -> BinaryArray:
    """Encode each fraction without trailing zeros. A digit's low bit is set if more follow."""
    starts = points + has_point
    fraction_ends = np.where(
        has_point, np.minimum(non_digits[np.searchsorted(non_digits, starts)], ends), starts
    )
    if len(rows := np.flatnonzero(has_point & (data[fraction_ends - 1] == _ZERO))):
        non_zeros = np.flatnonzero(data != _ZERO)
        fraction_ends[rows] = non_zeros[np.searchsorted(non_zeros, fraction_ends[rows]) - 1] + 1
    digits, offsets = arrays.to_buffers(arrays.copy_ranges(data, starts, fraction_ends))
    codes = np.left_shift(digits, 1, dtype=np.uint8) | np.uint8(1)
    codes[offsets[1:][fraction_ends > starts] - 1] -= 1
    return arrays.from_buffers(codes, offsets)


def _invert_rows(column: BinaryArray, rows: BoolMask) -> BinaryArray:
    if not rows.any():
        return column
    data, offsets = arrays.to_buffers(column)
    if rows.all():
        return arrays.from_buffers(~data, offsets)
    return arrays.from_buffers(data ^ np.repeat(rows * np.uint8(0xFF), np.diff(offsets)), offsets)


def _to_single_byte_rows(codes: ByteArray) -> BinaryArray:
    return arrays.from_buffers(codes, np.arange(len(codes) + 1))
