"""Needs a GPU. Every kernel that spins here stops by itself after a few seconds."""

import os

import numpy
import pytest
from tasks import calls

import numweld
from numweld.errors import DeviceError
from numweld.hardware.cuda_packages import missing_extra
from numweld.hardware.gpus import has_real_gpu
from numweld.tasks import TaskTimeout, Worker

pytestmark = pytest.mark.skipif(not has_real_gpu() or bool(missing_extra()), reason="needs a GPU and CuPy")

SOURCE = r"""
extern "C" __global__ void spin(long long nanoseconds) {
    long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - start < nanoseconds);
}
extern "C" __global__ void stray(long long address) { *(int*)address = 1; }
"""


def launch(name, value):
    numweld.RawKernel(SOURCE, name)((1,), (1,), (numpy.int64(value),))  # here


def spins(seconds, reads):
    x = numweld.asarray(numpy.ones(1 << 20))
    float((x + 1).sum())
    launch("spin", seconds * 1e9)
    return float((x + 1).sum()) if reads else None


@pytest.fixture
def worker(machine):
    """The declared GPU stands for the first real one, which other tests may be using."""
    with Worker("vision") as worker:
        yield worker


@pytest.mark.parametrize("reads", [True, False])
def test_a_spinning_kernel_is_named_and_the_next_call_succeeds(worker, reads):
    assert worker.call(spins, 0, True) == 2 << 20
    with pytest.raises(TaskTimeout) as caught:
        worker.call(spins, 5, reads, timeout=1)
    report = caught.value.report
    print(report)
    assert (report.step.kind, report.step.name, report.step.place.line) == ("kernel", "spin", calls.marked_line(launch))
    assert report.phase == ("running" if reads else "waiting for the device")
    assert (
        report.counts["upload"].finished == 1 and 0 < report.counts["kernel"].finished < report.counts["kernel"].queued
    )
    assert report.movement.verdict == "stuck" and report.sees_device
    assert worker.call(spins, 0, True) == 2 << 20


def test_a_fault_of_the_gpu_costs_only_that_process(worker):
    pid = worker.call(os.getpid)
    with pytest.raises(DeviceError, match="illegal memory address"):
        worker.call(launch, "stray", 8)
    assert worker.call(spins, 0, True) == 2 << 20 and worker.pid != pid
