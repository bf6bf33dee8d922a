"""Checks that files which are read from an output directory belong to one complete result."""

import contextlib
import itertools
import posixpath
from collections.abc import Callable, Iterable, Iterator

from streamjob_api.errors import JobError
from streamjob_api.reasons import Reason
from streamjob_runtime.state.commit_log import NO_RUN, CommitLog, validate_input_directory
from streamjob_runtime.state.layout import METADATA_DIRECTORY_NAME
from streamjob_runtime.storage.base import Location

_MAX_LISTING_COUNT = 4


@contextlib.contextmanager
def detect_replacement(output: Location) -> Iterator[None]:
    """Raise OutputGone if a listed file of `output` is modified or deleted during the block."""
    try:
        yield
    except (FileNotFoundError, JobError) as error:
        if isinstance(error, JobError) and error.failure.reason != Reason.INPUT_CHANGED:
            raise
        message = f"{output.url} was replaced or deleted while it was being read"
        raise JobError(Reason.OUTPUT_GONE, message) from error


def is_result_deleted(output: Location, run_id: str) -> bool:
    """Return whether `committer.delete_result` has deleted the result of `run_id`."""
    records = (record for _, record in CommitLog(output).iter_newest_first())
    return any(
        record.run == NO_RUN and record.fenced_run == run_id and record.deletions
        for record in itertools.takewhile(lambda record: record.run != run_id, records)
    )


def list_result_directories(file_url: str) -> list[str]:
    """Return the parent of `file_url`, and the directories above `NAME=VALUE` partitions."""
    directories = [posixpath.dirname(file_url)]
    while "=" in posixpath.basename(directories[-1]):
        directories.append(posixpath.dirname(directories[-1]))
    return directories


def list_complete_files[T](
    list_files: Callable[[], T], get_directories: Callable[[T], Iterable[Location]]
) -> T:
    """Return a result of `list_files` that overlaps no commit and no unfinished output.

    `get_directories` returns the directories in a listing that may be outputs.
    """
    previous_generations: dict[str, int] = {}
    for _ in range(_MAX_LISTING_COUNT):
        listing = list_files()
        directories = get_directories(listing)
        generations = {
            output.url: _validate_output(output) for output in directories if _is_output(output)
        }
        if generations == previous_generations:
            return listing
        previous_generations = generations
    raise JobError(
        Reason.OUTPUT_GONE,
        f"{', '.join(generations)} was replaced repeatedly while it was being listed",
        "retry when no job is writing to it",
    )


def _is_output(directory: Location) -> bool:
    try:
        return (directory / METADATA_DIRECTORY_NAME).is_directory()
    except JobError, PermissionError:  # credentials may allow reading a file but not listing
        return False


def _validate_output(output: Location) -> int:
    """Raise unless `output` contains a complete result. Return its latest generation."""
    commit_log = CommitLog(output)
    generation = commit_log.get_latest_generation()
    try:
        validate_input_directory(output)
    except JobError as error:
        if error.failure.reason != Reason.INPUT_INCOMPLETE:
            raise
        message = error.failure.message.removeprefix("the input ")
        hint = f"{error.failure.hint}; --allow-incomplete reads the files that exist"
        raise JobError(Reason.OUTPUT_INCOMPLETE, message, hint) from error
    _, record = commit_log.find_current_commit()
    if record and is_result_deleted(output, record.run):
        raise JobError(
            Reason.OUTPUT_GONE,
            f"the result in {output.url} was downloaded and then deleted",
            "`streamjob status JOB` shows the local output directory",
        )
    return generation
