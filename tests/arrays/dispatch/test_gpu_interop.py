"""Sharing GPU memory with CuPy and torch, and what a fallback to the host costs."""

import logging

import numpy
import pytest
from oracle import LARGE, run_python

import numweld as np

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.fixture(params=["cupy.asarray", "cupy.from_dlpack", "torch.from_dlpack", "torch.as_tensor"])
def share(request):
    library, name = request.param.split(".")
    function = getattr(pytest.importorskip(library), name)
    return (lambda x: function(x, device="cuda")) if name == "as_tensor" else function


@pytest.mark.parametrize("n", [10, LARGE])
def test_others_share_our_memory(share, n):
    x = np.arange(n) * 2.0
    before = x + 1
    with np.profile() as profile:
        theirs = share(x[1:])
        theirs[0] = 50
        after = x + 1
        theirs[0] = 60
        x += 1
    assert profile.bytes_downloaded == 0
    assert (before[1], after[1], x[1], float(theirs[0])) == (3, 51, 61, 61)
    np.put(x, [2], 9)
    assert float(theirs[1]) == 9
    assert not numpy.asarray(x).flags.writeable


@pytest.mark.parametrize("take", ["asarray", "from_dlpack"])
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_we_share_others_memory(library, take):
    module = pytest.importorskip(library)
    theirs = module.ones((300, 400), **({"device": "cuda"} if library == "torch" else {}))
    x = getattr(np, take)(theirs.T)
    y = x * 2 + theirs.T
    x[1:] += 1
    theirs[0, 0] = 7
    assert (y[0, 0], x[0, 0], float(theirs[0, 1])) == (3, 7, 2)


def test_a_consumer_on_another_stream_waits_for_our_work(share):
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    with np.Stream(), torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        x = np.zeros(1 << 26)
        for _ in range(50):
            x = np.roll(x, 1) + np.roll(x, -1) * 0 + 1
        assert float(share(x)[-1]) == 50


def test_under_auto_a_small_array_is_host_memory_to_libraries_and_kernels_write_through():
    code = """
        import torch, numweld as np
        x = np.zeros(10)
        view = x[2:]
        torch.from_dlpack(x)[2] = 5
        source = 'extern "C" __global__ void f(double* a, double* b) { a[3] = 6; __threadfence(); b[2] = b[1] + 1; }'
        np.RawKernel(source, "f")(1, 1, (x, view))
        print(*view[:3], x.device)
    """
    assert run_python(code, NUMWELD_DEVICE="auto").split() == ["5.0", "6.0", "7.0", "cuda:0"]


def test_a_costly_fallback_is_counted_and_reported_with_its_line(caplog):
    x = np.arange(1 << 22) + 1.0
    with caplog.at_level(logging.WARNING, "numweld"), np.profile() as profile:
        assert np.trim_zeros(x).size == x.size
    assert profile.fallbacks == 1
    assert "trim_zeros" in caplog.text and f"{__file__}:" in caplog.text


def test_arrays_move_between_devices():
    x = np.arange(LARGE) + 1
    on_cpu = x.to_device("cpu")
    assert (x.device, on_cpu.device, (on_cpu * 2).device, (x + on_cpu).device) == ("cuda:0", "cpu", "cpu", "cuda:0")
    assert np.zeros(3, device="cpu").device == np.asarray([1], device="cpu").device == "cpu"
    assert on_cpu.to_device(x.device)[5] == 6


def test_a_read_only_gpu_array_stays_read_only():
    theirs = pytest.importorskip("cupy").ones(LARGE)
    interface = theirs.__cuda_array_interface__ | {"data": (theirs.data.ptr, True)}
    x = np.asarray(type("Frozen", (), {"__cuda_array_interface__": interface})())
    for write in ("x += 1", "x[0] = 2", "x[::2].fill(2)"):
        with pytest.raises(ValueError, match="read-only"):
            exec(write, {"x": x})
    assert x.sum() == float(theirs.sum()) == LARGE


def test_a_foreign_array_is_shared_on_its_own_gpu(monkeypatch):
    """With one GPU, the driver is made to say that the memory is on a second, which must then be the one asked for."""
    cupy, torch = pytest.importorskip("cupy"), pytest.importorskip("torch")
    last = torch.cuda.device_count() - 1
    theirs = torch.ones(LARGE, device=f"cuda:{last}")
    x = np.asarray(theirs)
    x += 1
    np.synchronize()
    assert x.device == f"cuda:{last}" and float(theirs.sum()) == 2 * LARGE
    monkeypatch.setattr(cupy.cuda.runtime, "pointerGetAttributes", lambda address: type("Found", (), {"device": 99}))
    with pytest.raises(np.errors.DeviceError, match="cuda:99"):
        np.asarray(theirs)


def test_a_small_operand_is_uploaded_once_until_it_changes():
    code = """
        import numweld as np
        x, b = np.ones((1024, 1024)), np.ones(1024)
        with np.profile() as profile:
            for step in range(20):
                x = x + b
                b[0] = 1 + (step >= 9)
        print(profile.bytes_uploaded // b.nbytes, x[0, 0], x[0, 1])
    """
    assert run_python(code, NUMWELD_DEVICE="auto").split() == ["2", "31.0", "21.0"]


def test_small_arrays_in_a_loop_of_large_work_stay_on_the_gpu_or_travel_together():
    code = """
        import numpy, numweld
        def program(np):
            points, centre, history = np.arange(300_000.0).reshape(-1, 3) % 7, np.ones(3), []
            for step in range(50):
                scale, shift = np.array([1.0, 2.0, step]), np.full(3, step % 4)
                centre = np.floor((points * scale + shift - centre).max(0) / 2)
                numweld.synchronize(centre)
                centre = centre % 5 + 1
                history.append(centre)
            return history
        with numweld.profile() as seen:
            history = program(numweld)
        print(seen.bytes_downloaded, numpy.array_equal(numweld.stack(history), program(numpy)))
    """
    assert run_python(code, NUMWELD_DEVICE="auto").split() == ["0", "True"]
