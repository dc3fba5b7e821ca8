"""Which devices exist, and which device and stream each thread is using."""

import importlib.util
import os
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numweld import settings
from numweld._native import config
from numweld.errors import DeviceError
from numweld.runtime.cpu.device import CpuDevice
from numweld.runtime.cuda.starting import starting
from numweld.runtime.device import Device, Stream

_devices: dict[str, Device] = {}
_opening = threading.RLock()
_default: Device | None = None
_has_left_gpu = False
while_cuda_starts: list[Callable[[], object]] = []  # slow imports that a program with a GPU is about to need


class _Current(threading.local):
    """`stream` is the current stream of the current device, or None until the thread first needs one.

    Then the device is the last of `preferred`, which leases add to without starting CUDA, or else the default.
    """

    def __init__(self) -> None:
        self.stream: Stream | None = None
        self.streams: dict[Device, Stream] = {}
        self.preferred: list[str] = []


current = _Current()


def current_stream() -> Stream:
    if current.stream is None:
        is_chosen = current.preferred and not _has_left_gpu
        current.stream = stream_on(device_named(current.preferred[-1]) if is_chosen else default_device())
    return current.stream


def stream_on(device: Device) -> Stream:
    """This thread's stream on `device`."""
    return current.streams.get(device, device.default_stream)


def use(stream: Stream) -> None:
    """Make `stream`, and its device, current in this thread."""
    config.has_choice = True
    current.stream = current.streams[stream.device] = stream


@contextmanager
def using(stream: Stream) -> Iterator[None]:
    before, on_its_device = current.stream, stream_on(stream.device)
    use(stream)
    try:
        yield
    finally:
        current.stream, current.streams[stream.device] = before, on_its_device


@contextmanager
def preferring(name: str) -> Iterator[None]:
    """Make the device `name` current without opening it. Such blocks may end in any order, and in any thread."""
    state, config.has_choice = vars(current), True
    before, state["stream"] = state["stream"], None
    state["preferred"].append(name)
    try:
        yield
    finally:
        names = state["preferred"]
        place = len(names) - 1 - names[::-1].index(name)
        del names[place]
        if place == len(names):
            state["stream"] = None if names else before


def is_default_kind(device: Device) -> bool:
    return device.kind == (_default or default_device()).kind


def default_device() -> Device:
    """The device that NUMWELD_DEVICE asks for."""
    with _opening:
        if _default is None:
            asked = settings.DEVICE.get()
            return _set_default(_best_device() if asked == "auto" else device_named(asked))
        return _default


def _set_default(device: Device) -> Device:
    global _default
    _default = config.default_device = device
    config.default_is_host = device.is_host
    return device


def device_named(name: str) -> Device:
    match = re.fullmatch(r"cpu|cuda(?::(\d+))?", name)
    if match is None:
        raise ValueError(f"A device is 'cpu', 'cuda' or 'cuda:N', not {name!r}.")
    name = name if name == "cpu" else f"cuda:{int(match[1] or 0)}"
    with _opening:
        if name not in _devices:
            _devices[name] = CpuDevice() if name == "cpu" else _open_gpu(int(match[1] or 0))
        return _devices[name]


def replace_cpu(device: Device) -> None:
    """Make `device` the one that "cpu" names. Call it before any array is made."""
    _devices["cpu"] = device


def opened() -> list[Device]:
    return list(_devices.values())


def gpu_count() -> int:
    """The GPUs that this process can use."""
    if not _has_gpu() or missing_extra():
        return 0
    import cupy

    return cupy.cuda.runtime.getDeviceCount()


def missing_extra() -> str | None:
    """What to install before a GPU can be used, if anything."""
    if all(importlib.util.find_spec(name) for name in ("cupy", "cuda")) and importlib.util.find_spec("cuda.bindings"):
        return None
    from numweld.hardware import gpus

    driver = gpus.driver()
    too_old_for_13 = any(gpu.capability and gpu.capability < (7, 5) for gpu in gpus.visible_gpus())
    major = 12 if too_old_for_13 or (driver and driver.cuda[0] < 13) else 13
    return f'pip install "cupy-cuda{major}x[ctk]" "cuda-bindings=={major}.*" (numweld\'s `cuda{major}` extra)'


def _has_gpu() -> bool:
    from numweld.hardware import gpus  # a program that is on the CPU need not load it

    return gpus.has_real_gpu()


def _best_device() -> Device:
    if _has_gpu():
        try:
            return device_named("cuda:0")
        except DeviceError as error:
            warnings.warn(f"numweld is using the CPU. {error}", RuntimeWarning, stacklevel=1)
    return device_named("cpu")


def _open_gpu(ordinal: int) -> Device:
    if not _has_gpu():
        raise DeviceError(f"cuda:{ordinal} was asked for, but this process sees no NVIDIA GPU. Try `numweld doctor`.")
    if command := missing_extra():
        raise DeviceError(f"There is a GPU, but the CUDA packages are not installed: {command}")
    try:
        with starting(ordinal):
            from numweld.runtime.cuda.device import CudaDevice

            for load in while_cuda_starts:
                load()
        count = gpu_count()
        if ordinal < count:
            return CudaDevice(ordinal)
    except (ImportError, RuntimeError, OSError) as error:
        raise DeviceError(f"CUDA did not start on cuda:{ordinal}: {error}. Try `numweld doctor`.") from error
    raise DeviceError(f"cuda:{ordinal} was asked for, but this process sees {count} GPU{'s' * (count != 1)}.")


def _leave_gpu_after_fork() -> None:
    """CUDA does not survive a fork, so the child goes on with the CPU, whichever device its parent had chosen."""
    global _opening, _has_left_gpu
    _opening = threading.RLock()
    if any(not device.is_host for device in _devices.values()):
        _set_default(device_named("cpu"))
        current.stream, _has_left_gpu = None, True


config.stream_on = stream_on
os.register_at_fork(after_in_child=_leave_gpu_after_fork)
