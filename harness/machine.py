"""What this process has of the machine, which under Slurm or in a container is less than the whole."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
_PYTHON_NEEDS = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME")


def usable_cpus() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas)])


def usable_memory_bytes() -> int:
    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *(size for (size,) in limits)])


def is_writable(path: Path) -> bool:
    """Whether it can be written or, if it does not exist, made."""
    path = path.absolute()
    return os.access(next(filter(os.path.exists, (path, *path.parents))), os.W_OK)


def python_environment() -> dict[str, str]:
    """The variables without which a Python from a cluster's modules does not start."""
    return {name: os.environ[name] for name in _PYTHON_NEEDS if name in os.environ}


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for each cgroup above this process. In version 2 `controller` is empty."""
    lines = os.fsdecode(MEMBERSHIP.read_bytes()).splitlines() if MEMBERSHIP.exists() else []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents) if controller in controllers.split(",") else ():
            with suppress(OSError):
                words = b" ".join((CGROUPS / controller / level / name).read_bytes() for name in files)
                if all(map(bytes.isdigit, words.split())):  # no limit is `max` or -1
                    yield list(map(int, words.split()))
