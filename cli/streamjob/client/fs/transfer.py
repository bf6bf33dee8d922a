"""Copies files between any two locations, with progress. Each file is written atomically."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from streamjob.client.callbacks import AdvanceProgress, Callbacks
from streamjob.client.fs.destinations import build_exists_error
from streamjob_api.errors import JobError
from streamjob_api.reasons import Reason
from streamjob_api.text import is_safe_relative_path
from streamjob_runtime.state.layout import METADATA_DIRECTORY_NAME, SUCCESS_FILE_NAME
from streamjob_runtime.storage.base import FileStatus, Location
from streamjob_runtime.system.concurrency import map_concurrently

_MAX_CONCURRENT_COPIES = 4
# Each connection starts a process in the helper Pod, so a small batch uses only one.
_MAX_SEQUENTIAL_COPIES = 16
_COMMIT_RECORD_URL = re.compile(
    rf".*/{re.escape(METADATA_DIRECTORY_NAME)}/commit-\d+(\.ended)?", re.DOTALL
)


@dataclass(frozen=True)
class FileCopy:
    source: Location
    entry: FileStatus  # of the source, when it was listed
    target: Location


def join_safely(directory: Location, name: str) -> Location:
    """Return `directory / name`. Validate `name`, which comes from an untrusted listing."""
    if not is_safe_relative_path(name):
        raise JobError(Reason.UNSAFE_NAME, f"the name {name} resolves outside {directory.url}")
    return directory / name


def is_completion_marker(url: str) -> bool:
    """Return whether `url` is a `_SUCCESS` file or the `.ended` marker of a commit."""
    return _get_copy_order(url) > 0


def copy_files(
    copies: Sequence[FileCopy], title: str, callbacks: Callbacks, *, overwrite: bool = True
) -> None:
    """Copy completion markers last, so that a partial copy of an output is seen as unfinished.

    Without `overwrite`, a local target that appears during its copy is not replaced.
    """
    batches: dict[int, list[FileCopy]] = {}
    for copy in copies:
        batches.setdefault(_get_copy_order(copy.target.url), []).append(copy)
    with callbacks.track_transfer(title, sum(copy.entry.size for copy in copies)) as advance:
        for _, batch in sorted(batches.items()):
            results = map_concurrently(
                lambda copy: _copy_file(copy, advance, overwrite),
                batch,
                concurrent=len(batch) > _MAX_SEQUENTIAL_COPIES,
                max_concurrency=_MAX_CONCURRENT_COPIES,
            )
            list(results)


def read_chunks(source: Location, entry: FileStatus) -> Iterator[bytes]:
    """Yield the version of `source` that `entry` describes."""
    try:
        yield from source.read_chunks(version=entry.version)
    except JobError as error:
        if error.failure.reason != Reason.INPUT_CHANGED:
            raise
        message = f"{source.url} changed while it was being read"
        raise JobError(
            Reason.INPUT_CHANGED, message, "retry when no process is writing to it"
        ) from error


def _get_copy_order(url: str) -> int:
    """Return -1 for a commit record, 0 for data, 1 for an `.ended` marker, 2 for `_SUCCESS`."""
    if match := _COMMIT_RECORD_URL.fullmatch(url):
        return 1 if match[1] else -1
    return 2 if url.endswith(f"/{SUCCESS_FILE_NAME}") else 0


def _copy_file(copy: FileCopy, advance: AdvanceProgress, overwrite: bool) -> None:
    copied_bytes = 0
    with copy.target.open_writer() as write:
        for chunk in read_chunks(copy.source, copy.entry):
            write(chunk)
            copied_bytes += len(chunk)
            advance(len(chunk))
        if copied_bytes != copy.entry.size:
            raise OSError(
                f"{copy.source.url}: expected {copy.entry.size} bytes, got {copied_bytes}"
            )
        if not (overwrite or copy.target.is_remote) and copy.target.stat():
            raise build_exists_error(copy.target)
