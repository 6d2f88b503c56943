import ctypes
import os
import sys
from types import SimpleNamespace

import pytest

import tensorlet as tl
from tensorlet.core import machine

MIB = 1 << 20


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Makes the process seem to have 64 cores, and these cgroups, mounts and files."""

    def forget():
        machine.usable_memory.cache_clear()
        machine._cpu_quota.cache_clear()

    def system(cgroup, mounts, files):
        lines = (
            f"1 0 0:1 {root} {tmp_path}/{folder} rw shared:1 - {kind} cgroup rw,{options}\n"
            for root, folder, kind, options in mounts
        )
        for name, content in {"cgroup": cgroup, "mountinfo": "".join(lines), **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")
        forget()

    monkeypatch.setattr(machine, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    yield system
    forget()


def test_the_tightest_of_nested_version_2_groups_sets_the_defaults(system):
    files = {
        "c g/pods/memory.max": 8 * MIB,
        "c g/pods/cpu.max": "max 100000",
        "c g/pods/a/memory.max": 16 * MIB,
        "c g/pods/a/cpu.max": "250000 100000",
        "c g/pods/a/b/memory.max": "max",
        "c g/pods/a/b/cpu.max": "800000 100000",
        "c g/pods/other/memory.max": MIB,
    }
    system("0::/pods/a/b", [("/", r"c\040g", "cgroup2", "nsdelegate")], files)
    session = tl.Session(tl.Graph(), engine="reference")
    assert (session.runtime.max_memory, session.runtime.threads) == (8 * MIB, 3)
    with pytest.raises(tl.errors.ResourceExhaustedError):
        session.run(tl.fill(session.graph.constant([4 * MIB]), 1.0))


@pytest.mark.parametrize("root", ["/", "/docker/x"])
def test_version_1_groups_from_the_host_and_from_a_container(system, root):
    own = "docker/x/job" if root == "/" else "job"
    files = {
        f"memory/{own}/memory.limit_in_bytes": 2**63 - 4096,
        f"memory/{own}/memory.stat": f"rss 1\nhierarchical_memory_limit {4 * MIB}",
        f"cpu/{own}/cpu.cfs_quota_us": -1,
        f"cpu/{own}/cpu.cfs_period_us": 100_000,
        f"cpu/{own}/../cpu.cfs_quota_us": 50_000,
        f"cpu/{own}/../cpu.cfs_period_us": 100_000,
    }
    mounts = [(root, "memory", "cgroup", "memory"), (root, "cpu", "cgroup", "cpu,cpuacct")]
    system("4:memory:/docker/x/job\n3:cpuset:/\n2:cpu,cpuacct:/docker/x/job\n0::/", mounts, files)
    assert (machine.usable_memory(), machine.usable_cores()) == (4 * MIB, 1)


def test_windows_is_asked_for_its_memory(system, monkeypatch):
    def fill(status):
        assert (ctypes.sizeof(status), status[0]) == (64, 64)
        status[1] = 5 << 30
        return 1

    system("", [], {})
    libraries = SimpleNamespace(kernel32=SimpleNamespace(GlobalMemoryStatusEx=fill))
    monkeypatch.setattr(ctypes, "windll", libraries, raising=False)
    monkeypatch.setattr(sys, "platform", "win32")
    assert (machine.usable_memory(), machine.usable_cores()) == (5 << 30, 64)
