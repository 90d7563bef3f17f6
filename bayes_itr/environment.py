"""Settings for libraries that assume a writable home directory and unlimited address space.

Libraries read these when they are first imported or used. A variable that the user has set is kept, unless it names
a cache directory that cannot be written.
"""

import ctypes
import logging
import multiprocessing
import os
import shlex
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from bayes_itr.interrupts import register_exit_cleanup

_M_ARENA_MAX = -8  # from glibc's malloc.h


def configure_arrow_allocator() -> None:
    """Under `ulimit -v`, avoid Arrow's default memory pool, which reserves 1 GB of address space."""
    if _is_address_space_limited():
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def configure_process() -> None:
    """Apply the settings that affect the whole process, which only the command line may do."""
    if _is_address_space_limited():
        _limit_per_thread_reservations()
    if sys.platform != "win32":
        # No command starts a process through multiprocessing, but joblib's thread pool uses its semaphores. With any
        # other start method they stay linked, and a resource tracker reports them as leaked after a signal.
        multiprocessing.set_start_method("fork", force=True)
    # It warns when its cache cannot be written, and then works without one.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    try:
        # Its name is unpredictable and its mode is 0700, so no other user can put code in the caches that it holds.
        temporary_directory = Path(tempfile.mkdtemp(prefix="bayes-itr-"))
    except OSError:
        # Most runs need no temporary file.
        return
    # It runs after the exit handlers that libraries register later, which expect their own directories to exist.
    register_exit_cleanup(partial(shutil.rmtree, temporary_directory, ignore_errors=True))
    # PyTensor never removes its temporary files, and matplotlib does not after a signal.
    tempfile.tempdir = str(temporary_directory)
    _redirect_unwritable_caches(temporary_directory)


def _is_address_space_limited() -> bool:
    if sys.platform != "linux":
        return False
    import resource

    return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY


def _limit_per_thread_reservations() -> None:
    """OpenBLAS reserves a buffer for each core, and glibc a 64 MB arena for each thread."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    if "MALLOC_ARENA_MAX" not in os.environ and hasattr(c_library := ctypes.CDLL(None), "mallopt"):
        c_library.mallopt(_M_ARENA_MAX, 1)


def _redirect_unwritable_caches(temporary_directory: Path) -> None:
    # fontconfig prints errors without a writable cache directory, and PyTensor cannot be imported.
    if not _is_writable(os.environ.get("XDG_CACHE_HOME") or "~/.cache"):
        os.environ["XDG_CACHE_HOME"] = str(temporary_directory)
    if not _is_writable("~/.pytensor"):
        # Of two values for a key, the later one applies.
        flag = f"base_compiledir={shlex.quote(str(temporary_directory / 'pytensor'))}"
        os.environ["PYTENSOR_FLAGS"] = f"{flag},{os.environ.get('PYTENSOR_FLAGS', '')}"


def _is_writable(directory: str) -> bool:
    """Whether `directory` can be written, or else created."""
    path = Path(os.path.expanduser(directory)).absolute()
    nearest_existing = next(candidate for candidate in (path, *path.parents) if candidate.exists())
    return nearest_existing.is_dir() and os.access(nearest_existing, os.W_OK | os.X_OK)
