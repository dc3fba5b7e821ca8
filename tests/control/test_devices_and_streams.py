"""Devices, streams and events, which work the same on the CPU and on a GPU."""

import os
import subprocess
import sys
import threading

import pytest
from oracle import LARGE

import numweld as np
from numweld.arrays.core import residency
from numweld.errors import DeviceError


def test_listing_and_properties():
    devices = np.Device.list()
    assert devices[0] == "cpu" and np.Device() in devices
    assert np.Device().properties["memory"] > 1e8
    assert np.ones(3).device == np.ones(LARGE).device == np.Device()


def test_a_missing_device_is_an_error():
    with pytest.raises(DeviceError, match="cuda:99"):
        np.Device(99)
    with pytest.raises(ValueError, match="'tpu'"):
        np.zeros(3, device="tpu")
    command = [sys.executable, "-c", "import numweld; numweld.ones(3)"]
    done = subprocess.run(command, env=os.environ | {"NUMWELD_DEVICE": "cuda:99"}, capture_output=True, text=True)
    assert "DeviceError: cuda:99 was asked for" in done.stderr


def test_arrays_of_two_gpus_cannot_be_mixed():
    """Only the rule is tried, on storages that name two GPUs."""
    arrays = [np.random.device_rng(0).random(4) for _ in range(2)]
    np.synchronize()
    for number, x in enumerate(arrays):
        x._storage.device = type("Gpu", (), {"is_host": False, "name": f"cuda:{number}"})()
    with pytest.raises(DeviceError, match=r"both cuda:0 and cuda:1.*to_device"):
        arrays[0] + arrays[1]
    assert residency.device_of(arrays[1:]).name == "cuda:1"


def test_the_current_device_and_stream_are_per_thread():
    default, seen = np.Stream.current(), []
    with np.Device("cpu"), np.Stream() as stream:
        thread = threading.Thread(target=lambda: seen.append(np.Stream.current()))
        thread.start()
        thread.join()
        assert np.Stream.current() == stream != default
        assert np.zeros(LARGE).device == "cpu"
    assert seen == [default] and np.Stream.current() == default


def _slow(x, steps):
    for _ in range(steps):
        x = np.roll(x, 1) + np.roll(x, -1) * 0 + 1
    return x


def test_arrays_pass_between_streams():
    first, second = np.Stream(), np.Stream()
    n = 1 << (24 if np.Device().kind == "cuda" else 16)
    for _ in range(3):
        with first:
            x = _slow(np.zeros(n), 20)
        with second:
            y = _slow(x, 20) + x
        del x
        with first:
            reused = _slow(np.full(n, -1000.0), 2)  # it may take the memory of x
        assert (y.min(), y.max(), reused.max()) == (60, 60, -998)


def test_events_follow_pending_work():
    stream, other = np.Stream(), np.Stream()
    with np.profile() as profile, stream:
        start = np.Event().record()
        x = _slow(np.zeros(LARGE), 3)
        end = stream.record()
        assert profile.kernels
    other.wait(end)
    other.wait(stream)
    other.synchronize()
    assert end.done and stream.done and end.seconds_since(start) > 0 and x[0] == 3
    with pytest.raises(DeviceError, match="recorded"):
        np.Event().seconds_since(start)


def test_foreign_streams(gpu):
    cupy, torch = pytest.importorskip("cupy"), pytest.importorskip("torch")
    for theirs in (cupy.cuda.Stream(non_blocking=True), torch.cuda.Stream()):
        with np.Stream.from_external(theirs) as stream:
            x = _slow(np.zeros(1 << 24), 20)
        theirs.synchronize()
        assert stream.done and x[0] == 20
