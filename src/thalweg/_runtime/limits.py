"""The cores and the memory that this process may use, by the limits that were set from outside."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from joblib import cpu_count

from thalweg._runtime.forks import on_fork

_THIS_PROCESS = Path("/proc/self")
_THREAD_VARIABLES = (
    "OMP_THREAD_LIMIT",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)
_MEMORY_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")  # the last is of version 1


def cores() -> int:
    """The least of the CPU affinity, the CPU quota, and `OMP_NUM_THREADS` and its like."""
    count = min(_cores_at_start(), _variable("OMP_NUM_THREADS"))
    if hasattr(os, "sched_getaffinity"):
        count = min(count, len(os.sched_getaffinity(0)))
    return int(count)


def memory() -> int:
    """The bytes of the machine, or the limit of a container, a Slurm job or a systemd unit if it is less."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for folder in _cgroups("memory"):
        for name in _MEMORY_FILES:
            limits += _numbers(folder / name)
    return min(limits)


@cache
def _cores_at_start() -> float:
    """The limits that are too slow to read for every fit."""
    limits = [cpu_count(), *map(_variable, _THREAD_VARIABLES)]
    for folder in _cgroups("cpu"):
        for names in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:
            match [number for name in names for number in _numbers(folder / name)]:
                case [quota, period]:
                    limits.append(math.ceil(quota / period))
    return min(limits)


on_fork(after_in_child=_cores_at_start.cache_clear)


def _variable(name: str) -> float:
    """OpenMP allows a list, with a count for each level of nesting. As there, 0 sets no limit."""
    setting = os.environ.get(name, "").partition(",")[0].strip()
    return (setting.isdecimal() and int(setting)) or math.inf


def _lines(path: Path) -> list[str]:
    with suppress(OSError):  # other systems than Linux, and controllers that are off
        return os.fsdecode(path.read_bytes()).splitlines()
    return []


def _numbers(path: Path) -> list[int]:
    """The numbers in a cgroup's file, without the "max" and -1 that stand for no limit."""
    return [int(word) for line in _lines(path) for word in line.split() if word.isdecimal()]


def _cgroups(controller: str) -> list[Path]:
    """The folders of this process's cgroup and of its ancestors, whose limits hold too. See cgroups(7)."""
    groups = {}  # by the type of their file system
    for line in _lines(_THIS_PROCESS / "cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers:
            groups["cgroup2"] = PurePosixPath(path)
        elif controller in controllers.split(","):
            groups["cgroup"] = PurePosixPath(path)

    folders = []
    for line in _lines(_THIS_PROCESS / "mountinfo"):
        mount, _, file_system = line.partition(" - ")
        kind, *_, options = file_system.split(" ")
        if kind not in groups or (kind == "cgroup" and controller not in options.split(",")):
            continue
        # A container mounts only its own part of the tree, from `root` down.
        root, mount_point = map(_unescaped, mount.split(" ")[3:5])
        group = groups[kind]
        inner = group.relative_to(root) if group.is_relative_to(root) else PurePosixPath()
        folders += [Path(mount_point, level) for level in (inner, *inner.parents)]
    return folders


def _unescaped(path: str) -> str:
    return path.replace(r"\040", " ").replace(r"\134", "\\")
