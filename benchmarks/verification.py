"""Compares outputs by checksum, in one pass and in constant memory."""

import gzip
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

import xxhash

from benchmarks.harness import BenchmarkError, measure_medians, time_command

_BLOCK_BYTES = 1 << 20


def list_parts(output_directory: Path) -> list[Path]:
    parts = output_directory.rglob("part-*")
    return sorted(part for part in parts if ".streamjob" not in part.parts)


def compute_checksum(files: Iterable[Path], *, is_ordered: bool = False) -> int:
    """Return a checksum of the lines in `files`. Their order matters only if `is_ordered`."""
    stream_hash, line_hash_sum = xxhash.xxh3_64(), 0
    for path in files:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            while block := file.read(_BLOCK_BYTES) + file.readline():
                if is_ordered:
                    stream_hash.update(block)
                else:
                    lines = block.removesuffix(b"\n").split(b"\n")
                    line_hash_sum += sum(map(xxhash.xxh3_64_intdigest, lines))
    return stream_hash.intdigest() if is_ordered else line_hash_sum


class OutputVerifier:
    """Requires the directory `out` to have the same lines after each contender's first run."""

    def __init__(self, directory: Path, *, is_ordered: bool = False) -> None:
        self._directory, self._is_ordered = directory, is_ordered
        self._checksums: dict[str, int] = {}

    def verify_output(self, contender_name: str) -> None:
        if contender_name in self._checksums:
            return
        parts = list_parts(self._directory / "out")
        if not any(part.stat().st_size for part in parts):
            raise BenchmarkError(f"the output of {contender_name} is empty")
        self._checksums[contender_name] = compute_checksum(parts, is_ordered=self._is_ordered)
        if len(set(self._checksums.values())) > 1:
            raise BenchmarkError(f"the output checksums differ: {self._checksums}")

    def time_and_verify(self, contender_name: str, command: Sequence[str]) -> float:
        seconds = time_command(command, self._directory)
        self.verify_output(contender_name)
        return seconds


def compare_commands(
    commands: Mapping[str, Sequence[str]],
    directory: Path,
    run_count: int,
    unverified_names: Sequence[str] = (),
) -> dict[str, float]:
    """Return the median seconds of `commands`, and verify that their outputs are equal."""
    verifier = OutputVerifier(directory)
    timers: dict[str, Callable[[], float]] = {
        name: partial(time_command, command, directory)
        if name in unverified_names
        else partial(verifier.time_and_verify, name, command)
        for name, command in commands.items()
    }
    return measure_medians(timers, run_count)
