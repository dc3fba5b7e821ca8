"""What only a GPU can show: NCCL with one rank, CuPy's arrays in a list, and a GPU rank beside a CPU rank."""

import numpy
import pytest
from cluster.launching import LOCAL_ONLY, launch

import numweld as np
from numweld import cluster
from numweld.cluster.transports import Nccl
from numweld.runtime import selection

pytestmark = pytest.mark.usefixtures("gpu")


def test_nccl_takes_each_type_on_the_current_stream(monkeypatch):
    for name, value in LOCAL_ONLY.items():
        monkeypatch.setenv(name, value)
    if not Nccl.is_installed():
        pytest.skip("needs NCCL")
    ring = Nccl(selection.current_stream().device, 0, 1, lambda value: value)
    for dtype in ("float16", "float32", "float64"):
        with np.Stream():
            x = np.arange(100_000.0) % 1000
            buffer = cluster.pack([x], dtype)
            ring.sum(buffer)
            ring.broadcast(buffer, 0)
            cluster.unpack(buffer, [x], 2)
        numpy.testing.assert_array_equal(np.to_numpy(x), numpy.arange(100_000.0) % 1000 * 2)
    ring.close()


def test_arrays_of_cupy_numpy_and_the_cpu_device_in_one_list():
    import cupy

    with np.Device("cpu"):
        on_cpu = np.arange(40_000.0) + 1
    arrays = [cupy.arange(12.0).reshape(3, 4).T, numpy.ones(5, "float16"), on_cpu, np.arange(50_000, dtype="float32")]
    before = [cupy.asnumpy(arrays[0]), *map(np.to_numpy, arrays[1:])]
    with np.profile() as seen:
        buffer = cluster.pack(arrays)
    assert buffer.device.kind == "cuda" and seen.fallbacks == 0
    cluster.unpack(buffer, arrays, 3)
    for after, old in zip([cupy.asnumpy(arrays[0]), *map(np.to_numpy, arrays[1:])], before, strict=True):
        numpy.testing.assert_array_equal(after, 3 * old, strict=True)


ONE_RANK = """
import numweld as np
with np.cluster.Communicator() as world:
    arrays = [np.full(100_000, 1 + 2.0**-20), None, np.ones(3, "float32")]
    world.broadcast(arrays)
    exact = arrays[0][-1] == 1 + 2.0**-20
    world.allreduce(arrays, dtype="float16")
    print(world.transport, world.device.kind, exact, arrays[0].max(), arrays[2].sum())
"""


def test_a_communicator_with_one_rank_uses_nccl():
    if not Nccl.is_installed():
        pytest.skip("needs NCCL")
    done = launch(1, "-c", ONE_RANK, NUMWELD_DEVICE="cuda:0")
    assert (done.returncode, done.stdout.split()[-5:]) == (0, ["nccl", "cuda", "True", "1.0", "3.0"]), done.stderr


TWO_RANKS = """
import numweld as np
world = np.cluster.Communicator()
arrays = [np.full(100_000, 60_000.0 * world.rank, "float32"), np.full(3, world.rank, "float64")]
world.allreduce(arrays, dtype="float16")
print(f"{world.device.kind} {world.transport} {arrays[0].min()} {arrays[1].sum()}\\n", end="")
"""


def test_a_gpu_rank_beside_a_cpu_rank(tmp_path):
    done = launch(2, "-c", TWO_RANKS, CUDA_VISIBLE_DEVICES="0", NUMWELD_LEASE_DIR=str(tmp_path))
    assert sorted(done.stdout.splitlines()) == ["cpu mpi 30000.0 1.5", "cuda mpi 30000.0 1.5"], done.stderr
