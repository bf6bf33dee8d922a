"""The headline workloads: their inputs, their scripts and the commands of their baselines."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.generators import generate_printable_records, write_input_files
from benchmarks.harness import ROOT, SCRIPT_DIRECTORY, build_pipeline_command

FILE_COUNT = 4
_VOCABULARY_SIZE = 300_000
_MEAN_RECORD_BYTES = 100
_FILE_PATTERNS = ("input/[01]", "input/[23]")


@cache
def _build_vocabulary() -> pa.Array:
    """Return words in descending frequency. Frequent words are shorter."""
    rng, ranks = np.random.default_rng(0), np.arange(1, _VOCABULARY_SIZE + 1)
    lengths = np.clip(2 + np.log2(ranks + 1) * 0.45 + rng.normal(0, 1.2, len(ranks)), 2, 14)
    offsets = np.append(0, np.cumsum(lengths.astype(int))).astype(np.int32)
    letters = rng.choice(
        np.frombuffer(b"eeeeetttaaaooiinnsshrdlcumwfgypbvk", np.uint8), offsets[-1]
    )
    return pa.StringArray.from_buffers(len(ranks), pa.py_buffer(offsets), pa.py_buffer(letters))


def _draw_words(rng: np.random.Generator, word_count: int) -> pa.Array:
    """Return words with a Zipf distribution."""
    weights = np.arange(1, _VOCABULARY_SIZE + 1) ** -1.05
    frequencies = rng.multinomial(word_count, weights / weights.sum())
    indices = np.repeat(np.arange(_VOCABULARY_SIZE, dtype=np.int32), frequencies)
    rng.shuffle(indices)
    return _build_vocabulary().take(indices)


def _write_columns(
    directory: Path, build_columns: Callable[[], list[pa.Array | str]], separator: str = ""
) -> None:
    """Write FILE_COUNT files, whose lines are the concatenated rows of `build_columns()`."""
    directory.mkdir()
    for file_index in range(FILE_COUNT):
        lines = pc.binary_join_element_wise(*build_columns(), "\n", separator)
        byte_count = pc.sum(pc.binary_length(lines)).as_py()
        (directory / str(file_index)).write_bytes(lines.buffers()[2][:byte_count])


def write_text(directory: Path, line_count: int, seed: int) -> None:
    """Write lines of 5 to 15 words."""
    rng = np.random.default_rng(seed)

    def build_columns() -> list[pa.Array | str]:
        offsets = np.append(0, np.cumsum(rng.integers(5, 16, line_count // FILE_COUNT)))
        words = pa.ListArray.from_arrays(offsets.astype(np.int32), _draw_words(rng, offsets[-1]))
        return [pc.binary_join(words, " ")]

    _write_columns(directory, build_columns)


def write_access_log(directory: Path, line_count: int, seed: int) -> None:
    """Write `time user path` lines, with two lines for each user on average."""
    rng, row_count = np.random.default_rng(seed), line_count // FILE_COUNT

    def build_columns() -> list[pa.Array | str]:
        times = rng.integers(1_700_000_000, 1_700_086_400, row_count)
        user_ids = rng.integers(0, line_count // 2, row_count)
        user_ids *= 10 ** (user_ids % 4 * 2)  # varies the key's length
        times, user_ids = (pa.array(column).cast(pa.string()) for column in (times, user_ids))
        return [times, " user-", user_ids, " /", _draw_words(rng, row_count)]

    _write_columns(directory, build_columns)


def write_records(directory: Path, line_count: int, seed: int) -> None:
    byte_count = line_count * _MEAN_RECORD_BYTES
    write_input_files(directory, generate_printable_records, byte_count, FILE_COUNT, seed)


@dataclass(frozen=True)
class Workload:
    title: str
    write_input: Callable[[Path, int, int], None]  # takes a directory, a line count and a seed
    line_count: int
    mapper: str
    reducer: str
    target_speedup: float | None = None  # the minimum, over coreutils
    target_floor_ratio: float | None = None  # the maximum
    key_field_count: int = 1

    def build_arguments(self, reducer: str | None = None, reducer_count: int = 2) -> list[str]:
        """Return the arguments that follow `hadoop jar hadoop-streaming.jar`."""
        arguments = ["-input", "input", "-output", "out", "-numReduceTasks", str(reducer_count)]
        arguments += ["-mapper", self.mapper, "-reducer", reducer or self.reducer]
        if self.key_field_count == 1:
            return arguments
        return [
            *("-D", f"stream.num.map.output.key.fields={self.key_field_count}"),
            *("-D", "mapreduce.partition.keypartitioner.options=-k1,1"),
            *arguments,
            *("-partitioner", "org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner"),
        ]

    def build_floor_command(self) -> list[str]:
        """Run only the scripts, two at a time. The reducers read sorted-0 and sorted-1."""
        maps = " ".join(f"cat {files} | {self.mapper} > /dev/null &" for files in _FILE_PATTERNS)
        reduces = " ".join(f"cat sorted-{i} | {self.reducer} > out/part-{i} &" for i in (0, 1))
        return build_pipeline_command(f"{maps} wait; {reduces} wait")

    def build_peer_commands(self) -> dict[str, list[str]]:
        sorts = " ".join(
            f"<(cat {files} | {self.mapper} | sort -S 2G --parallel=1)" for files in _FILE_PATTERNS
        )
        commands = {
            "coreutils": build_pipeline_command(f"sort -m {sorts} | {self.reducer} > out/part-0"),
            "spark": [
                sys.executable,
                f"{ROOT}/benchmarks/spark_pipe.py",
                self.mapper,
                self.reducer,
            ],
        }
        if self.key_field_count == 1:  # madoop has no secondary sort
            commands["madoop"] = ["madoop", *self.build_arguments()]
        return commands


def _locate_scripts(*names: str) -> list[str]:
    return [str(SCRIPT_DIRECTORY / name) for name in names]


TINY_WORKLOAD = Workload("100 lines", write_text, 100, *_locate_scripts("words.py", "total.py"))
WORKLOADS = {
    "sort": Workload("Sort", write_records, 10_000_000, "/bin/cat", "/bin/cat", target_speedup=2.2),
    "sessions": Workload(
        "Sessions",
        write_access_log,
        16_000_000,
        *_locate_scripts("visits.awk", "sessions.awk"),
        target_speedup=2,
        key_field_count=2,
    ),
    "wordcount-awk": Workload(
        "Word count in awk",
        write_text,
        4_000_000,
        *_locate_scripts("words.awk", "total.awk"),
        target_speedup=2.6,
    ),
    "wordcount-py": Workload(
        "Word count in Python",
        write_text,
        2_000_000,
        *_locate_scripts("words.py", "total.py"),
        target_floor_ratio=1.1,
    ),
}
