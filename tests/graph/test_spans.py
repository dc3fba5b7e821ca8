"""The span of a range of rows holds all that they read, as the verifier's own arithmetic finds it."""

import random

import pytest
from programs import script, seeds

from numweld.graph.accesses import Accesses
from numweld.graph.scalar import bits
from numweld.graph.spans import Reads, merged


def test_the_spans_of_random_kernels_for_a_gpu(monkeypatch):
    backend, plans = pytest.importorskip("numweld.codegen.cuda.backend").CudaBackend(None, 90), []
    monkeypatch.setattr(script, "verify", plans.append)
    for seed in range(60):
        seeds.check(seed, backend)
    rng, checked = random.Random(0), 0
    for launch in (command for plan in plans for command in plan.commands if hasattr(command, "kernel")):
        reads, accesses = Reads(launch), Accesses(launch)
        start = rng.randrange(reads.rows)
        stop = rng.randrange(start, reads.rows) + 1
        for pointer, (low, high) in reads.spans(start, stop).items():
            size = max(1, bits(launch.kernel.pointers[pointer]) // 8)
            for load in accesses.used_loads(launch.buffers[pointer]):
                addresses = load.addresses[(start <= load.rows) & (load.rows < stop)] * size
                assert ((low <= addresses) & (addresses + size <= high)).all()
                checked += addresses.size > 0
    assert checked > 500


def test_only_spans_that_overlap_are_merged():
    assert merged([(8, 12), (0, 4), (2, 3), (4, 9), (20, 21)]) == [(0, 4), (4, 12), (20, 21)]
