"""With its pack installed, a script's first run on a real GPU compiles nothing."""

import pytest
from scripts.packing import install, pack
from scripts.running import on_test_device, report, run, write

from numweld.hardware.gpus import has_real_gpu, visible_gpus

pytestmark = pytest.mark.skipif(not has_real_gpu(), reason="needs a GPU")

PLAIN = """
    import numpy as np

    getattr(np, "Device", None)  # so that work this short does not stay on NumPy
    u = np.random.default_rng(0).random((512, 512))
    for _ in range(3):
        u[1:-1, 1:-1] += 0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
    print(f"{u.sum():.3f}", np.bincount((u * 50).astype(int).ravel()).max())
"""
RAW = """
    import numpy as np

    x = np.arange(65536.0)
    twice = np.RawKernel("__global__ void twice(double* x) { x[blockIdx.x * 256 + threadIdx.x] *= 2; }", "twice")
    twice(256, 256, (x,))
    print(x.sum())
"""


@pytest.mark.parametrize(("script", "made_on"), [(PLAIN, "cpu"), (RAW, "auto")], ids=["made on the CPU", "on the GPU"])
def test_a_first_run_compiles_nothing(tmp_path, script, made_on):
    write(tmp_path, {"main.py": script})
    gpu = on_test_device(tmp_path) | {"NUMWELD_DEVICE": "auto"}
    arch = "{}{}".format(*visible_gpus()[0].capability)
    made = pack(tmp_path, "main.py", "--arch", arch, env=gpu | {"NUMWELD_DEVICE": made_on})
    install(tmp_path / made["wheel"], tmp_path / "packs")
    fresh = gpu | {"NUMWELD_CACHE_DIR": tmp_path / "fresh", "PYTHONPATH": tmp_path / "packs"}
    done = run(tmp_path, "--compare" if script is PLAIN else "--profile", "--json", "main.py", env=fresh)
    found = report(done)
    assert done.returncode == 0 and found["device"].startswith("cuda") and found["kernels"] > 0, done.stderr
    assert found["compiles"] == 0 and not (tmp_path / "fresh" / "kernels").exists(), done.stderr
    assert script is PLAIN or done.stdout == f"{65536.0 * 65535}\n"
