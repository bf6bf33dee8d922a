import errno
import os

import pytest

from streamjob_runtime.storage import write_back
from streamjob_runtime.storage.filesystem import FilesystemLocation


@pytest.mark.parametrize("write_count", [1, 20])
def test_error_of_a_background_sync_fails_the_write(write_count, tmp_path, monkeypatch):
    errors = [OSError(errno.EIO, "injected")]

    def fail_once(_descriptor):
        if errors:
            raise errors.pop()

    monkeypatch.setattr(os, "fsync", fail_once)
    monkeypatch.setattr(write_back, "_WRITE_BACK_BYTES", 8)
    monkeypatch.setattr(write_back, "_SYNC_BYTES", 8)
    file = FilesystemLocation(tmp_path / "part", "part", durable=False).with_write_back()
    with pytest.raises(OSError, match="injected"), file.open_writer() as write:
        list(map(write, [b"12345678"] * write_count))
    assert not list(tmp_path.iterdir())
