"""Hadoop's key hashes, `h = 31 * h + item` in 32 bits, for a batch at a time."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
lazy import numpy.typing as npt

from streamjob_api.v1alpha1.keys import KeyPart
from streamjob_runtime.records import arrays
from streamjob_runtime.records.arrays import BinaryArray, IntArray
from streamjob_runtime.records.ranges import ByteRanges
lazy from streamjob_runtime.records.decimals import parse_integer_keys
lazy from streamjob_runtime.records.key_parts import KeyFields
lazy from streamjob_runtime.records.utf8 import as_utf8

type HashArray = npt.NDArray[np.uint32]

_MODULUS = 2**32
_INVERSE_OF_31 = pow(31, -1, _MODULUS)  # exists because 31 is odd
# Within both limits, padding every key to the longest costs less than copying the keys.
_MAX_PADDED_BYTES, _MAX_PADDING_FACTOR = 256, 4


def hash_bytes(keys: ByteRanges) -> HashArray:
    """Return the hashes of HashPartitioner for Text keys."""
    return _hash_signed_bytes(np.ones(len(keys), np.uint32), keys)


def hash_key_parts(keys: ByteRanges, parts: Sequence[KeyPart], separator: bytes) -> HashArray:
    """Return the hashes of KeyFieldBasedPartitioner with `-k` options."""
    if keys.data.max(initial=0) >= 0x80:
        keys = ByteRanges.from_array(as_utf8(keys.to_array()))
    fields, hashes = KeyFields(keys, separator), np.zeros(len(keys), np.uint32)
    for part in parts:
        hashes = _hash_signed_bytes(hashes, fields.select(part)[0])
    return hashes


def hash_utf16(keys: BinaryArray) -> HashArray:
    """Return the hashes of KeyFieldBasedPartitioner without options: Java's String.hashCode."""
    data, offsets = arrays.to_buffers(as_utf8(keys))
    code_units = np.frombuffer(str(data.data, "utf-8").encode("utf-16-le"), "<u2")
    if len(code_units) != len(data):
        # A leading byte yields one code unit, or two if its character has four bytes.
        unit_counts = ((data & 0xC0) != 0x80).view(np.uint8) + (data >= 0xF0)
        offsets = arrays.to_offsets(unit_counts)[offsets]
    return _hash_items(np.zeros(len(keys), np.uint32), code_units, offsets)


def hash_integers(keys: BinaryArray) -> HashArray:
    """Return the hashes of HashPartitioner for LongWritable, given decimal keys."""
    values = parse_integer_keys(keys, "key.hash: integer")
    return (values ^ (values >> 32)).astype(np.uint32)


def _hash_signed_bytes(seeds: HashArray, ranges: ByteRanges) -> HashArray:
    """Continue the hashes `seeds` over `ranges`, whose bytes are signed as in Java."""
    max_useful_width = _MAX_PADDING_FACTOR * (ranges.lengths.mean() + 1)
    if ranges.lengths.max() > min(max_useful_width, _MAX_PADDED_BYTES):
        data, offsets = arrays.to_buffers(ranges.to_array())
        return _hash_items(seeds, data.view(np.int8), offsets)
    matrix = ranges.to_matrix().view(np.int8)
    width = matrix.shape[1]
    powers, inverse_powers = _get_power_tables(_MAX_PADDED_BYTES.bit_length())
    hashes: HashArray = np.einsum(
        "ij,j->i", matrix, powers[:width][::-1].copy(), dtype=np.uint32, casting="unsafe"
    )
    hashes *= inverse_powers.take(width - ranges.lengths)  # each zero multiplied it by 31
    hashes += seeds * powers.take(ranges.lengths)
    return hashes


def _hash_items(seeds: HashArray, items: npt.NDArray[Any], offsets: IntArray) -> HashArray:
    """Hash the ranges of `items` between `offsets`, of any length, from one cumulative sum."""
    powers, inverse_powers = _get_power_tables((len(items) + 1).bit_length())
    sums = np.zeros(len(items) + 1, np.uint32)
    sums[1:] = items
    sums *= inverse_powers[: len(sums)]
    np.cumsum(sums, out=sums)
    hashes: HashArray = np.diff(sums[offsets]) * powers[offsets[1:]]
    return hashes + seeds * powers[np.diff(offsets)]


@cache
def _get_power_tables(exponent_bits: int) -> tuple[HashArray, HashArray]:
    """Return the powers of 31, and of its inverse, for exponents below `2 ** exponent_bits`."""

    def build_table(base: int) -> HashArray:
        factors = np.full(1 << exponent_bits, base, np.uint32)
        factors[0] = 1
        return np.cumprod(factors, out=factors)

    return build_table(31), build_table(_INVERSE_OF_31)
