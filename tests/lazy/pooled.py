"""Forks with arrays on a GPU, or else on a CPU device that takes a GPU's paths and, like one, is lost to a child."""

import multiprocessing
import os
import subprocess
from concurrent.futures import ProcessPoolExecutor

import numpy
import pytest

import numweld as np
from numweld import cgroups
from numweld.runtime import selection
from numweld.runtime.cpu.dry_run import DryRunDevice

PARENT = os.getpid()


def enter(stream):
    if os.getpid() != PARENT:
        raise np.errors.DeviceError("This process was forked.")
    return stream


if np.Device().kind == "cpu":
    stand_in = DryRunDevice(lambda source: None)
    stand_in.name, stand_in.is_usable = "cuda:0", lambda: os.getpid() == PARENT
    type(stand_in.default_stream).__enter__ = enter
    selection._default = selection._devices["cuda:0"] = stand_in
    np.Device("cuda:0").use()

host = numpy.arange(200_000.0)
stored = np.arange(200_000.0) * 2
np.synchronize(stored)
view, pending, selected = stored[::-2], stored + 1, stored[stored < 10]
lent = stored * 3
if selection.current_stream().device.kind == "cuda":
    assert lent.__cuda_array_interface__


def work(k):
    view[0] = -k  # a worker's writes are its own, and reach the array under the view
    found = (pending * k).max(), stored[-1], selected.sum(), (lent - k).min(), np.ones(70_000).sum()
    return [float(x) for x in found], str(stored.device), str((pending + 1).device)


def wanted(k):
    return [(2 * host[-1] + 1) * k, -k, 20, -k, 70_000], "cpu", "cpu"


with np.profile() as seen:
    subprocess.run(["true"], check=True)
    subprocess.run(["true"], check=True, preexec_fn=os.setsid)
    os.spawnlp(os.P_WAIT, "true", "true")
assert seen.bytes_downloaded == 0

context = multiprocessing.get_context("fork")
with np.profile() as seen, context.Pool(3) as pool:
    assert pool.map(work, [1, 2, 3]) == [wanted(k) for k in (1, 2, 3)]
assert 0 < seen.bytes_downloaded < 8 * host.nbytes, seen.bytes_downloaded  # not once for each worker

assert str(stored.device) == "cuda:0"
with np.profile() as seen:
    assert (stored + pending).sum() == (4 * host + 1).sum()
assert seen.kernels and not seen.fallbacks

pending += 1
with ProcessPoolExecutor(2, context) as executor:
    assert executor.submit(work, 1).result()[0][0] == 2 * host[-1] + 2


def read_what_stayed_behind():
    for use in (lambda: huge[5, 5], lambda: (huge + 1).max(), lambda: numpy.asarray(huge)):
        with pytest.raises(np.errors.DeviceError, match="forked"):
            use()
    return float(stored.max())


cgroups.usable_memory = lambda: 100 * host.nbytes
huge = np.arange(60.0)[:, None] * stored
with ProcessPoolExecutor(1, context) as executor:
    assert executor.submit(read_what_stayed_behind).result() == huge[1].max()
print("right")
