"""A container's quotas, as Linux shows them in either version of its control groups."""

import os

import pytest

import markovia as mk
from markovia import machine

pytestmark = pytest.mark.skipif(os.name != "posix", reason="control groups belong to Linux")

QUOTAS = {
    "version 2": ("0::/\n", {"cpu.max": "150000 100000\n", "memory.max": "1000000000\n"}),
    "version 2, set on a parent": (
        "0::/jobs/7\n",
        {
            "jobs/cpu.max": "200000 100000\n",
            "jobs/memory.max": "1000000000\n",
            "jobs/7/cpu.max": "max 100000\n",
            "jobs/7/memory.max": "max\n",
        },
    ),
    "version 1, with the host's path": (
        "4:memory:/docker/1f\n3:cpuset:/\n2:cpu,cpuacct:/docker/1f\n",
        {
            "cpu,cpuacct/cpu.cfs_quota_us": "100000\n",
            "cpu,cpuacct/cpu.cfs_period_us": "50000\n",
            "memory/memory.limit_in_bytes": "1000000000\n",
        },
    ),
}


@pytest.fixture
def confine(tmp_path, monkeypatch):
    def confine(memberships, files):
        for name, text in {"memberships": memberships, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    monkeypatch.setattr(machine, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64), raising=False)
    for name in ("_cpu_quota", "_memory_quota"):  # without what they remember of this machine
        monkeypatch.setattr(machine, name, getattr(machine, name).__wrapped__)
    return confine


@pytest.mark.parametrize("name", QUOTAS)
def test_quotas_are_obeyed(confine, name):
    confine(*QUOTAS[name])
    assert machine.cpu_count() == 2
    with pytest.raises(ValueError, match=r"2\.4 GB, but this machine allows 1\.0 GB"):
        mk.HMM([1], [[1]], mk.Poisson([2])).sample(10**8)


def test_without_a_quota(confine):
    assert machine.cpu_count() == 64
    confine("1:cpu:/\n", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"})
    assert machine.cpu_count() == 64


def test_a_limit_on_the_address_space(monkeypatch):
    monkeypatch.setattr("resource.getrlimit", lambda kind: (10**8, -1))
    assert machine.memory_limit() == 10**8
