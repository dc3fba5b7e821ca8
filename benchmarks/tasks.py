"""Times a worker: a call's overhead, arrays there and back, a fresh process, and how late a hang is reported."""

import argparse
import ctypes
import statistics
import time

import numpy
import timing

import numweld
from numweld.tasks import TaskCrash, TaskTimeout, Worker

LIMIT = 1.0
SPIN = r"""
extern "C" __global__ void spin(long long nanoseconds) {
    long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - start < nanoseconds);
}
"""


def nothing():
    pass


def sleeps():
    time.sleep(600)


def holds_the_gil():
    sum(range(10**15))


def segfaults():
    ctypes.string_at(0)


def spins(seconds=5):
    numweld.RawKernel(SPIN, "spin")((1,), (1,), (numpy.int64(seconds * 1e9),))


def show(what, times):
    print(f"{what:58}{statistics.median(times) * 1000:10.3f}{max(times) * 1000:10.3f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="of each hang")
    repeats = parser.parse_args().repeats
    with Worker("benchmark") as worker:
        on_gpu = worker.devices != ["cpu"]
        if on_gpu:
            worker.call(spins, 0)  # so that each call also waits for the device
        print(f"{f'On {worker.devices[0]}, in ms':58}{'Median':>10}{'Worst':>10}")
        show("An empty call, 5,000 times", timing.seconds(lambda: worker.call(nothing, timeout=20), 5000))
        array = numpy.ones(2**24)
        show("128 MiB there and back, 10 times", timing.seconds(lambda: worker.call(numpy.asarray, array), 10))
        fresh = []
        for function in [sleeps, holds_the_gil, segfaults] + [spins] * on_gpu:
            late = []
            for _ in range(repeats):
                if function is spins:
                    worker.call(spins, 0)
                start = time.perf_counter()
                try:
                    worker.call(function, timeout=LIMIT)
                except (TaskTimeout, TaskCrash) as error:
                    late.append(time.perf_counter() - start - LIMIT * isinstance(error, TaskTimeout))
                    place = error.report.step.place if error.report.step else error.report.place
                    assert place.line == function.__code__.co_firstlineno + 1, error
                fresh += timing.seconds(lambda: worker.call(nothing), 1)
            show(f"From the deadline or crash to the report: {function.__name__}", late)
        show("The next call, in a fresh process", fresh)


if __name__ == "__main__":
    main()
