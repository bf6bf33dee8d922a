"""Kills a script's process group when the script ends, or after its worker has died."""

import contextlib
import os
import signal
from collections.abc import Iterator
from pathlib import Path

# In a task's scratch directory, with one slot for each running script. Overwriting a slot costs
# much less than creating and deleting a file.
GROUP_FILE_NAME = "process-groups"
_FREE_SLOT = b" " * 16
_OPEN_FLAGS = os.O_RDWR | os.O_CREAT


@contextlib.contextmanager
def track_group(group_id: int, scratch_directory: Path) -> Iterator[None]:
    """Record `group_id` for `kill_orphans`, and kill the group when the context exits."""
    descriptor, offset = None, 0
    try:
        descriptor = os.open(f"{scratch_directory}/{GROUP_FILE_NAME}", _OPEN_FLAGS, 0o600)
        offset = _find_free_slot(descriptor)
        os.pwrite(descriptor, str(group_id).encode().ljust(len(_FREE_SLOT)), offset)
        yield
    finally:
        _kill_group(group_id)
        if descriptor is not None:
            with contextlib.suppress(OSError):  # the write above has failed in the same way
                os.pwrite(descriptor, _FREE_SLOT, offset)
            os.close(descriptor)


def kill_orphans(scratch_directory: Path) -> None:
    """Kill the scripts of the dead worker that used `scratch_directory`."""
    for path in scratch_directory.glob(f"*/{GROUP_FILE_NAME}"):
        for group_id in path.read_bytes().split():
            _kill_group(int(group_id))


def _find_free_slot(descriptor: int) -> int:
    offset = 0
    while os.pread(descriptor, len(_FREE_SLOT), offset).strip():
        offset += len(_FREE_SLOT)
    return offset


def _kill_group(group_id: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group_id, signal.SIGKILL)
