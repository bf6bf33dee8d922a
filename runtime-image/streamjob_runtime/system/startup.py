"""Configures imports, numpy and the allocators for fast start-up and high throughput."""

import atexit
import contextlib
import gc
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
lazy import ctypes

lazy from streamjob_runtime.system import rlimits

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MALLOC_PARAMETERS = {_M_TRIM_THRESHOLD: 256 << 20, _M_MMAP_THRESHOLD: 32 << 20, _M_ARENA_MAX: 1}

_added_variable_names: set[str] = set()


@contextlib.contextmanager
def suspend_gc() -> Iterator[None]:
    """Exclude objects created in this context from GC, which slows start-up, forks and exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextlib.contextmanager
def skip_finalization() -> Iterator[None]:
    """If this context raises SystemExit, exit without destroying modules and unloading libraries.

    The interpreter still joins its threads, and runs the exit handlers registered in this context.
    """
    exit_code: object = None

    def exit_process() -> None:
        if isinstance(exit_code, int):
            with contextlib.suppress(OSError, ValueError):  # finalization then reports the error
                for stream in filter(None, (sys.stdout, sys.stderr)):
                    stream.flush()
                os._exit(exit_code)

    atexit.register(exit_process)  # handlers run in reverse order, so this one is the last
    try:
        yield
    except SystemExit as error:
        exit_code = error.code
        raise


def configure_libraries() -> None:
    """Set the environment variables that libraries read, except those that are already set."""
    variables = {
        # pydantic would read the metadata of every installed distribution to find its plugins.
        "PYDANTIC_DISABLE_PLUGINS": "1",
        # The runtime uses no linear algebra, so a BLAS thread pool would only delay start-up.
        "OPENBLAS_NUM_THREADS": "1",
        # Arrow then reuses the same heap as numpy. Its default allocator also reserves large
        # arenas, which count against an rlimit.
        "ARROW_DEFAULT_MEMORY_POOL": "system",
    }
    if _is_zen_4():
        # numpy's AVX-512 sort uses an instruction that Zen 4 microcodes: AVX2 is 3 times faster.
        variables["NPY_DISABLE_CPU_FEATURES"] = "AVX512_ICL AVX512_SPR X86_V4"
    for name in variables.keys() - os.environ.keys():
        os.environ[name] = variables[name]
        _added_variable_names.add(name)


def get_user_environment() -> dict[str, str]:
    """Return `os.environ` without the variables that `configure_libraries` added."""
    return {name: value for name, value in os.environ.items() if name not in _added_variable_names}


def load_numpy() -> None:
    """Configure and import numpy before any other import of it. Raise if an rlimit is too low."""
    configure_libraries()
    rlimits.validate_limits()
    import numpy as np  # noqa: F401
    import pyarrow as pa  # noqa: F401

    _retain_freed_memory()


def _retain_freed_memory() -> None:
    """Make glibc reuse freed blocks. It would unmap them, and fault each page in again."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        for parameter, value in _MALLOC_PARAMETERS.items():
            mallopt(parameter, value)


def _is_zen_4() -> bool:
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open() as cpuinfo_file:
        return bool(re.search(r"AuthenticAMD\ncpu family\s*: 25\n", cpuinfo_file.read(128)))
    return False
