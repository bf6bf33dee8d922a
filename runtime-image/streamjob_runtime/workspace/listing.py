"""Lists the files that a shipped path contributes to the working directory."""

import contextlib
import errno
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from streamjob_api.errors import JobError
from streamjob_api.reasons import Reason
from streamjob_runtime.storage.base import FileStatus, Location, extend_ancestors
from streamjob_runtime.system.concurrency import map_concurrently
lazy from streamjob_runtime.workspace import credential_files

_EXCLUDED_NAMES = {".git", ".streamjob", "__pycache__"}
_VIRTUAL_ENVIRONMENT_MARKER = "pyvenv.cfg"
_MAX_VISITS_PER_DIRECTORY = 100  # links without a cycle can still multiply paths exponentially


@dataclass
class DirectoryListing:
    """All names are relative to the shipped directory."""

    entries: list[FileStatus] = field(default_factory=list)  # files and empty directories
    credential_names: list[str] = field(default_factory=list)  # excluded from `entries`


def describe_source(location: Location) -> FileStatus | DirectoryListing:
    """Describe a shipped file or list a shipped directory. Raise if it cannot be shipped."""
    with translate_read_errors(location):
        if entry := location.stat():
            _validate_regular_file(entry, location)
            return entry
        if location.is_directory():
            return list_directory(location)
    raise JobError(
        Reason.SHIPPED_FILE_MISSING,
        f"shipped file {location.url} does not exist",
        "check the path, which is not a glob, and that it is not a broken symbolic link",
    )


def list_directory(directory: Location) -> DirectoryListing:
    """List `directory` without Git's data, virtual environments and credential files."""
    walker = _DirectoryWalker(directory)
    with translate_read_errors(directory):
        entries = list(walker.walk_directory(directory, "", ()))
    candidates = [entry.name for entry in entries if walker.can_be_private_key(entry)]
    files = (directory / name for name in candidates)
    matches = map_concurrently(
        credential_files.has_private_key, files, concurrent=directory.is_remote
    )
    key_names = {name for name, is_key in zip(candidates, matches, strict=True) if is_key}
    return DirectoryListing(
        [entry for entry in entries if entry.name not in key_names],
        sorted([*walker.credential_names, *key_names]),
    )


@contextlib.contextmanager
def translate_read_errors(location: Location) -> Iterator[None]:
    """Convert the errors of reading `location` that a retry cannot fix to a JobError."""
    try:
        yield
    except OSError as error:
        path = error.filename or location.url
        if error.errno == errno.ELOOP:
            message = f"shipped file {path} is in a cycle of symbolic links"
            raise JobError(Reason.SYMLINK_CYCLE, message, "delete or correct the link") from error
        if isinstance(error, FileNotFoundError | PermissionError):
            raise JobError(
                Reason.SHIPPED_FILE_MISSING,
                f"shipped file {path} cannot be read: {error.strerror}",
                "check its permissions, and that it is not a broken symbolic link",
            ) from error
        raise


class _DirectoryWalker:
    def __init__(self, root: Location) -> None:
        self.credential_names: list[str] = []
        # Shipping a directory such as `.ssh` by its own path explicitly includes its credentials.
        self._excludes_credentials = not credential_files.is_credential_path(root.url)
        self._visit_counts: Counter[str] = Counter()

    def walk_directory(
        self, directory: Location, prefix: str, ancestor_ids: tuple[str, ...]
    ) -> Iterator[FileStatus]:
        children = directory.list_entries()
        if prefix and not children:
            yield FileStatus(prefix.rstrip("/"), is_directory=True)
        if prefix and any(child.name == _VIRTUAL_ENVIRONMENT_MARKER for child in children):
            return
        for child in children:
            name, location = prefix + child.name, directory / child.name
            if child.name in _EXCLUDED_NAMES:
                continue
            if self._is_credential(name, child, location):
                self.credential_names.append(name)
            elif child.is_directory:
                child_ancestor_ids = extend_ancestors(ancestor_ids, child, location)
                self._count_visit(child, location)
                yield from self.walk_directory(location, f"{name}/", child_ancestor_ids)
            else:
                _validate_regular_file(child, location)
                if child.is_symlink:
                    describe_source(location)  # raises for a broken or circular link
                yield replace(child, name=name, is_symlink=False)

    def can_be_private_key(self, entry: FileStatus) -> bool:
        return self._excludes_credentials and credential_files.can_be_private_key(entry)

    def _is_credential(self, name: str, entry: FileStatus, location: Location) -> bool:
        if not self._excludes_credentials:
            return False
        if credential_files.is_credential_path(name):
            return True
        if entry.is_symlink and (path := location.local_path):
            return credential_files.is_credential_file(str(path.resolve()))
        return False

    def _count_visit(self, entry: FileStatus, directory: Location) -> None:
        self._visit_counts[entry.version] += 1
        if entry.version and self._visit_counts[entry.version] > _MAX_VISITS_PER_DIRECTORY:
            raise JobError(
                Reason.SYMLINK_CYCLE,
                f"symbolic links lead to the shipped directory {directory.url} "
                f"more than {_MAX_VISITS_PER_DIRECTORY} times",
                "delete the links, or ship an archive with `unpack: true`, which preserves them",
            )


def _validate_regular_file(entry: FileStatus, location: Location) -> None:
    if entry.is_special:
        raise JobError(
            Reason.SHIPPED_FILE_NOT_REGULAR,
            f"shipped file {location.url} is a FIFO, socket or device, not a regular file",
            "write its content to a regular file, or move it out of the shipped directory",
        )
