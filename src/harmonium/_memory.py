"""How much memory this process may have."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

import psutil

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _group_limits(membership: Path, groups: Path) -> Iterator[int]:
    """Yield the limits of the control group of a container or a batch job, and of those above."""
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            file = "memory.limit_in_bytes" if controllers else "memory.max"  # version 1 or 2
            own = PurePosixPath(name.lstrip("/"))
            for group in own, *own.parents:
                with suppress(OSError, ValueError):  # not mounted here, or "max"
                    yield int((groups / controllers / group / file).read_text())


@cache
def _physical() -> int:
    return min([psutil.virtual_memory().total, *_group_limits(_MEMBERSHIP, _GROUPS)])


def memory_limit() -> int:
    """Return the bytes that a new job can have: by the machine, the container and ``ulimit``."""
    limits, process = [_physical()], psutil.Process()
    if psutil.LINUX:
        used = process.memory_info()
        for resource, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                limits.append(max(0, limit - taken))
    return min(limits)
