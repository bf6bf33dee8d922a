"""The stdin and stdout of a process in a Pod, over the WebSocket protocol of `pods/exec`.

`kubernetes.stream.WSClient` is not used, because it has no backpressure: `update` drains every
available frame and appends it to one bytes object with `+=`. Memory is therefore unbounded and
copying is quadratic when the Pod sends faster than the caller reads. It also keeps all of stderr.
"""

import contextlib

import websocket

from streamjob_runtime.system.chunks import ChunkReader

_IDLE_TIMEOUT_SECONDS = 600  # long enough to list or delete a very large directory
_MAX_STDERR_BYTES = 2000
# The first byte of each frame selects its channel.
_STDIN_CHANNEL = b"\0"
_STDOUT_CHANNEL = b"\1"
_STDERR_CHANNEL = b"\2"
_CLOSE_CHANNEL = b"\xff"


class ExecStream:
    """`read` and `write` raise ConnectionError once the process or the connection has ended."""

    def __init__(self, socket: websocket.WebSocket) -> None:
        self._socket = socket
        self._socket.settimeout(_IDLE_TIMEOUT_SECONDS)
        self._stdout = ChunkReader(iter(self._receive_stdout, None))
        self._stderr_tail = b""

    def write(self, data: bytes) -> None:
        try:
            self._socket.send_binary(_STDIN_CHANNEL + data)
        except websocket.WebSocketException as error:
            raise ConnectionError(str(error)) from error

    def read(self, size: int) -> bytes:
        """Return exactly `size` bytes of stdout."""
        return bytes(self._stdout.read(size))

    def close(self) -> None:
        with contextlib.suppress(websocket.WebSocketException, OSError):
            self._socket.send_binary(_CLOSE_CHANNEL + _STDIN_CHANNEL)
        self._socket.shutdown()  # type: ignore[no-untyped-call]

    def _receive_stdout(self) -> bytes:
        """Return the payload of the next stdout frame."""
        while True:
            try:
                opcode, frame = self._socket.recv_data()
            except websocket.WebSocketException as error:
                raise self._build_error(str(error)) from error
            if opcode == websocket.ABNF.OPCODE_CLOSE:
                raise self._build_error("the process in the Pod exited")
            if frame[:1] == _STDOUT_CHANNEL:
                return bytes(frame[1:])
            if frame[:1] == _STDERR_CHANNEL:
                self._stderr_tail = (self._stderr_tail + frame[1:])[-_MAX_STDERR_BYTES:]

    def _build_error(self, default_message: str) -> ConnectionError:
        """Prefer the last line of stderr, which is the exception of a Python traceback."""
        last_line = self._stderr_tail.decode(errors="replace").strip().rpartition("\n")[2]
        return ConnectionError(last_line or default_message)
