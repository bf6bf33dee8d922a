"""Vectorised generators of lines whose keys and values vary in length.

This module imports only numpy, because the cluster benchmark also runs its source in a Pod.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

# Takes the approximate byte count, and returns whole lines.
type LineGenerator = Callable[[Generator, int], np.ndarray]
type LengthRange = tuple[int, int]  # inclusive

LOWERCASE, PRINTABLE = range(ord("a"), ord("z") + 1), range(33, 127)
_BLOCK_BYTES = 4 << 20
_MIN_LINE_COUNT = 4
_DISTINCT_KEY_COUNT = 26**3


class _Lines(NamedTuple):
    data: np.ndarray
    starts: np.ndarray
    separator_offsets: np.ndarray
    newline_offsets: np.ndarray

    def overwrite_bytes(self, offsets: np.ndarray, content: bytes | np.ndarray) -> None:
        """Write `content` at each of `offsets`. An array has one row for each offset."""
        rows = np.frombuffer(content, np.uint8) if isinstance(content, bytes) else content
        if rows.size:
            sliding_window_view(self.data, rows.shape[-1], writeable=True)[offsets] = rows


def _draw_lengths(rng: Generator, byte_count: int, *ranges: LengthRange) -> list[np.ndarray]:
    """Return the lengths of each field, for as many lines as fill `byte_count`."""
    mean_length = sum((low + high) / 2 + 1 for low, high in ranges)
    line_count = max(int(byte_count / mean_length), _MIN_LINE_COUNT)
    return [rng.integers(low, high + 1, line_count) for low, high in ranges]


def _draw_bytes(rng: Generator, byte_count: int, alphabet: range) -> np.ndarray:
    data = rng.bit_generator.random_raw(byte_count // 8 + 1).view(np.uint8)[:byte_count]
    data -= data // len(alphabet) * len(alphabet)  # numpy vectorises `//`, but not `%`
    data += alphabet.start
    return data


def _build_lines(
    rng: Generator, key_lengths: np.ndarray, value_lengths: np.ndarray, alphabet: range = LOWERCASE
) -> _Lines:
    newline_offsets = np.cumsum(key_lengths + value_lengths + 2) - 1
    separator_offsets = newline_offsets - value_lengths - 1
    data = _draw_bytes(rng, int(newline_offsets[-1]) + 1, alphabet)
    data[separator_offsets], data[newline_offsets] = ord("\t"), ord("\n")
    return _Lines(data, separator_offsets - key_lengths, separator_offsets, newline_offsets)


def generate_records(
    rng: Generator,
    byte_count: int,
    *,
    key_lengths: LengthRange = (6, 14),
    value_lengths: LengthRange = (38, 138),
    key_prefix: bytes = b"",
    separator: bytes = b"\t",
    terminator: bytes = b"\n",
    alphabet: range = LOWERCASE,
) -> np.ndarray:
    """Return random records, by default with a mean length of 100 bytes."""
    lines = _build_lines(rng, *_draw_lengths(rng, byte_count, key_lengths, value_lengths), alphabet)
    lines.overwrite_bytes(lines.starts, key_prefix)
    lines.overwrite_bytes(lines.separator_offsets, separator)
    lines.overwrite_bytes(lines.newline_offsets + 1 - len(terminator), terminator)
    return lines.data


def generate_printable_records(rng: Generator, byte_count: int) -> np.ndarray:
    return generate_records(rng, byte_count, alphabet=PRINTABLE)


def generate_hot_key_records(rng: Generator, byte_count: int, interval: int = 1) -> np.ndarray:
    """Return records of which one in every `interval` has the same key."""
    hot_key = b"hothothotx"
    key_lengths, value_lengths = _draw_lengths(rng, byte_count, (6, 14), (38, 138))
    key_lengths[::interval] = len(hot_key)
    lines = _build_lines(rng, key_lengths, value_lengths)
    lines.overwrite_bytes(lines.starts[::interval], hot_key)
    return lines.data


def generate_cyrillic_records(rng: Generator, byte_count: int) -> np.ndarray:
    key_lengths, value_lengths = _draw_lengths(rng, byte_count, (12, 28), (28, 128))
    key_lengths -= key_lengths % 2
    lines = _build_lines(rng, key_lengths, value_lengths)
    for position in range(0, key_lengths.max(), 2):
        offsets = lines.starts[key_lengths > position] + position
        lines.data[offsets], lines.data[offsets + 1] = 0xD0, rng.integers(0x90, 0xC0, len(offsets))
    return lines.data


def generate_numeric_records(rng: Generator, byte_count: int) -> np.ndarray:
    """Return records whose keys are decimal fractions, a tenth of them negative."""
    key_lengths, value_lengths = _draw_lengths(rng, byte_count, (6, 14), (38, 138))
    lines = _build_lines(rng, key_lengths, value_lengths, range(ord("0"), ord("9") + 1))
    lines.data[lines.starts[::10]] = ord("-")
    lines.data[lines.starts + rng.integers(2, key_lengths - 1)] = ord(".")
    return lines.data


def generate_amounts(rng: Generator, byte_count: int, key_prefix: bytes = b"") -> np.ndarray:
    """Return 17,576 distinct keys of 60 to 130 bytes, with values of 1 to 4 digits."""
    _, value_lengths = _draw_lengths(rng, byte_count, (60, 130), (1, 4))
    key_ids = rng.integers(0, _DISTINCT_KEY_COUNT, len(value_lengths))
    lines = _build_lines(rng, 60 + key_ids % 71, value_lengths, range(ord("k"), ord("k") + 1))
    lines.overwrite_bytes(lines.starts, key_prefix)
    key_suffixes = key_ids[:, None] // [26**2, 26, 1] % 26 + ord("a")
    lines.overwrite_bytes(lines.separator_offsets - 3, key_suffixes)
    for position in range(value_lengths.max()):
        offsets = lines.separator_offsets[value_lengths > position] + 1 + position
        lines.data[offsets] = rng.integers(ord("1"), ord("9") + 1, len(offsets))
    return lines.data


def write_input_files(
    directory: Path, generate_lines: LineGenerator, byte_count: int, file_count: int, seed: int = 1
) -> int:
    """Write about `byte_count` bytes into files named 0, 1 and so on. Return the exact count."""
    rng, file_bytes, written_bytes = np.random.default_rng(seed), byte_count // file_count + 1, 0
    directory.mkdir(parents=True)
    for file_index in range(file_count):
        with (directory / str(file_index)).open("wb") as file:
            for offset in range(0, file_bytes, _BLOCK_BYTES):
                block = generate_lines(rng, min(_BLOCK_BYTES, file_bytes - offset))
                written_bytes += file.write(block)
    return written_bytes
