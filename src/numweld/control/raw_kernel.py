"""`RawKernel`: your own CUDA C, launched on numweld's arrays in order with their pending work."""

import ctypes
import operator
import re
from collections.abc import Sequence
from typing import Any

import numpy

from numweld import thresholds
from numweld.arrays.core import device_memory, ownership, residency
from numweld.arrays.core.array import Array, is_wrapper, offset_of
from numweld.arrays.core.staging import Staging
from numweld.codegen.targets import backend_for
from numweld.control.protocols import HostOrGpuArray
from numweld.control.streams import Stream
from numweld.errors import DeviceError
from numweld.lazy import pending
from numweld.lazy.lock import lock
from numweld.runtime import activity, selection
from numweld.runtime.sites import user_site

Extents = int | numpy.integer[Any] | Sequence[int | numpy.integer[Any]]
Argument = HostOrGpuArray | numpy.generic | complex | None

_POINTER = 8


class RawKernel:
    """The `__global__` function `name` in `source`. `options` go to NVRTC. It is compiled at its first launch."""

    def __init__(self, source: str, name: str, options: Sequence[str] = ()) -> None:
        if not isinstance(source, str) or not isinstance(name, str) or isinstance(options, str):
            raise TypeError("RawKernel takes CUDA source and a kernel's name as text, and a list of options.")
        if not re.fullmatch(r"[\w:<>, *]+", name):
            raise ValueError(f"{name!r} is not the name of a kernel.")
        self.source, self.name, self.options = source, name, tuple(options)
        self._loaded: dict[Any, Any] = {}

    def compile(self) -> None:
        """Compile and load it for the current GPU now."""
        self._on(selection.current_stream().device)

    def __call__(
        self,
        grid: Extents,
        block: Extents,
        args: Sequence[Argument] = (),
        *,
        shared_mem: int = 0,
        stream: Stream | None = None,
    ) -> None:
        """`grid` and `block` are one to three extents. An array is passed as a pointer to its first element."""
        grid, block = _extents("grid", grid), _extents("block", block)
        if not isinstance(args, (tuple, list)):
            raise TypeError(f"A kernel's arguments come in a tuple, not as {type(args).__name__}.")
        given: list[Any] = [
            ownership.from_gpu(x) if not isinstance(x, Array) and ownership.is_gpu_array(x) else x for x in args
        ]
        home = residency.device_of([x for x in given if isinstance(x, Array)])
        queue: Any = stream._stream if stream else selection.stream_on(home) if home else selection.current_stream()
        kernel = self._on(queue.device)
        if len(args) != len(kernel.parameters):
            raise TypeError(f"{self.name} takes {len(kernel.parameters)} arguments, and was given {len(args)}.")
        kernel.check(block, operator.index(shared_mem))
        with lock:
            pending.begin(queue)
            arrays = [self._checked(k, x, queue.device) for k, x in enumerate(given) if isinstance(x, Array) and x.size]
            buffers = {id(x): device_memory.buffer_of(x, writing=True) for x in arrays if not is_wrapper(x)}
            with queue:
                staging = Staging(filter(is_wrapper, arrays), queue)
                addresses = {
                    id(x): staging.address_of(x) if is_wrapper(x) else buffers[id(x)].address + offset_of(x)
                    for x in arrays
                }
                cells = [
                    self._packed(k, x, parameter, addresses.get(id(x), 0))
                    for k, (x, parameter) in enumerate(zip(given, kernel.parameters, strict=True))
                ]
                pointers = (ctypes.c_void_p * max(1, len(cells)))(*map(ctypes.addressof, cells))
                activity.recent_launches.append((self.name, site := user_site()))
                with activity.doing("kernel", self.name, 0, queue, site):  # its traffic is not known
                    for buffer in buffers.values():
                        queue.claim(buffer)
                    queue.launch_raw(kernel.function, grid, block, shared_mem, ctypes.addressof(pointers))
                staging.deliver()

    def _on(self, device: Any) -> Any:
        if device not in self._loaded:
            self._loaded[device] = backend_for(device).raw_kernel(self.source, self.name, self.options)
        return self._loaded[device]

    def _checked(self, place: int, x: Array, device: Any) -> Array:
        if is_wrapper(x) and x.size < thresholds.SMALL:
            return x
        if residency.is_on_host(x) and residency.is_shared(x):
            raise DeviceError(
                f"Argument {place + 1} of {self.name} shares its memory with a NumPy array, so it cannot move to the "
                "GPU. Pass a copy, or drop that array first."
            )
        if residency.home_of(x) is not device:
            raise DeviceError(
                f"Argument {place + 1} of {self.name} is on {x.device}, and the launch is on {device.name}."
            )
        return x

    def _packed(self, place: int, value: Any, parameter: Any, address: int) -> Any:
        """The bytes of one argument."""
        size, kind = parameter
        if isinstance(value, Array):
            value = numpy.uint64(address)
            fits = kind in "P?" and size == _POINTER
        elif isinstance(value, numpy.generic):
            fits = value.nbytes == size and {kind, value.dtype.kind} not in (
                {"f", "i"},
                {"f", "u"},
                {"P", "f"},
                {"P", "i"},
            )
        elif value is None:
            value, fits = numpy.uint64(0), kind in "P?" and size == _POINTER
        elif isinstance(value, (int, float, complex)):
            value = _number(value, size, kind)
            fits = value is not None
        else:
            raise TypeError(
                f"Argument {place + 1} of {self.name} is a {type(value).__module__}.{type(value).__name__}. "
                "A kernel takes numweld's arrays, other GPU arrays, numbers and NumPy scalars."
            )
        if not fits:
            wanted = {"P": "a pointer", "f": "a float", "i": "an integer", "u": "an unsigned integer"}.get(
                kind, "a value"
            )
            raise TypeError(
                f"Argument {place + 1} of {self.name} must be {wanted} of {size} bytes, and what was given is not."
            )
        return ctypes.create_string_buffer(value.tobytes(), size)


def _number(value: complex, size: int, kind: str) -> Any:
    """A Python number as the parameter's own type, if it is a value of that type."""
    own = "c" if isinstance(value, complex) else "f" if isinstance(value, float) else "i"
    if kind == "P" or (kind in "iu" and own != "i") or (kind == "f" and own == "c"):
        return None
    try:
        return numpy.dtype(f"{own if kind == '?' else kind}{size}").type(value)
    except (TypeError, OverflowError):
        return None


def _extents(what: str, given: Any) -> tuple[int, ...]:
    extents = tuple(given) if isinstance(given, (tuple, list)) else (given,)
    if not 1 <= len(extents) <= 3 or not all(isinstance(n, (int, numpy.integer)) and 0 < n < 1 << 31 for n in extents):
        raise ValueError(f"A {what} is one to three positive whole numbers, not {given!r}.")
    return (*map(int, extents), 1, 1)[:3]
