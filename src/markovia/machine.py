"""The processors and the memory that this process may use, which a container may limit."""

import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_MEMBERSHIPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def cpu_count() -> int:
    """The CPUs that the process may run on, or its quota of CPU time if that is less."""
    affinity = getattr(os, "sched_getaffinity", None)
    count = len(affinity(0)) if affinity else os.cpu_count() or 1
    return math.ceil(min(count, _cpu_quota()))


def memory_limit() -> float:
    """The least of the machine's memory, its container's quota and `ulimit -v`, in bytes."""
    if os.name != "posix":  # Windows never overcommits, so there an allocation fails at once
        return math.inf
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), _memory_quota()]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        limits.append(address_space)
    return min(limits)


@cache
def _cpu_quota() -> float:
    quotas = [math.inf]
    for group in _control_groups("cpu"):
        setting = _numbers(group / "cpu.max")
        setting += _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        if len(setting) == 2:  # the quota and the period, in microseconds
            quotas.append(setting[0] / setting[1])
    return min(quotas)


@cache
def _memory_quota() -> float:
    quotas = [math.inf]
    for group in _control_groups("memory"):
        quotas += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
    return min(quotas)


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of the Linux control groups, of version 1 or 2, that enclose this process."""
    for line in _text(_MEMBERSHIPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (_GROUPS / controllers / group for group in (own, *own.parents))


def _numbers(file: Path) -> list[int]:
    """The numbers in a file of settings. "max" and -1, which mean no limit, are left out."""
    return [int(word) for word in _text(file).split() if word.isdecimal()]


def _text(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return ""
