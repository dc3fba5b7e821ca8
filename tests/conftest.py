"""One suite serves both devices: it runs on whichever NUMWELD_DEVICE names."""

import functools
import os
import tempfile

import pytest


def pytest_configure(config):
    """Every plan is verified. Kernels and the job history go to folders that only this run's processes share."""
    os.environ.setdefault("NUMWELD_VERIFY", "1")
    state = tempfile.TemporaryDirectory(prefix="numweld-tests-")
    config.add_cleanup(state.cleanup)
    os.environ["XDG_STATE_HOME"] = state.name
    if "NUMWELD_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory(prefix="numweld-tests-")
        config.add_cleanup(folder.cleanup)
        os.environ["NUMWELD_CACHE_DIR"] = folder.name


def _with_fuse(value):
    from numweld.arrays.dispatch import policy
    from numweld.control.waiting import synchronize

    with pytest.MonkeyPatch.context() as patch:
        synchronize()
        patch.setenv("NUMWELD_FUSE", value)
        policy.configure()
        yield value
    policy.configure()


@pytest.fixture
def fused():
    """Even the smallest arrays go through generated kernels."""
    yield from _with_fuse("always")


@pytest.fixture
def unfused():
    yield from _with_fuse("never")


@pytest.fixture(params=["auto", "always"])
def either_way(request):
    yield from _with_fuse(request.param)


@pytest.fixture
def new_plans():
    """A function that forgets every plan, and gives the dict in which later ones are kept."""
    from numweld.lazy import plan_cache, replay

    def forget():
        replay.replays.clear()
        plan_cache.plans.clear()
        return plan_cache.plans

    return forget


@pytest.fixture
def gpu():
    import numweld

    if numweld.Device().kind != "cuda":
        pytest.skip("needs a GPU")


@functools.cache
def _dry_run_device():
    from numweld.runtime.cpu.dry_run import DryRunDevice

    return DryRunDevice(lambda source: None)


@pytest.fixture
def as_on_gpu():
    """The GPU, or else a CPU that takes a GPU's paths, as the default device."""
    import numweld
    from numweld._native import config
    from numweld.runtime import selection

    numweld.synchronize()
    if numweld.Device().kind == "cuda":
        yield selection.current_stream().device
        return
    pytest.importorskip("cuda.bindings")
    device = _dry_run_device()
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(selection._devices, "cpu", device)
        patch.setattr(selection, "_default", device)
        patch.setattr(selection.current, "stream", device.default_stream)
        patch.setattr(config, "default_device", device)
        patch.setattr(config, "default_is_host", False)
        yield device
        numweld.synchronize()
