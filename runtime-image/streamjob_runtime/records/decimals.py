"""Parses a column of decimal numbers as 64-bit integers or in an exact scientific notation."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamjob_api.errors import JobError
from streamjob_api.reasons import Reason
from streamjob_runtime.records import arrays
from streamjob_runtime.records.arrays import BinaryArray, BoolMask, ByteArray, IntArray
from streamjob_runtime.system import arrow_compute as pc

_MAX_EXPONENT_DIGITS = 18
_ZERO, _PLUS, _MINUS, _POINT, _EXPONENT = b"0+-.e"
_LOWERCASE_BIT = 0x20
_INFINITY_PATTERN = r"(?i)^[-+]?inf(inity)?$"


class InvalidNumberError(ValueError):
    def __init__(self, row_index: int) -> None:
        super().__init__(f"row {row_index} is not a number")
        self.row_index = row_index


@dataclass(frozen=True)
class ScientificNumbers:
    """Row i has the magnitude 0.digits[i] * 10 ** exponents[i], unless it is infinite."""

    digits: BinaryArray  # without leading or trailing zeros, so empty for zero and for infinity
    exponents: IntArray
    is_negative: BoolMask
    is_infinite: BoolMask


@dataclass(frozen=True)
class _Tokens:
    """Byte offsets in `[sign] integer [. fraction] [e [sign] exponent]`, for each row."""

    mantissa_starts: IntArray
    integer_ends: IntArray
    mantissa_ends: IntArray
    exponent_starts: IntArray  # of the digits; the row's end if there is no exponent
    is_valid: BoolMask


def parse_integer_keys(keys: BinaryArray, setting: str) -> IntArray:
    """Parse `keys` as int64, or raise a BadValue that names the `setting` that requires it."""
    try:
        return arrays.to_numpy(pc.cast(keys, pa.int64()))
    except pa.ArrowInvalid as error:
        if len(keys) > 1:  # bisect to the first invalid key
            halves = keys[: len(keys) // 2], keys[len(keys) // 2 :]
            return np.concatenate([parse_integer_keys(half, setting) for half in halves])
        key = keys[0].as_py()[:200].decode(errors="backslashreplace")
        raise JobError(
            Reason.BAD_VALUE,
            f"{setting} requires a 64-bit integer as each key, but got the key {key!r}",
            "make the mapper print integer keys, or change that setting",
        ) from error


def parse_numbers(texts: BinaryArray) -> ScientificNumbers:
    """Parse texts such as `12`, ` +7`, `-.50`, `1e-05` and `inf`, or raise InvalidNumberError."""
    data, offsets = arrays.to_buffers(texts)
    is_negative, is_infinite = np.zeros((2, len(texts)), np.bool_)
    integer_lengths = np.diff(offsets)
    if (data - _ZERO <= 9).all() and integer_lengths.all():  # only unsigned integers
        return _normalize_digits(texts, integer_lengths, is_negative, is_infinite)

    texts = _to_binary(pc.ascii_trim_whitespace(_to_string(texts)))
    data, offsets = arrays.to_buffers(texts)
    data = np.append(data, np.zeros(2, np.uint8))  # permits a lookahead past the last row
    starts, ends = offsets[:-1], offsets[1:]
    tokens = _tokenize(data, starts, ends)
    if not tokens.is_valid.all():
        matches = pc.match_substring_regex(texts, _INFINITY_PATTERN)
        is_infinite = arrays.to_numpy(pc.cast(matches, pa.int64())) > 0
        if len(invalid_rows := np.flatnonzero(~(tokens.is_valid | is_infinite))):
            raise InvalidNumberError(int(invalid_rows[0]))

    mantissa_ends = np.where(is_infinite, tokens.mantissa_starts, tokens.mantissa_ends)
    mantissas = arrays.copy_ranges(data, tokens.mantissa_starts, mantissa_ends)
    exponents = tokens.integer_ends - tokens.mantissa_starts
    if len(rows := np.flatnonzero(tokens.exponent_starts < ends)):
        exponent_starts = tokens.exponent_starts[rows]
        magnitudes = pc.cast(arrays.copy_ranges(data, exponent_starts, ends[rows]), pa.int64())
        signs = np.where(data[exponent_starts - 1] == _MINUS, -1, 1)
        exponents[rows] += signs * arrays.to_numpy(magnitudes)
    if (tokens.integer_ends < mantissa_ends).any():
        mantissas = pc.replace_substring(mantissas, b".", b"")
    return _normalize_digits(mantissas, exponents, data[starts] == _MINUS, is_infinite)


def _tokenize(data: ByteArray, starts: IntArray, ends: IntArray) -> _Tokens:
    """A row is valid if its tokens account for all of its non-digit bytes."""
    non_digits = np.flatnonzero(data[: ends[-1]] - _ZERO > 9)
    rows = np.searchsorted(ends, non_digits, side="right")

    def find_offsets(is_match: BoolMask, default_offsets: IntArray) -> IntArray:
        offsets = default_offsets.copy()
        offsets[rows[is_match]] = non_digits[is_match]
        return offsets

    def is_sign(offsets: IntArray) -> BoolMask:
        return np.asarray((offsets < ends) & np.isin(data[offsets], [_PLUS, _MINUS]))

    mantissa_ends = find_offsets(data[non_digits] | _LOWERCASE_BIT == _EXPONENT, ends)
    integer_ends = find_offsets(data[non_digits] == _POINT, mantissa_ends)
    has_sign, has_exponent_sign = is_sign(starts), is_sign(mantissa_ends + 1)
    has_point, has_exponent = integer_ends < mantissa_ends, mantissa_ends < ends
    mantissa_starts = starts + has_sign
    exponent_starts = mantissa_ends + has_exponent + has_exponent_sign
    exponent_lengths = ends - exponent_starts
    token_counts = has_sign.astype(np.int64) + has_point + has_exponent + has_exponent_sign
    is_valid = (
        (np.bincount(rows, minlength=len(starts)) == token_counts)
        & (mantissa_ends - mantissa_starts > has_point)
        & (exponent_lengths >= has_exponent)
        & (exponent_lengths <= _MAX_EXPONENT_DIGITS)
    )
    return _Tokens(mantissa_starts, integer_ends, mantissa_ends, exponent_starts, is_valid)


def _normalize_digits(
    digits: BinaryArray, exponents: IntArray, is_negative: BoolMask, is_infinite: BoolMask
) -> ScientificNumbers:
    unpadded = _to_binary(pc.ascii_ltrim(_to_string(digits), "0"))
    exponents = exponents - (arrays.get_lengths(digits) - arrays.get_lengths(unpadded))
    significant = _to_binary(pc.ascii_rtrim(_to_string(unpadded), "0"))
    return ScientificNumbers(significant, exponents, is_negative, is_infinite)


def _to_string(texts: BinaryArray) -> BinaryArray:
    return texts.view(pa.large_string())


def _to_binary(texts: BinaryArray) -> BinaryArray:
    return texts.view(pa.large_binary())
