"""How much more memory this process could get."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


class Room(NamedTuple):
    size: int  # in bytes
    bound: str  # what sets it


def room() -> Room:
    """At most. What other programs hold counts as free, since they may let go of it."""
    process = psutil.Process()
    used = process.memory_info()
    # Pages of files, such as libraries, can be dropped, and the rest can go to swap.
    allowance = _get_swap_size() - used.rss + getattr(used, "shared", 0)
    found = [Room(psutil.virtual_memory().total + allowance, "this computer's memory")]
    found += [Room(limit + allowance, "the memory limit of this container or job") for limit in _cgroup_limits()]
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        found.append(Room(limit - used.vms, "this process's limit (ulimit -v)"))
    size, bound = min(found)
    return Room(max(size, 0), bound)


def _get_swap_size() -> int:
    try:
        return psutil.swap_memory().total
    except OSError, RuntimeError:
        # On Windows, psutil raises when performance counters are disabled.
        return 0


def _cgroup_limits() -> Iterator[int]:
    """Those of Linux containers and batch jobs, which psutil does not see. A group's parents limit it too."""
    with suppress(OSError, ValueError):
        for line in _MEMBERSHIP.read_text(encoding="utf-8").splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            own, name = Path(group.lstrip("/")), "memory.limit_in_bytes" if controllers else "memory.max"
            for folder in (own, *own.parents):
                # A container sees only some of them, and one without a limit says "max".
                with suppress(OSError, ValueError):
                    yield int((_CGROUPS / controllers / folder / name).read_text(encoding="utf-8"))
