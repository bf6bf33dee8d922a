"""Writes files to staging locations, from which the commit moves them into the output."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from streamjob_api.errors import JobError
from streamjob_api.reasons import Reason
from streamjob_api.v1alpha1.outputs import Compression
from streamjob_runtime import compression
from streamjob_runtime.state.results import StagedFile
from streamjob_runtime.storage.base import CHUNK_BYTES, Bytes, Location


def stage_file(
    destination: Location, name: str, chunks: Iterable[Bytes], codec: Compression | None = None
) -> StagedFile:
    """Write `chunks` to `destination`. `name` is the path relative to the output directory."""
    byte_size = 0
    with destination.open_writer() as write:

        def write_and_count(data: Bytes) -> None:
            nonlocal byte_size
            byte_size += len(data)
            write(data)

        with compression.compress_writes(write_and_count, codec) as write_compressed:
            for chunk in chunks:
                write_compressed(chunk)
    return StagedFile(name=name, url=destination.url, size=byte_size)


def stage_side_files(
    directory: Path, locate_staged_file: Callable[[str], Location]
) -> list[StagedFile]:
    """Stage the files in `directory`, which is the scripts' $mapreduce_task_output_dir."""
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    names = [path.relative_to(directory).as_posix() for path in paths]
    for name in names:
        if re.search("[\ud800-\udfff]", name):
            raise JobError(
                Reason.BAD_SIDE_FILE,
                f"the side file name {os.fsencode(name)!r} is not UTF-8",
                "give the files in $mapreduce_task_output_dir UTF-8 names",
            )
    return [
        stage_file(locate_staged_file(f"side-{index}"), name, read_file_chunks(directory / name))
        for index, name in enumerate(names)
    ]


def read_file_chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb", buffering=0) as file:
        yield from iter(partial(file.read, CHUNK_BYTES), b"")
