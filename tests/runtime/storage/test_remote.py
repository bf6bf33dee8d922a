"""A transfer to or from a helper Pod either completes or raises an error."""

import contextlib
import random

import pytest

from streamjob_api.errors import JobError
from streamjob_runtime.storage.remote import client, protocol
from streamjob_runtime.storage.remote.client import RemoteLocation
from tests.support.stores import ServerProcess, serve_directory

DATA = random.Random(1).randbytes(3 << 20)


class CorruptingServer(ServerProcess):
    def write(self, data):
        super().write(self.inject_fault(data))

    def read(self, size):
        return self.inject_fault(super().read(size))

    def inject_fault(self, data):
        return data[:-1] + bytes([data[-1] ^ 1]) if len(data) > 100_000 else data


class TerminatingServer(CorruptingServer):
    def inject_fault(self, data):
        if len(data) > 100_000:
            self.process.terminate()
            self.process.wait()
        return data


@contextlib.contextmanager
def open_volume(directory, create_channel=ServerProcess):
    with contextlib.closing(serve_directory(directory, create_channel)) as connections:
        yield RemoteLocation(connections, "pvc://data")


@pytest.mark.parametrize(
    ("create_channel", "expected_message"),
    [(CorruptingServer, "checksums"), (TerminatingServer, "was interrupted")],
)
def test_failed_transfer_raises_and_leaves_no_file(tmp_path, create_channel, expected_message):
    (tmp_path / "old").write_bytes(DATA)
    with open_volume(tmp_path, create_channel) as root:
        with pytest.raises(OSError, match=expected_message):
            (root / "new").write(DATA)
        with pytest.raises(OSError, match=expected_message):
            (root / "old").read()
    assert [path.name for path in tmp_path.iterdir()] == ["old"]


def test_write_error_is_reported_early_and_connection_is_reused(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "_CHECKSUM_INTERVAL_BYTES", 1 << 20)
    (tmp_path / "file").write_bytes(b"not a directory")
    with open_volume(tmp_path) as root:
        write_count = 0
        with (
            pytest.raises(OSError, match="pvc://data/file/below"),
            (root / "file/below").open_writer() as write,
        ):
            for _ in range(10):
                write(DATA)
                write_count += 1
        assert write_count == 0
        (root / "next").write(DATA)
    assert (tmp_path / "next").read_bytes() == DATA


def test_path_cannot_escape_volume(tmp_path):
    (tmp_path / "volume").mkdir()
    with open_volume(tmp_path / "volume") as root:
        (root / "../outside").write(b"")
    assert [path.name for path in tmp_path.iterdir()] == ["volume"]


def test_protocol_version_mismatch_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(protocol, "VERSION", protocol.VERSION + 1)
    with open_volume(tmp_path) as root, pytest.raises(JobError, match="protocol"):
        root.list_entries()
