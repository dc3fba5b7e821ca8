"""`numweld run --cupy`: scripts as CuPy's users write them, on the device under test."""

from pathlib import Path

from scripts.running import on_test_device, run, write

HERE = Path(__file__).parent


def _run(folder, script, *arguments, **variables):
    write(folder, {"script.py": script})
    done = run(folder, "--cupy", "script.py", *arguments, env=variables or on_test_device(folder))
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_results_with_no_axes_are_arrays(tmp_path):
    variables = on_test_device(tmp_path) | {"PYTHONPATH": HERE.parent}
    assert _run(tmp_path, (HERE / "cupy_calls.py").read_text(), **variables).split() == ["checked", "4"]


def test_arrays_devices_streams_and_pools(tmp_path):
    assert _run(tmp_path, (HERE / "cupy_anywhere.py").read_text()).split() == ["right"]


def test_what_only_cupy_has_shares_our_memory(gpu, tmp_path):
    assert _run(tmp_path, (HERE / "cupy_on_gpu.py").read_text()).split() == ["right"]


def test_the_cpu_names_what_needs_cuda(tmp_path):
    script = """
        import cupy, pytest
        twice = cupy.ElementwiseKernel("T x", "T y", "y = 2 * x")
        assert not cupy.cuda.is_available()
        with pytest.raises(RuntimeError, match="cupy.ElementwiseKernel needs CUDA"):
            twice(cupy.ones(3))
        with pytest.raises(ImportError, match="cupyx.jit needs CUDA"):
            import cupyx.jit
        with pytest.raises(AttributeError, match="numweld has no cupy.cuda.nvtx.*needs CUDA"):
            cupy.cuda.nvtx
        with pytest.raises(RuntimeError, match="cuda:1"):
            cupy.cuda.Device(1)
        print("right")
    """
    assert _run(tmp_path, script, NUMWELD_DEVICE="cpu").split() == ["right"]
