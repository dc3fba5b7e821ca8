import json
import os
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from packaging.version import Version
from wheels.harness import Environment
from wheels.samples import elf, fatbin, torch_files, write_files

from numweld.hardware.gpus import Driver, Gpu
from numweld.hardware.software import Library
from numweld.hardware.torch_build import TorchBuild
from numweld.wheels.binaries import Binary
from numweld.wheels.diagnosis import diagnose
from numweld.wheels.fatbin import read_modules
from numweld.wheels.survey import Survey

PIP = f"{shlex.quote(sys.executable)} -m pip"
CUDA_12 = f'{PIP} install "cupy-cuda12x[ctk]" "cuda-bindings==12.*"'
CUDA_13 = f'{PIP} install "cupy-cuda13x[ctk]" "cuda-bindings==13.*"'

MEND = "mend that file, or ask whoever looks after this machine to"


@pytest.fixture
def environment(tmp_path):
    environment = Environment(tmp_path / "env")
    environment.env = {
        name: value for name, value in environment.env.items() if not name.startswith(("COLAB", "KAGGLE"))
    }
    environment.env |= {"CUDA_VISIBLE_DEVICES": "", "NUMWELD_DEVICE": "", "NUMWELD_CACHE_DIR": str(tmp_path / "cache")}
    return environment


def doctor(environment, *options, **env):
    result = environment.run("-m", "numweld", "doctor", "--json", *options, **env)
    report = json.loads(result.stdout)
    assert result.returncode == bool(report["problems"])
    return report


def test_the_kernel_runs_on_the_cpu(environment):
    report = doctor(environment)
    assert report["kernels"] == {"cpu": "ok"}
    assert report["python"]["executable"] == str(environment.python)
    assert not [problem for problem in report["problems"] if "GPU" not in problem["problem"]]


def test_software_is_read_without_importing_it(environment, tmp_path):
    files = {f"torch/{name}": data for name, data in torch_files().items()}
    files |= {"torch/__init__.py": "raise SystemExit(9)", "nvidia/cublas/lib/libcublas.so.11": elf()}
    files["cupy_cuda12x-14.1.dist-info/METADATA"] = "Name: cupy_cuda12x\nVersion: 14.1\n"
    write_files(environment.packages, files)
    inventory = tmp_path / "gpus.json"
    inventory.write_text('[{"uuid": "GPU-a", "name": "Tesla T4", "memory": "16GB", "capability": "7.5"}]')
    env = {"NUMWELD_INVENTORY": str(inventory), "COLAB_RELEASE_TAG": "1", "KAGGLE_KERNEL_RUN_TYPE": "Batch"}
    text = environment.run("-m", "numweld", "doctor", **env).stdout
    assert "Notebook        Kaggle\n" in text
    assert "0: Tesla T4, compute capability 7.5, 16 GB, hidden by CUDA_VISIBLE_DEVICES\n" in text
    assert "torch           2.4.0+cu121, CUDA 12.1, cxx11abi=False\n" in text
    assert "cublas 11" in text
    assert "cupy-cuda12x 14.1" in text


@pytest.mark.parametrize(
    ("library", "outcome"),
    [
        ("raise ImportError('libLLVM is missing')", "libLLVM is missing"),
        ("import os, signal; os.kill(os.getpid(), signal.SIGKILL)", "it crashed: Killed"),
        ("import threading; threading.Event().wait()", "it did not finish in 1 s"),
    ],
)
def test_a_broken_library_cannot_take_doctor_down(environment, library, outcome):
    write_files(environment.packages, {"llvmlite/__init__.py": library})
    report = doctor(environment, "--timeout", "1" if "finish" in outcome else "60")
    assert outcome in report["kernels"]["cpu"]
    assert "llvmlite" in report["problems"][0]["fix"]


def test_bad_settings_are_problems_and_do_not_stop_the_kernel(environment):
    report = doctor(environment, NUMWELD_THREADS="many", NUMWELD_DEVICE="cuda", NUMWELD_INVENTORY=os.devnull)
    fixes = [problem["fix"] for problem in report["problems"]]
    assert fixes == ["unset NUMWELD_THREADS", MEND, "unset NUMWELD_DEVICE"]
    assert report["kernels"] == {"cpu": "ok"}


def test_what_would_stop_a_lease_is_a_problem(environment, tmp_path):
    write_files(tmp_path, {"leases": "", "gpus.json": '[{"uuid": "GPU-a"},]', "limits.toml": 'timeuot = "2h"'})
    files = {"NUMWELD_LEASE_DIR": "leases", "NUMWELD_INVENTORY": "gpus.json", "NUMWELD_LIMITS": "limits.toml"}
    report = doctor(environment, "--timeout", "2m", **{name: str(tmp_path / file) for name, file in files.items()})
    inventory, folder, limits = report["problems"]
    assert "is not JSON" in inventory["problem"] and "line 1 column" in inventory["problem"]
    assert "is not a folder" in folder["problem"] and "NUMWELD_LEASE_DIR" in folder["fix"]
    assert "unknown key 'timeuot'" in limits["problem"]
    assert inventory["fix"] == limits["fix"] == MEND


def machine(capability=(9, 0), newest=(13, 0), cuda=13, **changes):
    """A healthy GPU machine, but for `changes`."""
    gpus = [Gpu(0, "GPU-a", "a GPU", None, capability)]
    healthy = Survey(
        gpus,
        gpus,
        Driver("1.0", newest),
        libraries=[Library(name, cuda, Path(name)) for name in ("cublas", "nvrtc")],
        packages={f"cupy-cuda{cuda}x": "14.2.0", "cuda-bindings": f"{cuda}.0.1"},
        kernels={"cpu": "ok", "cuda": "ok"},
    )
    return replace(healthy, **changes)


def torch(cuda, cubins=(90,)):
    code = fatbin(cubins)
    kernels = Binary("libtorch_cuda.so", tuple(read_modules(code, 0, len(code))), (), frozenset(), frozenset())
    return {"torch": TorchBuild(Version("2.9.0"), cuda, True), "torch_kernels": kernels}


@pytest.mark.parametrize("survey", [Survey(), machine(), machine(**torch((12, 8))), machine((6, 0), cuda=12)])
def test_healthy_machines(survey):
    assert diagnose(survey) == []


@pytest.mark.parametrize(
    ("survey", "problem", "fix"),
    [
        (Survey(notebook="Colab"), "Colab notebook has no GPU", "Change runtime type"),
        (Survey(has_card=True), "no driver answers", "ubuntu-drivers install"),
        (Survey(has_card=True, in_container=True), "container was not given", "--gpus all"),
        (machine(visible=[]), "hides every GPU", "unset CUDA_VISIBLE_DEVICES"),
        (machine(newest=(11, 4)), "needs version 525.60.13", "ubuntu-drivers install"),
        (machine((3, 7)), "does not support a 3.7 GPU", "NUMWELD_DEVICE=cpu"),
        (machine(packages={}), "CuPy is not installed", CUDA_13),
        (machine(packages={}, newest=(12, 4)), "CuPy is not installed", CUDA_12),
        (machine(packages={}, **torch((12, 8))), "CuPy is not installed", CUDA_12),
        (machine((6, 0)), "cannot be used with a 6.0 GPU", f"uninstall -y cupy-cuda13x && {CUDA_12}"),
        (machine(newest=(12, 4)), "with a driver for CUDA 12.4", f"uninstall -y cupy-cuda13x && {CUDA_12}"),
        (machine(packages={"cupy-cuda13x": "14.0"}), "cuda-bindings is not installed", CUDA_13),
        (machine(packages={"cupy-cuda13x": "14.0", "cuda-bindings": "12.9"}), "cuda-bindings for CUDA 12", CUDA_13),
        (machine(packages={"cupy-cuda13x": "13.6", "cuda-bindings": "13.0"}), "14 or newer", "[ctk]>=14"),
        (machine(packages={"cupy-cuda12x": "14", "cupy-cuda13x": "14"}), "overwrite", "-y cupy-cuda12x cupy-cuda13x"),
        (machine(libraries=[]), "cublas and nvrtc could not be found", CUDA_13),
        (machine(kernels={"cuda": "it crashed"}), "failed on the GPU: it crashed", "--force-reinstall"),
        (machine(kernels={"cuda": "it did not finish in 60 s"}), "did not finish", "numweld ps"),
        (machine(**torch(None)), "built without CUDA", "--torch-backend cu130"),
        (machine(newest=(12, 8), cuda=12, **torch((13, 0))), "supports up to 12.8", "--torch-backend cu128"),
        (machine((6, 0), cuda=12, **torch((12, 8), (75, 90))), "no kernel image for 6.0", "--torch-backend cu126"),
    ],
)
def test_each_problem_has_its_fix(survey, problem, fix, monkeypatch):
    monkeypatch.setattr("numweld.wheels.diagnosis.has_pip", lambda: True)  # Without it, the fixes use uv.
    (found,) = diagnose(survey)
    assert problem in found.problem
    assert fix in found.fix
