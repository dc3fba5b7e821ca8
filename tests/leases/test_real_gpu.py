"""NVML, `ps`, budgets and torch on a real GPU that nothing else is computing on. Run these without `-n`.

CUDA is started only in child processes. Each test has its own lease folder, and uses the first visible GPU.
"""

import importlib.util
import json
import os
import subprocess
import sys

import pytest
from leases.machine import LEASE, NUMWELD, PATIENCE, ActorError, Machine, until

from numweld.hardware import nvml
from numweld.hardware.gpus import driver, has_real_gpu
from numweld.hardware.visibility import _PRINT_UUIDS, select

pytestmark = pytest.mark.skipif(not has_real_gpu(), reason="needs an NVIDIA GPU")
needs_torch = pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="needs torch")

GB = 10**9
TORCH_JOB = "import torch\nx = torch.ones(2**30, device='cuda:0')\nx[:1000].sum().item()"  # 4 GiB


@pytest.fixture
def gpu():
    return select(nvml.real_gpus())[0]


@pytest.fixture
def machine(gpu, tmp_path, monkeypatch):
    for name in ("NUMWELD_DEVICE", "NUMWELD_MEMORY_LIMIT"):
        monkeypatch.delenv(name, raising=False)
    before = len(nvml.compute_processes(gpu) or ())
    with Machine(tmp_path, monkeypatch) as machine:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", gpu.uuid)
        yield machine
    until(lambda: len(nvml.compute_processes(gpu) or ()) <= before, 30)


def ps(machine, gpu):
    result = machine.run(*NUMWELD, "ps", "--json")
    assert result.returncode == 0, result.stderr
    return next(row for row in json.loads(result.stdout)["gpus"] if row["uuid"] == gpu.uuid)


def large(processes):
    """Leaves out this process, which other tests may have given a context."""
    return [process for process in processes or () if process["memory"] > 4 * GB and process["pid"] != os.getpid()]


def test_nvml_agrees_with_nvidia_smi(gpu):
    query = "--query-gpu=index,name,memory.total,compute_cap,driver_version"
    command = ["nvidia-smi", f"--id={gpu.uuid}", query, "--format=csv,noheader,nounits"]
    index, name, mebibytes, capability, version = subprocess.check_output(command, text=True).strip().split(", ")
    assert (gpu.index, gpu.name, "{}.{}".format(*gpu.capability)) == (int(index), name, capability)
    assert abs(gpu.memory / 2**20 - int(mebibytes)) <= 1
    assert driver().version == version and driver().cuda >= (11, 0)


@pytest.mark.parametrize(
    "spelling", ["", "-1", "0", " 0", "0,", "0,-1,0", "0,99", "99,0", "0,0", "0gpu", "{uuid}", "{uuid:.12}", "GPU-zz"]
)
def test_visibility_agrees_with_cuda(gpu, monkeypatch, spelling):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", spelling.format(uuid=gpu.uuid))
    by_cuda = subprocess.run([sys.executable, "-c", _PRINT_UUIDS], capture_output=True, text=True)
    assert not by_cuda.stderr
    assert [each.uuid[4:].replace("-", "") for each in select(nvml.real_gpus())] == by_cuda.stdout.split()


@needs_torch
def test_a_torch_job_runs_under_a_lease(machine, gpu):
    job = machine.actor(*LEASE, "--name", "trainer", "--")
    assert job(TORCH_JOB) == 1000
    assert job("torch.cuda.device_count(), str(torch.cuda.get_device_properties(0).uuid)") == [1, gpu.uuid[4:]]
    assert job("with acquire('worker') as held: pass\nheld") == ["cuda:0"]

    row = ps(machine, gpu)
    assert [holder["name"] for holder in row["holders"]] == ["trainer"], row
    assert row["memory_used"] > 4 * GB and 0 <= row["load"] <= 100, row
    assert not large(row["unleased"]), row
    assert "trainer" in machine.run(*NUMWELD, "ps").stdout
    refused = machine.run(*LEASE, "--", "true")
    assert refused.returncode == 1 and 'held by "trainer"' in refused.stderr, refused.stderr

    waiter = machine.actor()
    waiter.send("acquire('next', wait=30)")
    os.kill(job("os.getpid()"), 9)
    assert waiter.answer() == ["cuda:0"]


@needs_torch
def test_unleased_use_is_shown_and_passed_over(machine, gpu):
    squatter, other = machine.actor(), machine.actor()
    assert squatter(TORCH_JOB) == 1000
    row = ps(machine, gpu)
    assert row["holders"] == [] and large(row["unleased"]), row
    with pytest.raises(ActorError, match="busy with unleased process"):
        other("acquire('polite')")
    assert machine.run(*LEASE, "--share", "--", "true").returncode == 0
    assert squatter("acquire('its own use')") == ["cuda:0"]


@needs_torch
def test_a_living_process_gives_its_gpu_back(machine, gpu):
    notebook, other = machine.actor(), machine.actor()
    assert notebook(f"held = acquire('notebook')\n{TORCH_JOB}") == 1000
    notebook("del x\ntorch.cuda.empty_cache()\nheld.release()")
    assert other("acquire('next', wait=5)") == ["cuda:0"]


@pytest.mark.parametrize("inherited", [True, False])
def test_the_pool_keeps_to_the_budget(machine, gpu, inherited):
    wrapper = [*LEASE, "--memory", "500MB", "--"] if inherited else []
    job = machine.actor(*wrapper, env={"NUMWELD_DEVICE": "cuda"})
    job("import numpy, numweld as np\nNone")
    if not inherited:
        job("held = np.lease('job', memory='500MB')\nheld.__enter__()\nNone")
    assert job("memory_budget(0)") == 500 * 10**6
    assert job("small = np.array(numpy.ones(10**7))\nfloat(small.sum())") == 10**7  # 80 MB
    with pytest.raises(ActorError, match=r"^OutOfMemoryError"):
        job("float(np.array(numpy.ones(10**8)).sum())")  # 800 MB
    assert job("float((small + 1).sum())") == 2 * 10**7

    sharer = machine.run(*LEASE, "--memory", "1GB", "--", "true")
    assert sharer.returncode == 0, sharer.stderr


@pytest.mark.parametrize(
    ("module", "allocate", "error"),
    [
        ("cupy", "float(cupy.ones({}, 'float32').sum())", "OutOfMemoryError"),
        ("jax", "float(jax.numpy.ones({}, 'float32').sum())", "RESOURCE_EXHAUSTED"),
    ],
)
def test_other_allocators_keep_to_the_budget(machine, module, allocate, error):
    if importlib.util.find_spec(module) is None:
        pytest.skip(f"needs {module}")
    job = machine.actor(*LEASE, "--memory", "2GB", "--")
    assert job(f"import {module}\n{allocate.format(10**6)}") == 10**6
    with pytest.raises(ActorError, match=error):
        job(allocate.format(10**9))  # 4 GB


def test_a_busy_job_is_left_alone_and_an_idle_one_is_ended(machine, gpu):
    pytest.importorskip("cupy")
    job = machine.actor(*LEASE, "--idle-timeout", "15", "--", stderr=subprocess.PIPE)
    job("import cupy, time\nx = cupy.ones(10**8)\nNone")
    job("end = time.time() + 18\nwhile time.time() < end: float(x.sum())\nNone")
    (holder,) = until(lambda: [each for each in ps(machine, gpu)["holders"] if each["idle"] > 1], 12)
    assert holder["memory_used"] is None or holder["memory_used"] > 0.8 * GB  # A container cannot tell.
    assert job.process.wait(PATIENCE) == 124
    assert "will be ended in" in job.process.stderr.read()


def test_a_child_forked_after_a_lease_can_use_the_gpu(machine):
    script = """
import os, numweld as np
with np.lease("parent"):
    if not os.fork():
        print(np.Device().kind, (np.ones(10**6) * 2).sum(), flush=True)
        os._exit(0)
    os.wait()
"""
    done = machine.run(sys.executable, "-c", script)
    assert done.stdout == "cuda 2000000.0\n", done.stderr
