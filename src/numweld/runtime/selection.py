"""Which devices exist, and which device and stream each thread is using."""

import os
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numweld import settings
from numweld._native import config
from numweld.errors import DeviceError
from numweld.hardware.cuda_packages import missing_extra
from numweld.runtime.cpu.device import CpuDevice
from numweld.runtime.cuda.dormant import DormantGpu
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


def current_device() -> Device:
    """Unlike its stream, this leaves a dormant GPU as it is."""
    return default_device() if current.stream is None and not current.preferred else current_stream().device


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
            _devices[name] = CpuDevice() if name == "cpu" else _open_gpu(_dormant_gpu(int(match[1] or 0)))
        elif isinstance(device := _devices[name], DormantGpu):
            _open_gpu(device)
        return _devices[name]


def replace_cpu(device: Device) -> None:
    """Make `device` the one that "cpu" names. Call it before any array is made."""
    _devices["cpu"] = device


def opened() -> list[Device]:
    return [device for device in _devices.values() if not isinstance(device, DormantGpu)]


def gpu_count() -> int:
    """The GPUs that this process can use."""
    if not _has_gpu() or missing_extra():
        return 0
    import cupy

    return cupy.cuda.runtime.getDeviceCount()


def _has_gpu() -> bool:
    from numweld.hardware import gpus  # a program that is on the CPU need not load it

    return gpus.has_real_gpu()


def _best_device() -> Device:
    if not _has_gpu():
        return device_named("cpu")
    if config.is_tiered and not missing_extra():  # its work starts on NumPy, and may never leave
        return _devices.setdefault("cuda:0", _dormant_gpu(0))
    try:
        return device_named("cuda:0")
    except DeviceError as error:
        _warn_of_cpu(error)
    return device_named("cpu")


def _warn_of_cpu(error: DeviceError) -> None:
    warnings.warn(f"numweld is using the CPU. {error}", RuntimeWarning, stacklevel=1)


def _dormant_gpu(ordinal: int) -> Any:
    return DormantGpu(ordinal, _wake)


def _wake(gpu: DormantGpu) -> None:
    with _opening:
        try:
            _open_gpu(gpu)
        except DeviceError as error:
            _turn_into_cpu(gpu)
            _warn_of_cpu(error)


def wake_default() -> None:
    """Start the default GPU now, if it is dormant."""
    if isinstance(_default, DormantGpu):
        _wake(_default)


def _turn_into_cpu(gpu: Any) -> None:
    del _devices[gpu.name]
    gpu.become(CpuDevice)
    _devices.setdefault("cpu", _set_default(gpu))


def _open_gpu(gpu: Any) -> Device:
    ordinal = gpu.ordinal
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
            gpu.become(CudaDevice, ordinal)
            return gpu
    except (ImportError, RuntimeError, OSError) as error:
        raise DeviceError(f"CUDA did not start on cuda:{ordinal}: {error}. Try `numweld doctor`.") from error
    raise DeviceError(f"cuda:{ordinal} was asked for, but this process sees {count} GPU{'s' * (count != 1)}.")


def _leave_gpu_after_fork() -> None:
    """CUDA does not survive a fork, so the child goes on with the CPU, whichever device its parent had chosen."""
    global _opening, _has_left_gpu
    _opening = threading.RLock()
    has_started = any(not device.is_host for device in opened())
    if isinstance(_default, DormantGpu):  # so that workers do not each start CUDA, where a busier parent's would not
        _turn_into_cpu(_default)
    if has_started:
        _set_default(device_named("cpu"))
        current.stream, _has_left_gpu = None, True


config.stream_on = stream_on
os.register_at_fork(after_in_child=_leave_gpu_after_fork)
