"""What each MPI rank runs: `python ranks.py SCENARIO`. Each checks its own results against NumPy in one process."""

import os
import signal
import sys
import threading

import numpy
import pytest

import numweld as np
from numweld import cluster
from numweld.errors import ClusterError


def arrays_of(rank):
    random = numpy.random.default_rng(rank)
    shapes = {(300, 200): "float32", (7,): "float64", (): "float32", (0, 4): "float32", (50_000,): "float16"}
    return [numpy.array(random.normal(size=shape), dtype) for shape, dtype in shapes.items()]


def collectives(world):
    everyone = list(zip(*map(arrays_of, range(world.size)), strict=True))
    for op, dtype in [("sum", None), ("mean", None), ("mean", "float16"), ("sum", "float32")]:
        arrays = [np.array(x) for x in arrays_of(world.rank)]
        world.allreduce([arrays[0].T, None, *arrays[1:]], op, dtype)
        for ours, theirs in zip(arrays, everyone, strict=True):
            error = 8 * max(numpy.finfo(each).eps for each in (ours.dtype, dtype or "float64"))
            expected = getattr(numpy, op)(theirs, axis=0, dtype="float64")
            numpy.testing.assert_allclose(np.to_numpy(ours), expected, rtol=0, atol=error)

    arrays = arrays_of(world.rank)
    world.broadcast(arrays, root=1)
    for ours, theirs in zip(arrays, arrays_of(1), strict=True):
        numpy.testing.assert_array_equal(ours, theirs, strict=True)

    largest = [np.full(40_000, 65_504, "float16"), np.full(3, -65_504, "float32")]
    world.allreduce(largest, dtype="float16")
    for x in largest:
        numpy.testing.assert_allclose(abs(np.to_numpy(x)), 65_504, rtol=1e-3)
    world.allreduce([None])


def disagreements(world):
    is_odd, x = world.rank == 1, np.ones((2, 3))
    for usual, odd, words in [
        ({}, {"arrays": [x.T]}, r"array 0 has shape \(2, 3\) on rank 0, and has shape \(3, 2\) on rank 1"),
        ({"arrays": [x, None]}, {"arrays": [None, x]}, "array 0 has shape .* and is None on rank 1"),
        ({}, {"arrays": [x, x]}, "rank 0 gave 1 arrays, and rank 1 gave 2"),
        ({}, {"op": "sum"}, "rank 0 called allreduce for the mean .* rank 1 called allreduce for the sum"),
        ({}, {"dtype": "float16"}, "in float64, and rank 1 .* in float16"),
    ]:
        with pytest.raises(ClusterError, match=words):
            world.allreduce(**{"arrays": [x]} | (odd if is_odd else usual))
    with pytest.raises(ClusterError, match=r"broadcast from rank 0 .* broadcast from rank 1"):
        world.broadcast([x], root=int(is_odd))
    with pytest.raises(ValueError if is_odd else ClusterError, match="not 'max'"):
        world.allreduce([x], "max" if is_odd else "sum")
    with pytest.raises(ValueError, match=f"from 0 to {world.size - 1}, not 9"):
        world.broadcast([x], root=9)
    world.allreduce([x], "sum")
    assert x.tolist() == [[world.size] * 3] * 2


def agreeing():
    world = cluster.Communicator()
    collectives(world)
    disagreements(world)
    print(f"rank {world.rank} of {world.size} is right\n", end="")


def device_choice():
    from mpi4py import MPI

    from numweld.leases.location import location

    with cluster.Communicator() as world:
        held = len(list(location().glob("*.lease")))
        MPI.COMM_WORLD.Barrier()
        print(f"{held} leases\n", end="")
    with pytest.raises(ClusterError, match="closed"):
        world.broadcast([])
    cluster.Communicator()
    MPI.Finalize()


def hold_forever():
    lock = threading.Lock()
    lock.acquire()
    lock.acquire()  # the stalled line


FAULTS = {
    "raises": lambda: 1 / 0,
    "exits": lambda: sys.exit(3),
    "killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "sleeps": hold_forever,
    "stopped": lambda: os.kill(os.getpid(), signal.SIGSTOP),
}


def faulty(fault):
    """The last rank fails between two calls."""
    from mpi4py import MPI

    MPI.COMM_WORLD.Barrier()
    world = cluster.Communicator(timeout=1 if fault in ("sleeps", "stopped") else 60)
    world.allreduce([])
    if world.rank == world.size - 1:
        FAULTS[fault]()
    world.allreduce([numpy.ones(3)])
    print("went on")


if __name__ == "__main__":
    faulty(sys.argv[1]) if sys.argv[1] in FAULTS else globals()[sys.argv[1]]()
