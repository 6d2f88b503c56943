"""The memory and the cores that this process may use."""

import os
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

_PROCESS = Path("/proc/self")


@cache
def usable_memory() -> int:
    """The machine's bytes, or fewer if a cgroup limits them; 0 where the system does not tell."""
    limits = [_installed_memory()]
    for group in _cgroups("memory"):
        limits += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
        # In version 1, this covers the groups that lie above a container's view.
        inherited = re.findall(r"hierarchical_memory_limit (\d+)", _text(group / "memory.stat"))
        limits += map(int, inherited)
    return min(filter(None, limits), default=0)


def usable_cores() -> int:
    """By the process's affinity and its cgroups' quotas."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _cpu_quota())


@cache
def _cpu_quota() -> int:
    cores = sys.maxsize
    for group in _cgroups("cpu"):
        files = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
        match [number for name in files for number in _numbers(group / name)]:
            case [quota, period] if quota and period:
                cores = min(cores, -(-quota // period))
    return cores


def _installed_memory() -> int:
    if sys.platform == "win32":
        import ctypes

        # MEMORYSTATUSEX is eight 64-bit words. It starts with its size; ullTotalPhys is the second.
        status = (ctypes.c_uint64 * 8)(64)
        return status[1] if ctypes.windll.kernel32.GlobalMemoryStatusEx(status) else 0
    try:
        return max(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), 0)
    except (AttributeError, ValueError, OSError):
        return 0


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of the process's cgroup and of those around it, in versions 1 and 2."""
    memberships = {}
    for controllers, path in re.findall(r"(?m)^\d+:(.*?):(.*)", _text(_PROCESS / "cgroup")):
        if not controllers or controller in controllers.split(","):
            memberships["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _text(_PROCESS / "mountinfo").splitlines():
        mount, _, system = (part.split(" ") for part in line.partition(" - "))
        kind, options = system[0], system[-1].split(",")
        if kind not in memberships or (kind == "cgroup" and controller not in options):
            continue
        root, folder = map(_unescaped, mount[3:5])
        # A container may see only its own part of the tree.
        if memberships[kind].is_relative_to(root) and ".." not in memberships[kind].parts:
            inner = memberships[kind].relative_to(root)
            yield from (Path(folder, group) for group in (inner, *inner.parents))


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path)


def _numbers(path: Path) -> list[int]:
    """Without `max` and -1, which stand for no limit."""
    return [int(word) for word in _text(path).split() if word.isdecimal()]


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
