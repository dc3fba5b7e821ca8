"""`numweld pack` with no GPU: real NVRTC makes the pack, and a CUDA back end then asks it for the script's kernels."""

import json
import shutil
import sys

import pytest
from click.testing import CliRunner
from scripts.packing import install, pack
from scripts.running import NUMWELD, call, write

from numweld.cli._group import commands
from numweld.codegen import packs
from numweld.wheels.archs import Arch
from numweld.wheels.kernel_pack import write_pack

nvrtc = pytest.importorskip("numweld.codegen.cuda.nvrtc")

SCRIPT = """
    import sys
    import numpy as np

    x = np.arange(float(sys.argv[1]))
    print(np.sqrt(x * 3 + 1).sum())
"""
# Runs the script on the CPU, then plans its graphs for a GPU and fetches their binaries, as a first run there would.
FIRST_RUN = """
    import runpy, sys
    import numweld
    from numweld.codegen import targets
    from numweld.codegen.cuda.backend import CudaBackend
    from numweld.lazy import plan_cache
    from numweld.runtime.cpu.device import CpuDevice
    from numweld.scripts.subprocesses import redirected

    class Gpu(CpuDevice):
        def load(self, binary, name):
            assert binary.startswith(b"\\x7fELF") and name.encode() in binary

    redirected(".")
    runpy.run_path("My sums.py", run_name="__main__")
    gpu = Gpu()
    targets.backends[gpu] = CudaBackend(gpu, int(sys.argv[2]))
    with numweld.profile() as profile:
        for _, *graph in list(plan_cache.plans):
            plan_cache.new_plan((gpu, *graph))
    print(profile.compiles)
"""
RAW = {"source": "__global__ void one(int* x) { *x = 1; }", "name": "one", "options": ["--fmad=false"]}


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packed")
    write(folder, {"My sums.py": SCRIPT, "first_run.py": FIRST_RUN})
    made = pack(folder, "My sums.py", "--arch", "8.0,90", "--", "100000")
    assert made["archs"] == ["sm_80", "sm_90"] and made["wheel"].startswith("wheelhouse/numweld_pack_my_sums-")
    install(folder / made["wheel"], folder / "packs")
    return folder, made["kernels"]


@pytest.mark.parametrize(("arch", "is_served"), [(90, True), (86, True), (75, False)])
def test_a_first_run_compiles_only_for_other_gpus(packed, tmp_path, arch, is_served):
    folder, kernels = packed
    variables = {"NUMWELD_CACHE_DIR": tmp_path, "PYTHONPATH": folder / "packs"}
    done = call(folder, sys.executable, "first_run.py", "100000", str(arch), env=variables)
    assert done.stdout.split()[-1] == str(0 if is_served else kernels), done.stderr
    assert done.stderr.count("nothing for this GPU") == (not is_served)


@pytest.fixture
def raw_pack(tmp_path, monkeypatch):
    """An installed pack of one raw kernel, seen from this process with an empty cache."""
    shutil.unpack_archive(write_pack("raw", [RAW], [Arch(90)], tmp_path), tmp_path / "packs", "zip")
    monkeypatch.syspath_prepend(tmp_path / "packs")
    monkeypatch.setenv("NUMWELD_CACHE_DIR", str(tmp_path / "fresh"))
    packs._installed.cache_clear()
    yield tmp_path / "packs" / "numweld_pack_raw"
    packs._installed.cache_clear()


def compiles(**changes):
    import numweld
    from numweld.codegen.cuda import raw_kernels

    with numweld.profile() as profile:
        symbol, code = raw_kernels.binary(**RAW | changes, architecture=90)
    assert b"one" in symbol and code.startswith(b"\x7fELF")
    return profile.compiles


def change_manifest(folder, **changes):
    (folder / "pack.json").write_text(json.dumps(json.loads((folder / "pack.json").read_text()) | changes))


def test_another_minor_version_of_nvrtc_is_served_but_other_options_are_not(raw_pack, caplog):
    change_manifest(raw_pack, nvrtc=[nvrtc.version()[0], nvrtc.version()[1] + 1])
    assert compiles() == 0 and not caplog.text
    assert compiles(options=[]) == 1 and "lacks some" in caplog.text


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda folder: change_manifest(folder, generator="0" * 64), "another version of numweld"),
        (lambda folder: change_manifest(folder, format=2), "another version of numweld"),
        (lambda folder: change_manifest(folder, nvrtc=[99, 0]), "a later CUDA"),
        (lambda folder: change_manifest(folder, serves=None), "damaged"),
        (lambda folder: (folder / "pack.json").write_text("{"), "damaged"),
        (lambda folder: next(folder.glob("sm_90/*")).write_bytes(b"one\0\x7fELF"), "damaged"),
        (shutil.rmtree, "damaged"),
        (lambda folder: next(folder.parent.glob("*/entry_points.txt")).write_text("[a]\nb"), "cannot be read"),
    ],
)
def test_an_unusable_pack_is_ignored_with_one_note(raw_pack, caplog, spoil, said):
    spoil(raw_pack)
    assert compiles() == compiles(options=[]) == 1
    assert len(caplog.records) == 1 and said in caplog.text


def test_a_gpus_own_paths_and_workers_are_rehearsed(tmp_path):
    script = """
        import multiprocessing
        import numpy as np

        def work():
            x = np.arange(100_000) * 7919 % 1000
            print("counted", np.bincount(x).max(), np.median(x))

        if __name__ == "__main__":
            worker = multiprocessing.get_context("spawn").Process(target=work)
            worker.start()
            worker.join()
    """
    write(tmp_path, {"main.py": script})
    done = call(tmp_path, *NUMWELD, "pack", "main.py", "--arch", "90", env={"NUMWELD_DEBUG": 2})
    assert "counted 100 499.5" in done.stderr and "atomicAdd(totals" in done.stderr
    assert (tmp_path / done.stdout.strip()).is_file()


@pytest.mark.parametrize(("script", "said"), [("raise SystemExit(3)", "status 3"), ("print(1)", "used no kernel")])
def test_no_pack_is_made_of_nothing(tmp_path, script, said):
    write(tmp_path, {"main.py": script})
    done = call(tmp_path, *NUMWELD, "pack", "main.py", "--arch", "90")
    assert (done.returncode, done.stdout) == (1, "") and said in done.stderr and not list(tmp_path.glob("*/*.whl"))


@pytest.mark.parametrize(
    ("arch", "said"),
    [("T4", "not a GPU architecture"), ("90a", "ask for 90"), ("35", "cannot compile"), ("199", "cannot compile")],
)
def test_bad_architectures_are_refused_before_the_run(arch, said):
    result = CliRunner().invoke(commands, ["pack", __file__, "--arch", arch])
    assert result.exit_code == 1 and said in result.stderr
