"""Per-process resource limits (`ulimit`): their headroom, and errors that name them."""

import contextlib
import errno
import os
import re
import resource
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from streamjob_api.errors import JobError
from streamjob_api.reasons import Reason

_LIMITS = {
    "-v": (resource.RLIMIT_AS, "virtual memory in KiB", 1024),
    "-d": (resource.RLIMIT_DATA, "data segment in KiB", 1024),
    "-f": (resource.RLIMIT_FSIZE, "file size in KiB", 1024),
    "-n": (resource.RLIMIT_NOFILE, "open files", 1),
    "-u": (resource.RLIMIT_NPROC, "processes and threads", 1),
}
# The minimum that one worker requires for the interpreter, numpy, Arrow and the smallest buffers.
_MINIMUMS = {"-v": 768 << 20, "-d": 256 << 20, "-f": 16 << 10, "-n": 32, "-u": 16}
_PROBE_THREAD_COUNT = 8
_MAX_PROBED_PROCESS_LIMIT = 4096
_USAGE_FIELDS = {"-v": "VmSize", "-d": "VmData"}
_RESERVED_BYTES = 256 << 20  # for the stacks and malloc arenas of threads that start later
_OPTIONS_BY_ERRNO = {errno.EFBIG: "-f", errno.EMFILE: "-n"}
_SPAWN_OPTIONS_BY_ERRNO = _OPTIONS_BY_ERRNO | {errno.EAGAIN: "-u", errno.ENOMEM: "-v"}


def validate_limits() -> None:
    """Raise JobError for a limit under which no worker can run."""
    for option, minimum in _MINIMUMS.items():
        if (limit := _get_limit(option)) is not None and limit < minimum:
            required_value = minimum // _LIMITS[option][2]
            raise _build_error(option, f"a worker requires at least {required_value}")
    if (_get_limit("-u") or sys.maxsize) < _MAX_PROBED_PROCESS_LIMIT:
        _probe_thread_limit()


def _probe_thread_limit() -> None:
    """Start threads to test RLIMIT_NPROC, which counts all of the user's processes."""
    stop_event = threading.Event()
    try:
        with contextlib.ExitStack() as stack:
            for _ in range(_PROBE_THREAD_COUNT):
                thread = threading.Thread(target=stop_event.wait)
                thread.start()
                stack.callback(thread.join)
                stack.callback(stop_event.set)
    except RuntimeError as error:
        raise _build_error(
            "-u", "this user's other processes leave too few for a worker"
        ) from error


def get_memory_headroom() -> int | None:
    """Return the bytes that this process may still map, or None if no rlimit restricts them."""
    headrooms = [
        max(limit - _read_usage_bytes(field) - _RESERVED_BYTES, 0)
        for option, field in _USAGE_FIELDS.items()
        if (limit := _get_limit(option)) is not None
    ]
    return min(headrooms, default=None)


def raise_if_exceeded(error: OSError, *, is_spawn: bool = False) -> None:
    """Raise JobError if an rlimit caused `error`. `is_spawn` marks an error of fork or exec."""
    options = _SPAWN_OPTIONS_BY_ERRNO if is_spawn else _OPTIONS_BY_ERRNO
    if error.errno in options and _get_limit(options[error.errno]) is not None:
        raise _build_error(options[error.errno], os.strerror(error.errno)) from error


@contextlib.contextmanager
def translate_errors() -> Iterator[None]:
    """Replace an OSError or a MemoryError that an rlimit caused, since no retry can succeed."""
    try:
        yield
    except OSError as error:
        raise_if_exceeded(error)
        raise
    except MemoryError as error:
        for option in _USAGE_FIELDS:
            if _get_limit(option) is not None:
                raise _build_error(option, "the worker ran out of memory") from error
        raise


def _get_limit(option: str) -> int | None:
    soft_limit = resource.getrlimit(_LIMITS[option][0])[0]
    return None if soft_limit == resource.RLIM_INFINITY else soft_limit


def _read_usage_bytes(field: str) -> int:
    with contextlib.suppress(OSError):
        status = Path("/proc/self/status").read_text(errors="replace")
        if match := re.search(rf"^{field}:\s*(\d+) kB", status, re.MULTILINE):
            return int(match[1]) << 10
    return 0


def _build_error(option: str, cause: str) -> JobError:
    _, description, unit = _LIMITS[option]
    return JobError(
        Reason.RESOURCE_LIMIT,
        f"`ulimit {option}` ({description}) is {(_get_limit(option) or 0) // unit}: {cause}",
        f"raise `ulimit {option}`",
    )
