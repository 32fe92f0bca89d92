"""A container's limits, on made-up copies of the files that Linux shows them in."""

import os

import pytest

from flybots import backends
from flybots._support import cgroups

GIB = 1 << 30
NO_LIMIT_V1 = 9223372036854771712
V2 = "30 25 0:26 {root} {at} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = (
    "33 32 0:30 {root} {at}/cpuset rw - cgroup cgroup rw,cpuset\n"
    "34 32 0:31 {root} {at}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
    "36 32 0:33 {root} {at}/memory rw - cgroup cgroup rw,memory\n"
    "42 32 0:39 / {at}/unified rw - cgroup2 cgroup2 rw\n"
)
IN_V1 = "4:memory:/job/step\n3:cpuset:/other\n2:cpu,cpuacct:/job/step\n1:name=systemd:/\n0::/\n"


def version_1(folder, quota, memory):
    return {
        f"cpu,cpuacct/{folder}/cpu.cfs_quota_us": quota,
        f"cpu,cpuacct/{folder}/cpu.cfs_period_us": 100_000,
        f"memory/{folder}/memory.limit_in_bytes": memory,
    }


def version_2(folder, quota, memory):
    return {f"{folder}/cpu.max": f"{quota} 100000", f"{folder}/memory.max": memory}


# Our groups, the mounts and their root, the files in them; and then the threads and the GiB.
MACHINES = {
    "docker": ("0::/\n", V2, "/", version_2(".", 350_000, 2 * GIB), 3, 2),
    "under one core": ("0::/\n", V2, "/", version_2(".", 20_000, "max"), 1, 64),
    "more than the machine": ("0::/\n", V2, "/", version_2(".", 9_900_000, 99 * GIB), 16, 64),
    "nested": (
        "0::/job/step\n",
        V2,
        "/",
        version_2("job", 400_000, 8 * GIB) | version_2("job/step", "max", 3 * GIB),
        4,
        3,
    ),
    "another group's": ("0::/ours\n", V2, "/", version_2("theirs", 100_000, GIB), 16, 64),
    "version 1, nested": (
        IN_V1,
        V1,
        "/",
        version_1("job", 600_000, 5 * GIB) | version_1("job/step", -1, NO_LIMIT_V1),
        6,
        5,
    ),
    "version 1, a branch mounted": (IN_V1, V1, "/job/step", version_1(".", 200_000, GIB), 2, 1),
    "throttled": ("0::/\n", V2, "/", version_2(".", "max", 4 * GIB) | {"memory.high": GIB}, 16, 1),
    "never throttled": ("0::/\n", V2, "/", {"memory.max": GIB, "memory.high": "max"}, 16, 1),
    "escaped root": (  # systemd puts backslashes in the names of units
        "0::/my job\\x2d1/step\n",
        V2,
        "/my\\040job\\134x2d1",
        version_2("step", 200_000, GIB),
        2,
        1,
    ),
    "not Linux": (None, None, None, {}, 16, 64),
}


@pytest.fixture
def large_machine(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "PROC", tmp_path)
    for limit in ("cpu_limit", "memory_limit"):
        monkeypatch.setattr(cgroups, limit, getattr(cgroups, limit).__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 64, "SC_PAGESIZE": GIB}.get)


@pytest.mark.parametrize("machine", MACHINES)
def test_the_tightest_limit_above_us_binds(tmp_path, large_machine, machine):
    groups, mounts, root, files, threads, gibs = MACHINES[machine]
    if groups:
        (tmp_path / "cgroup").write_text(groups)
        (tmp_path / "mountinfo").write_text(mounts.format(root=root, at=tmp_path / r"f\040s"))
    for name, content in files.items():
        (tmp_path / "f s" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "f s" / name).write_text(f"{content}\n")
    assert (backends.thread_count(None), backends.usable_memory()) == (threads, gibs * GIB)
    assert backends.thread_count(12) == 12
