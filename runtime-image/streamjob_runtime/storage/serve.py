"""Serves a Pod's storage to the command line, which cannot mount a volume or read a Secret.

`serve session` serves one client on stdin and stdout. `serve wait` is the Pod's main process, which
exits after an idle timeout without sessions. No port is opened, so access to the data requires the
permission to exec in the Pod.
"""

import contextlib
import signal
import sys
import time
from pathlib import Path

from streamjob_runtime.storage.remote.server import Session

_IDLE_TIMEOUT_SECONDS = 30  # lets a subsequent command reuse the Pod
_POLL_INTERVAL_SECONDS = 0.25


def _wait_until_idle() -> None:
    last_active_time = time.monotonic()
    while time.monotonic() - last_active_time < _IDLE_TIMEOUT_SECONDS:
        time.sleep(_POLL_INTERVAL_SECONDS)
        if any(map(_is_session, Path("/proc").glob("[0-9]*/cmdline"))):
            last_active_time = time.monotonic()


def _is_session(cmdline_path: Path) -> bool:
    try:
        return cmdline_path.read_bytes().endswith(b".serve\0session\0")
    except OSError:  # the process has exited
        return False


def main() -> None:
    for signal_number in (signal.SIGTERM, signal.SIGALRM):
        # SystemExit unwinds the stack, which deletes a partially written file.
        signal.signal(signal_number, lambda *_: sys.exit())
    if sys.argv[1:] == ["wait"]:
        _wait_until_idle()
    else:
        with contextlib.suppress(EOFError, BrokenPipeError):
            Session(sys.stdin.buffer, sys.stdout.buffer).serve()


if __name__ == "__main__":
    main()
