"""Provides each task attempt with a scratch directory that has no files of earlier attempts."""

import contextlib
import os
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path


class ScratchDirectoryPool:
    """Reuses a directory that an attempt left unchanged, which is cheaper than creating one."""

    def __init__(
        self, parent: Path, subdirectory_names: Collection[str], retained_names: Collection[str]
    ) -> None:
        """The files in `retained_names` may remain for the next attempt."""
        self._parent = parent
        self._subdirectory_names, self._retained_names = subdirectory_names, retained_names
        self._idle_directories: list[Path] = []

    @contextlib.contextmanager
    def acquire_directory(self) -> Iterator[Path]:
        """Yield a directory with empty subdirectories. Its path is unique to this call."""
        directory = self._parent / f"task-{os.urandom(6).hex()}"
        self._prepare_directory(directory)
        is_reusable = False
        try:
            initial_state = self._read_state(directory)
            yield directory
            with contextlib.suppress(OSError):
                is_reusable = self._read_state(directory) == initial_state
        finally:
            if is_reusable:
                self._idle_directories.append(directory)
            else:
                _delete_directory(directory)

    def _prepare_directory(self, directory: Path) -> None:
        if self._idle_directories:
            # A daemon that outlived the previous attempt cannot write to the new path.
            self._idle_directories.pop().rename(directory)
            return
        directory.mkdir(0o700)
        for name in self._subdirectory_names:
            (directory / name).mkdir()

    def _read_state(self, directory: Path) -> dict[str, tuple[int, bool]]:
        """Return the mode of each entry, and whether it is a directory with entries."""
        with os.scandir(directory) as entries:
            return {
                entry.name: (
                    entry.stat(follow_symlinks=False).st_mode,
                    entry.is_dir(follow_symlinks=False) and bool(os.listdir(entry)),  # noqa: PTH208
                )
                for entry in entries
                if entry.name not in self._retained_names
            }


def _delete_directory(directory: Path) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    if directory.exists():  # a script may have created read-only subdirectories
        for parent, names, _ in directory.walk():
            for path in (parent / name for name in names):
                with contextlib.suppress(OSError):
                    path.chmod(0o700)
        shutil.rmtree(directory, ignore_errors=True)
