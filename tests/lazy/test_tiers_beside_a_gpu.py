"""Beside a GPU too, work starts on NumPy. CUDA starts only for work that pays for it."""

import sys

import pytest
from leases.machine import Machine
from scripts.running import NUMWELD, call, on_test_device, run, write

from numweld.hardware.gpus import has_real_gpu
from numweld.scripts.early_start import is_harmless

STEPS = """
    import sys
    import numpy as np

    x = np.linspace(0, 1, 1_000_000)
    for step in range(int(sys.argv[1])):
        x = np.sin(x) * 0.5 + np.sqrt(x)
    print(float(x.sum()).hex(), "numweld.runtime.cuda.device" in sys.modules)
"""

ON_A_SIMULATED_GPU = """
    import sys
    from numweld.runtime import selection
    from numweld.runtime.cpu.dry_run import DryRunDevice
    from numweld.scripts import in_process

    selection.replace_cpu(DryRunDevice(lambda source: None))
    in_process.run_if_possible(sys.argv[1:])
"""


def beside_a_gpu(folder, *arguments):
    variables = on_test_device(folder) | {"NUMWELD_DEVICE": "auto", "NUMWELD_DEBUG": "1"}
    if has_real_gpu():
        done = run(folder, *arguments, env=variables)
    else:
        pytest.importorskip("cuda.bindings")
        write(folder, {"simulated.py": ON_A_SIMULATED_GPU})
        done = call(folder, sys.executable, "simulated.py", *arguments, env=variables)
    assert done.returncode == 0, done.stderr
    return done


def test_a_second_of_large_work_has_numpys_bits_and_starts_no_cuda(tmp_path):
    write(tmp_path, {"steps.py": STEPS})
    done = beside_a_gpu(tmp_path, "steps.py", "15")
    assert done.stdout == call(tmp_path, sys.executable, "steps.py", "15").stdout and "fuses" not in done.stderr


def test_a_long_loop_goes_to_the_gpu_and_stays(tmp_path):
    write(tmp_path, {"steps.py": STEPS})
    done, wanted = beside_a_gpu(tmp_path, "steps.py", "80"), call(tmp_path, sys.executable, "steps.py", "80")
    assert done.stderr.count("fuses large work") == 1 and "back to NumPy" not in done.stderr
    total, has_started = done.stdout.split()
    assert float.fromhex(total) == pytest.approx(float.fromhex(wanted.stdout.split()[0]), rel=1e-13)
    assert has_started == str(has_real_gpu())


def test_small_steps_over_large_arrays_bring_them_back(tmp_path):
    source = """
        import numpy as np

        np.empty(1 << 28, bool)
        grid, total = (np.arange(1 << 22) % 7).reshape(2048, 2048), 0
        for k in range(2000):
            grid[k] += grid[k - 1] % 5
            total += int(grid[k].max()) + len(repr(k))
        print(total, (grid * 3)[::97, 5])
    """
    write(tmp_path, {"rows.py": source})
    done = beside_a_gpu(tmp_path, "rows.py")
    assert done.stdout == call(tmp_path, sys.executable, "rows.py").stdout
    fused, back, rest = done.stderr.partition("back to NumPy")
    assert " runs " in fused and back and rest.count("launch") < 5 and "ran on the host" not in rest


NAMED = """
    import sys, {}
    import numpy as np

    x, count = np.linspace(0, 1, int(sys.argv[1])).reshape(8, -1), 0
    for step in range(int(sys.argv[2])):
        x[step % 8] = x[step % 7] * 0.5 + 1
        count += int(x[step % 5].max())
    print(count, x.max())
"""

NAMING_A_SIMULATED_GPU = """
    import sys
    from numweld.runtime import selection
    from numweld.runtime.cpu.dry_run import DryRunDevice
    from numweld.scripts import tiering
    from numweld.scripts.redirect import Redirect

    selection.replace_cpu(DryRunDevice(lambda source: None))
    tiering.begin(on_numpy=False)
    Redirect(".")
    import numweld
    from numweld.arrays.dispatch import policy

    numweld.zeros
    policy.configure(all_on_device=True)
    del sys.argv[0]
    exec(open(sys.argv[0]).read())
"""


@pytest.mark.parametrize(
    ("size", "steps", "library", "leaves"),
    [(800, 50, "sys", False), (800, 9000, "sys", True), (800, 9000, "cuda", False), (1 << 23, 300, "sys", False)],
)
def test_small_work_leaves_a_named_gpu_once_that_has_cost_much(tmp_path, size, steps, library, leaves):
    write(tmp_path, {"named.py": NAMED.format(library), "simulated.py": NAMING_A_SIMULATED_GPU})
    arguments, variables = ("named.py", str(size), str(steps)), on_test_device(tmp_path) | {"NUMWELD_DEBUG": "1"}
    if has_real_gpu():
        done = run(tmp_path, *arguments, env=variables | {"NUMWELD_DEVICE": "cuda"})
    else:
        pytest.importorskip("cuda.bindings")
        done = call(tmp_path, sys.executable, "simulated.py", *arguments, env=variables)
    assert done.stdout == call(tmp_path, sys.executable, *arguments).stdout
    assert done.stderr.count("the GPU is slower than NumPy at") == leaves
    before, _, after = done.stderr.partition("the GPU is slower")
    assert before.count(" runs ") >= min(steps, 1000) and after.count(" runs ") < 20


@pytest.fixture
def without_cuda(tmp_path, monkeypatch):
    """Runs a script on a machine whose driver shows a GPU, and whose CuPy cannot be loaded."""
    if has_real_gpu():
        pytest.skip("the real driver would answer")
    pytest.importorskip("cuda.bindings")
    write(tmp_path / "packages", {"cupy.py": "raise ImportError('no libcuda')"})
    path = {"PYTHONPATH": ":".join([str(tmp_path / "packages"), *filter(None, sys.path)])}
    with Machine(tmp_path, monkeypatch) as machine:
        machine.simulate("gpu GPU-a H100 80000000000")

        def run(source):
            write(tmp_path, {"script.py": source})
            return machine.run(*NUMWELD, "run", tmp_path / "script.py", env=path)

        yield run


def test_arrays_outlive_a_gpu_that_does_not_start(without_cuda):
    done = without_cuda("""
        import sys
        import numpy as np

        x = np.arange(100_000) * 2
        print(x.sum(), file=sys.stderr)
        y = np.broadcast_to(x[:4096], (1 << 16, 4096)).sum(axis=0)
        print(y[5], (x + 1).sum(), np.Device())
    """)
    assert done.stdout == f"{10 << 16} 10000000000 cpu\n", done.stderr
    assert done.stderr.index("9999900000") < done.stderr.index("numweld is using the CPU")


def test_a_fork_after_large_work_goes_on_with_the_cpu(without_cuda):
    done = without_cuda("""
        import os
        import numpy as np

        x = np.arange(100_000) * 2
        if not os.fork():
            print((x + 1).sum(), np.Device(), flush=True)
            os._exit(0)
        os.wait()
    """)
    assert (done.stdout, done.stderr) == ("10000000000 cpu\n", "numweld: using cuda:0 (H100)\n")


def test_numpy_is_not_loaded_before_the_script_can_set_its_threads(without_cuda):
    assert without_cuda("import sys; print('numpy' in sys.modules)").stdout == "False\n"


@pytest.mark.parametrize(
    ("source", "starts_early"),
    [
        ("import numpy as np, time\nfrom scipy.linalg import lu", True),
        ("import time", False),
        ("import numpy, os", False),
        ("import numpy\ndef main():\n    from multiprocessing import Pool", False),
        ("import numpy\nfrom . import other", False),
        ("import numpy, json", False),  # the script's folder has its own
        ("import numpy(", False),
    ],
)
def test_a_named_gpu_starts_early_only_for_a_script_that_cannot_fork(tmp_path, source, starts_early):
    write(tmp_path, {"script.py": source, "json.py": ""})
    assert is_harmless(str(tmp_path / "script.py")) == starts_early
