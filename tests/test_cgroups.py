"""A container's quota, rather than its host's size, sets the threads, the Dask workers and the memory."""

import os

import pytest

from numweld import cgroups, settings
from numweld.cluster import dask_start

V1 = "4:memory:/docker/1\n3:cpu,cpuacct:/docker/1\n"


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Lays out the kernel's files as they are on a host with 64 cores."""

    def lay_out(membership, files):
        for name, text in {"cgroup": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n" * (name != "cgroup"))

    monkeypatch.setattr(cgroups, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(cgroups, "_ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)))
    monkeypatch.delenv("NUMWELD_THREADS", raising=False)
    monkeypatch.setenv("NUMWELD_DEVICE", "cpu")
    cgroups._quotas.cache_clear()
    yield lay_out
    cgroups._quotas.cache_clear()


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/\n", {"cpu.max": "200000 100000"}, 2),
        ("0::/\n", {"cpu.max": "50000 100000"}, 1),
        ("0::/\n", {"cpu.max": "max 100000"}, 64),
        ("0::/pods/one\n", {"pods/one/cpu.max": "max 100000", "pods/cpu.max": "750000 100000"}, 8),
        (V1, {"cpu,cpuacct/cpu.cfs_quota_us": "200000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 2),
        (V1, {"cpu,cpuacct/cpu.cfs_quota_us": "-1", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 64),
        ("", {}, 64),
    ],
)
def test_threads_and_workers_follow_the_quota(container, membership, files, cores):
    container(membership, files)
    assert settings.THREADS.get() == cores
    assert dask_start._local({})["n_workers"] == max(1, cores // 4)


@pytest.mark.parametrize(("membership", "file"), [("0::/\n", "memory.max"), (V1, "memory/memory.limit_in_bytes")])
def test_memory_follows_the_limit(container, membership, file):
    container(membership, {file: "1000000"})
    assert cgroups.usable_memory() == 1000000
