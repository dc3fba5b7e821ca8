"""A torch CUDA extension goes through build, index, install and import, and runs on this machine's GPU."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from wheels.harness import Environment, serving

from numweld.hardware import gpus
from numweld.hardware.software import cuda_compiler
from numweld.hardware.torch_build import installed_torch

TORCH, NVCC = installed_torch(), cuda_compiler()
pytestmark = pytest.mark.skipif(not (gpus.has_real_gpu() and TORCH and TORCH.cuda), reason="needs a GPU and CUDA torch")

LAUNCH = """
import torch, weld_axpy
x = torch.arange(1000.0, device="cuda")
y = torch.ones_like(x)
torch.ops.weld_axpy.axpy_(y, 2.0, x)
print(y.tolist() == [2.0 * i + 1 for i in range(1000)])
"""
ASK_TORCH = """
import json, torch
abi, gpu = torch.compiled_with_cxx11_abi(), torch.cuda.get_device_properties(0)
print(json.dumps([torch.__version__, torch.version.cuda, abi, gpu.name, f"{gpu.major}.{gpu.minor}"]))
"""


def passed(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


def test_an_extension_from_source_to_launch(tmp_path):
    major, minor = gpus.visible_gpus()[0].capability
    if NVCC is None or major == 7:
        pytest.skip("needs nvcc, and a GPU that cannot run sm_75")
    environment, house = Environment(tmp_path / "env"), tmp_path / "house"
    if Path("/usr/local/cuda/include").is_dir():  # torch's own guess is wrong where the nvcc on PATH is a wrapper.
        environment.env.setdefault("CUDA_HOME", "/usr/local/cuda")

    def build(arch):
        source = shutil.copytree(Path(__file__).parent / "extension", tmp_path / f"source{arch}")
        return passed(environment.wheels("build", source, "--arch", arch, "--out", house, CUDA_VISIBLE_DEVICES=""))

    with ThreadPoolExecutor(2 if os.cpu_count() > 2 else 1) as pool:
        wrong, right = pool.map(build, ("75", f"{major}{minor}"))
    passed(environment.wheels("index", house))

    report = json.loads(passed(environment.wheels("inspect", wrong, "--json")))
    assert (report["cubins"], report["ptx"], report["runs"]) == (["sm_75"], [], "no")
    assert (report["cuda"], report["cxx11abi"]) == ([NVCC.version[0]], TORCH.cxx11abi)
    refused = environment.wheels("install", "weld-axpy", "--from", wrong)
    assert (refused.returncode, list(environment.packages.glob("weld_axpy*"))) == (1, [])
    assert f"has no kernel image for {major}.{minor}" in refused.stderr

    # The refusal is right: put in by pip, that wheel fails on this GPU.
    passed(environment.run("-m", "pip", "install", "--no-deps", wrong))
    assert "no kernel image is available" in environment.run("-c", LAUNCH).stderr

    with serving(house) as server:
        installed = passed(environment.wheels("install", "weld-axpy", "--from", f"{server.url}/simple/"))
    assert installed == f"installed {Path(right).name}"
    report = json.loads(passed(environment.wheels("inspect", "weld_axpy", "--json")))
    assert (report["runs"], report["route"], report["warnings"]) == ("yes", "cubin", [])
    assert passed(environment.run("-c", LAUNCH)) == "True"


def test_doctor_agrees_with_torch(tmp_path):
    environment = Environment(tmp_path / "env")
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(environment.run, "-c", ASK_TORCH)
        doctor = environment.run("-m", "numweld", "doctor", "--json")
    report = json.loads(doctor.stdout)
    torch, gpu = report["torch"], report["gpus"][0]
    found = [torch["version"], torch["cuda"], torch["cxx11abi"], gpu["name"], gpu["capability"]]
    assert found == json.loads(passed(asked.result()))
    assert (report["problems"], report["kernels"], doctor.returncode) == ([], {"cpu": "ok", "cuda": "ok"}, 0)
