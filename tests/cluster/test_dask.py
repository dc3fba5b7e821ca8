"""A real cluster of two worker processes on loopback, against NumPy in one process."""

import importlib.util
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
from scripts.running import on_test_device

import numweld as np
from numweld import cluster
from numweld.errors import ClusterError, LeaseError
from numweld.hardware.gpus import has_real_gpu

da = pytest.importorskip("dask.array", reason="needs the dask extra")
distributed = pytest.importorskip("distributed", reason="needs the dask extra")
psutil = pytest.importorskip("psutil")

EXAMPLE = Path(__file__).parents[2] / "examples" / "dask_stencil.py"
HOST = numpy.random.default_rng(0).normal(size=(600, 400))
CHUNKS = 200, 200


def two_gpus(folder):
    """Variables under which two workers can each have a lease: on declared GPUs, or on shares of a real one."""
    (folder / "gpus.json").write_text(json.dumps([{"uuid": f"GPU-{name}", "memory": "3GB"} for name in "ab"]))
    inventory = on_test_device(folder).get("NUMWELD_INVENTORY", str(folder / "gpus.json"))
    return {"NUMWELD_LEASE_DIR": str(folder / "leases"), "NUMWELD_DEVICE": "auto", "NUMWELD_INVENTORY": inventory}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    options = {"env": two_gpus(folder), "local_directory": str(folder), "memory_limit": "4GB"}
    with cluster.dask_client(n_workers=2, memory="2GB", **options) as made:
        yield made


def kind_of(chunk):
    return f"{type(chunk).__module__}.{type(chunk).__name__}"


OPERATIONS = {
    "elementwise": lambda x: numpy.where(x > 0, numpy.exp(-x * x), x + HOST[0]),
    "reductions": lambda x: (x - x.mean(axis=0)) / x.std() + x.max(axis=1, keepdims=True),
    "nan reductions": lambda x: numpy.nanmean(numpy.where(x > 1, numpy.nan, x), axis=0),
    "argmax": lambda x: x.argmax(axis=0),
    "scan": lambda x: x.cumsum(axis=0),
    "products": lambda x: x.T @ x + numpy.einsum("ij,ik->jk", x, x),
    "indexing": lambda x: x[[5, 599, 201], ::-3],
    "mask": lambda x: x[:, 7][x[:, 0] > 0],
    "joins": lambda x: numpy.concatenate([x, numpy.roll(x, 3, 1)]).reshape(4, 300, 400),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_results_equal_numpys(client, name):
    result = client.compute(OPERATIONS[name](cluster.dask_array(HOST, CHUNKS))).result()
    assert kind_of(result) == "numweld.ndarray" or name == "argmax"  # Dask finishes that one in NumPy
    numpy.testing.assert_allclose(np.to_numpy(result), OPERATIONS[name](HOST), rtol=1e-11, atol=1e-11, strict=True)


def test_the_threaded_scheduler_and_a_numweld_operand():
    x = np.array(HOST[0]) * cluster.dask_array(np.array(HOST), CHUNKS) + np.array(HOST[1])
    assert isinstance(x, da.Array)
    numpy.testing.assert_array_equal(np.to_numpy(x.compute(scheduler="threads")), HOST[0] * HOST + HOST[1])


def test_a_chunks_work_is_one_kernel(client):
    def kernels(chunk):
        with np.profile() as seen:
            np.synchronize(numpy.sqrt(chunk * chunk + 1) - 2 * chunk)
        return numpy.full((1, 1), seen.kernels)

    counts = cluster.dask_array(HOST, CHUNKS).map_blocks(kernels, chunks=(1, 1), meta=numpy.empty((0, 0), int))
    assert client.compute(counts).result().tolist() == [[1, 1]] * 3


@pytest.mark.parametrize("view", [lambda x: x.T, lambda x: x[::-2, 3], lambda x: x[:0], lambda x: x > 0])
def test_chunks_pass_between_workers(client, view):
    first, second = client.nthreads()
    made = client.submit(lambda: view(np.array(HOST) * 2), workers=[first], pure=False)
    there = client.submit(lambda x: (type(x).__module__, x.flags.writeable, np.to_numpy(x)), made, workers=[second])
    module, is_writeable, values = there.result()
    assert (module, is_writeable) == ("numweld", True)
    numpy.testing.assert_array_equal(values, view(HOST * 2), strict=True)


def test_a_worker_killed_midway_loses_nothing(client, tmp_path):
    def die_once(chunk, block_id=None):
        if block_id == (2, 1) and not (tmp_path / "died").exists():
            (tmp_path / "died").write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return chunk + numpy.roll(chunk, 1, 0)

    before = client.run(os.getpid).values()
    x = client.persist(cluster.dask_array(HOST, CHUNKS) * 3)
    distributed.wait(x)
    result = client.compute(x.map_overlap(die_once, depth={0: 1}, boundary={0: "periodic"}, meta=x._meta)).result()
    assert int((tmp_path / "died").read_text()) in before
    numpy.testing.assert_array_equal(np.to_numpy(result), 3 * HOST + numpy.roll(3 * HOST, 1, 0))
    client.wait_for_workers(2, timeout=60)


def test_each_worker_holds_a_lease(client):
    def holders():
        command = [sys.executable, "-m", "numweld", "ps", "--json"]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["gpus"]

    gpus = client.submit(holders, pure=False).result()
    held = [[holder["pid"] for holder in gpu["holders"]] for gpu in gpus]
    assert sorted(pid for pids in held for pid in pids) == sorted(client.run(os.getpid).values())
    assert has_real_gpu() or list(map(len, held)) == [1, 1]
    assert client.submit(lambda: np.ones(1 << 20).device.kind).result() == ("cuda" if has_real_gpu() else "cpu")


def test_only_loopback_is_listened_on(client):
    processes = [psutil.Process(pid) for pid in (os.getpid(), *client.run(os.getpid).values())]
    assert {each.laddr.ip for p in processes for each in p.net_connections() if each.status == "LISTEN"} == {
        "127.0.0.1"
    }


def test_an_existing_cluster(tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    variables = two_gpus(tmp_path) | {"NUMWELD_DEVICE": "cuda"}
    with distributed.LocalCluster(n_workers=1, env=variables, local_directory=str(tmp_path), **options) as existing:
        with pytest.raises(LeaseError, match="dask worker 0"):
            cluster.dask_client(existing.scheduler_address, memory="900TB")
        with distributed.Client(existing, set_as_default=False) as own:
            own.run(lambda: os.environ.update(NUMWELD_DEVICE="auto"))
            assert cluster.dask_client(own) is own is cluster.dask_client(own)
            assert own.submit(lambda x: type(x).__module__, own.scatter(np.ones(3))).result() == "numweld"


def test_a_grid_larger_than_a_workers_memory_limit(tmp_path):
    on_cpu = os.environ | {"NUMWELD_DEVICE": "cpu"}  # CUDA's own libraries take more host memory than these limits
    has_cupy = importlib.util.find_spec("cupy")  # Dask imports it
    size, limit, highest = ("16384", "1.5GiB", 0.2497) if has_cupy else ("8192", "450MiB", 0.2495)
    command = [sys.executable, EXAMPLE, "--size", size, "--rows", "64", "--steps", "3", "--memory-limit", limit]
    done = subprocess.run(command, cwd=tmp_path, env=on_cpu, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and "Restarting worker" not in done.stderr, done.stderr
    grid, limit, found, theory = map(float, re.findall(r"\d+\.\d+", done.stdout))
    assert grid > limit and found == pytest.approx(theory, abs=1e-11) and theory < highest


def test_bad_requests(monkeypatch):
    with pytest.raises(TypeError, match="n_workers can be given only to start a new cluster"):
        cluster.dask_client("tcp://127.0.0.1:1", n_workers=2)
    with pytest.raises(ValueError, match="n_workers is a whole number"):
        cluster.dask_client(n_workers=-1)
    with pytest.raises(ValueError, match="a size such as"):
        cluster.dask_client(memory="lots")
    with pytest.raises(TypeError, match="mask"):
        cluster.dask_array(numpy.ma.ones(4))
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ClusterError, match=r'pip install "numweld\[dask\]"'):
        cluster.dask_client()
