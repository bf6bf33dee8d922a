"""The init process of a container, which forwards signals and reaps orphaned processes.

It is separate from the worker, where `waitpid(-1)` would consume the exit codes that `subprocess`
waits for.
"""

import os
import signal

_FORWARDED_SIGNALS = {signal.SIGTERM, signal.SIGINT}


def fork_under_init() -> None:
    """Fork, and return in the child. The parent acts as init and exits with the child's code."""
    handled_signals = {*_FORWARDED_SIGNALS, signal.SIGCHLD}
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, handled_signals)
    worker_pid = os.fork()
    if worker_pid == 0:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
        return
    while True:
        if (signal_number := signal.sigwait(handled_signals)) in _FORWARDED_SIGNALS:
            os.kill(worker_pid, signal_number)
        if (exit_code := _reap_children(worker_pid)) is not None:
            os._exit(exit_code)


def _reap_children(worker_pid: int) -> int | None:
    """Reap the terminated children. Return the exit code of `worker_pid` if it is among them."""
    while True:
        pid, wait_status = os.waitpid(-1, os.WNOHANG)
        if pid == 0:
            return None
        if pid == worker_pid:
            exit_code = os.waitstatus_to_exitcode(wait_status)
            return exit_code if exit_code >= 0 else 128 - exit_code
