"""`inspect` and `build` on what a real nvcc writes. No GPU is needed."""

import base64
import csv
import hashlib
import json
import subprocess
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.version import Version
from wheels.harness import wheels
from wheels.samples import TAGS, wheel, write_files

from numweld.hardware.software import cuda_compiler

NVCC = cuda_compiler()
pytestmark = pytest.mark.skipif(NVCC is None or NVCC.version < (12, 9), reason="needs nvcc 12.9 or newer")

KERNEL = (Path(__file__).parent / "extension" / "axpy.cu").read_text()
# A backend that takes its target from the environment, as real projects do, and starts faster than setuptools.
BACKEND = f"""
import os, pathlib, subprocess, sys
sys.path.append({str(Path(__file__).parents[1])!r})
from wheels.samples import wheel

def build_wheel(folder, *_, **__):
    arch = os.environ.get("IGNORING") or os.environ["CUDAARCHS"]
    library = pathlib.Path(folder, "axpy.o")
    pathlib.Path(os.environ.get("WRITING", "generated.h")).open("a").write(os.environ.get("TEXT", ""))
    code = f"-gencode=arch=compute_{{arch}},code=sm_{{arch}}"
    subprocess.run([{str(NVCC and NVCC.path)!r}, "-c", code, "axpy.cu", "-o", library], check=True)
    return wheel(folder, "axpy-2.0+abc123", {{"axpy.so": library.read_bytes()}}).name
"""
# setuptools does not rebuild an extension whose sources are older than it, whatever the target.
SETUP = f"""
import os, subprocess
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

class Build(build_ext):
    def build_extension(self, extension):
        path = self.get_ext_fullpath(extension.name)
        if not os.path.exists(path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            command = [{str(NVCC and NVCC.path)!r}, "-c", "-arch=sm_" + os.environ["CUDAARCHS"], "axpy.cu", "-o", path]
            subprocess.run(command, check=True)

setup(name="axpy", version="1", ext_modules=[Extension("axpy", [])], py_modules=[], cmdclass={{"build_ext": Build}})
"""


def nvcc(folder, *arguments):
    (folder / "axpy.cu").write_text(KERNEL)
    subprocess.run([NVCC.path, "-Xcompiler=-fPIC", "-Wno-deprecated-gpu-targets", *arguments], cwd=folder, check=True)


def inspect(path, arch):
    return json.loads(wheels("inspect", path, "--arch", arch, "--cuda", f"{NVCC.version[0]}.9", "--json").stdout)


def test_several_targets_in_one_library(tmp_path):
    codes = {"75": "sm_75", "80": "compute_80", "90a": "sm_90a", "100f": "[sm_100f,compute_100f]"}
    options = [f"-gencode=arch=compute_{arch},code={code}" for arch, code in codes.items()]
    nvcc(tmp_path, "-shared", "axpy.cu", "-o", "axpy.so", "-Xfatbin=-compress-all", *options)
    path = wheel(tmp_path, "axpy-1.0", {"axpy.so": (tmp_path / "axpy.so").read_bytes()})
    report = inspect(path, "7.5")
    assert (report["cubins"], report["ptx"]) == (["sm_75", "sm_90a", "sm_100f"], ["sm_80", "sm_100f"])
    assert (report["cuda"], report["uses_torch"]) == ([NVCC.version[0]], False)
    routes = {"7.0": None, "7.5": "cubin", "8.6": "ptx", "9.0": "cubin", "10.3": "cubin", "12.0": "ptx"}
    assert {gpu: inspect(path, gpu)["route"] for gpu in routes} == routes


@pytest.mark.parametrize("mode", ["none", "speed", "size"], ids=["plain", "lz4", "zstd"])
def test_the_empty_cubin_from_the_link_step_does_not_count(tmp_path, mode):
    compression = () if mode == "none" else ("-Xfatbin=-compress-all", f"--compress-mode={mode}")
    nvcc(tmp_path, "-c", "axpy.cu", "-gencode=arch=compute_89,code=sm_89", *compression)
    nvcc(tmp_path, "-shared", "axpy.o", "-o", "axpy.so", "-arch=sm_75", *compression)
    report = inspect(wheel(tmp_path, "axpy-1.0", {"axpy.so": (tmp_path / "axpy.so").read_bytes()}), "7.5")
    assert (report["cubins"], report["cuda"], report["runs"]) == (["sm_89"], [NVCC.version[0]], "no")


def test_a_source_file_without_kernels_does_not_need_its_ptx(tmp_path):
    (tmp_path / "host.cu").write_text("int answer() { return 42; }")
    nvcc(tmp_path, "-shared", "axpy.cu", "host.cu", "-o", "axpy.so", "-arch=sm_90")
    report = inspect(wheel(tmp_path, "axpy-1.0", {"axpy.so": (tmp_path / "axpy.so").read_bytes()}), "9.0")
    assert (report["ptx"], report["route"], report["warnings"]) == (["sm_90"], "cubin", [])


@pytest.fixture
def source(tmp_path):
    project = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    write_files(tmp_path / "my source", {"pyproject.toml": project, "backend.py": BACKEND, "axpy.cu": KERNEL})
    return tmp_path / "my source"


def build(source, archs):
    return wheels("build", source, "--arch", archs, "--out", source / "out", "--json")


def test_each_target_is_built_once_and_labelled(source):
    first = json.loads(build(source, "75").stdout)
    second = json.loads(build(source, "7.5,89").stdout)
    assert [result["status"] for result in first + second] == ["built", "skipped", "built"]
    for arch, result in zip((75, 89), second, strict=True):
        version = "2.0+cu{}{}.sm{}.abc123".format(*NVCC.version, arch)
        assert result["wheel"] == str(source / "out" / f"axpy-{version}-{TAGS}.whl")
        report = inspect(result["wheel"], arch)
        assert (report["version"], report["cubins"], report["runs"]) == (version, [f"sm_{arch}"], "yes")
        with zipfile.ZipFile(result["wheel"]) as archive:
            rows = list(csv.reader(archive.read(f"axpy-{version}.dist-info/RECORD").decode().splitlines()))
            assert [row[0] for row in rows] == archive.namelist()
            for name, digest, _ in rows[:-1]:
                assert base64.urlsafe_b64decode(digest[7:] + "=") == hashlib.sha256(archive.read(name)).digest()

    (source / "axpy.cu").write_text("this is not CUDA")
    kept = Path(first[0]["wheel"]).read_bytes()
    failed = build(source, "75")
    assert (failed.exit_code, Path(first[0]["wheel"]).read_bytes()) == (1, kept)
    assert "axpy.cu(1): error" in failed.stderr


def test_a_source_that_was_edited_during_its_build_is_built_again(source, monkeypatch):
    monkeypatch.setenv("WRITING", "axpy.cu")
    monkeypatch.setenv("TEXT", "// an edit")
    assert [json.loads(build(source, "75").stdout)[0]["status"] for _ in range(2)] == ["built", "built"]


def test_setuptools_does_not_reuse_the_last_targets_library(tmp_path):
    if not any(Version(found.version) >= Version("70.1") for found in metadata.distributions(name="setuptools")):
        pytest.skip("needs setuptools 70.1, the first to make a wheel by itself")
    write_files(tmp_path, {"setup.py": SETUP, "axpy.cu": KERNEL})
    results = json.loads(build(tmp_path, "75,80").stdout)
    assert [inspect(result["wheel"], "8.0")["cubins"] for result in results] == [["sm_75"], ["sm_80"]]


def test_a_project_that_ignores_the_target_is_caught(source, monkeypatch):
    monkeypatch.setenv("IGNORING", "75")
    result = build(source, "80")
    assert (result.exit_code, list(source.rglob("*.whl"))) == (1, [])
    assert "the build for sm_80 was discarded: its cubins are sm_75" in result.stderr


def test_bad_input_is_refused_before_any_build(source, tmp_path):
    assert "cannot build sm_35" in build(source, "75,35").stderr
    assert "not a GPU architecture" in build(source, "75,T4").stderr
    assert "not a Python project" in build(tmp_path, "75").stderr
    assert not (source / "out").exists()
