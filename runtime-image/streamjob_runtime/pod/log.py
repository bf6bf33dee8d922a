"""A worker Pod's log, which interleaves script stderr with messages for the operator."""

import threading
from typing import BinaryIO

from streamjob_api import worker_protocol
from streamjob_api.report import Progress
from streamjob_api.text import truncate_text

# The container runtime splits longer lines, and each fragment would count toward a log tail.
_MAX_LINE_LENGTH = 4000


class PodLog:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._lock = threading.Lock()
        self._last_message_line: str | None = None
        self._line_count_since_message = 0

    def log_progress(self, progress: Progress) -> None:
        status, stall = truncate_text(progress.status), truncate_text(progress.stall)
        self.log_message(progress.model_copy(update={"status": status, "stall": stall}))

    def log_message(self, message: Progress | worker_protocol.Summary) -> None:
        with self._lock:
            self._last_message_line = worker_protocol.to_log_line(message)
            self._line_count_since_message = 0
            self._write_lines([self._last_message_line])

    def log_script_stderr(self, text: str) -> None:
        """Log `text`, and repeat the last message so that it stays within `LOG_TAIL_LINES`."""
        lines = [
            worker_protocol.SCRIPT_PREFIX + truncate_text(line, _MAX_LINE_LENGTH)
            for line in text.removesuffix("\n").split("\n")
        ]
        with self._lock:
            self._line_count_since_message += len(lines)
            needs_repeat = self._line_count_since_message >= worker_protocol.LOG_TAIL_LINES // 2
            if needs_repeat and self._last_message_line:
                lines.append(self._last_message_line)
                self._line_count_since_message = 0
            self._write_lines(lines)

    def _write_lines(self, lines: list[str]) -> None:
        self._stream.write("".join(f"{line}\n" for line in lines).encode())
        self._stream.flush()
