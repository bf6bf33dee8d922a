from unittest.mock import Mock

import pytest
from websocket import ABNF

from streamjob.client.exec_stream import ExecStream


def open_stream(*frames):
    messages = [(ABNF.OPCODE_BINARY, frame) for frame in frames] + [(ABNF.OPCODE_CLOSE, b"")]
    return ExecStream(Mock(recv_data=Mock(side_effect=messages)))


def test_read_spans_frames_and_skips_other_channels():
    stream = open_stream(b"\1", b"\1ab", b"\2warning", b"\1cde")
    assert [stream.read(size) for size in (1, 0, 3, 1)] == [b"a", b"", b"bcd", b"e"]


def test_truncated_stdout_raises_with_the_last_line_of_stderr():
    stream = open_stream(b"\1ab", b"\2Traceback\nMemoryError\n")
    with pytest.raises(ConnectionError, match=r"^MemoryError$"):
        stream.read(3)
