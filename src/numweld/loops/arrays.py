"""All that compiled loops know of numweld's arrays: how to borrow their memory, and how to hand results back."""

import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import numpy
from numpy.typing import NDArray

from numweld.loops.sequences import Combined, is_array
from numweld.runtime.host_memory import address_of, bytes_at

# Their modules are imported late, since a program that has none of these arrays should not pay for loading them.


def obstacle(has_array_statements: bool) -> str | None:
    """Why an interpreted loop would not get NumPy's own bits now, so that a compiled one could differ from it."""
    module = sys.modules.get("numweld.arrays.core.config")
    if module and (module.config.like_cupy or (has_array_statements and not module.small_on(None))):
        return "the program asks for small arrays on the device too"
    return None


def has_ours(values: Iterable[Any]) -> bool:
    """Whether numweld, or one of its arrays, is among them. The arrays that such a loop makes are numweld's too."""
    for value in values:
        kind = type(value)
        if kind in (tuple, Combined) and has_ours(getattr(value, "parts", value)[:32]):
            return True
        if kind.__module__ == "numweld" and issubclass(kind, ModuleType):
            return True
        if kind is not numpy.ndarray and is_array(value):
            return True
    return False


def borrow(x: Any) -> NDArray[Any] | None:
    """Its memory on the host, for as long as the result is held. None if compiled code cannot use it.

    The clock decides when a loop is compiled. So it must not be what computes an array or brings it from a GPU, which
    could change the last bits of later work. The interpreted iterations do that, by count.
    """
    if type(x) is not numpy.ndarray:
        residency = sys.modules["numweld.arrays.core.residency"]
        if not residency.is_in_host_memory(x):
            return None
        x = residency.lend(x)
    return x if x.flags.aligned else None


def adopt(host: NDArray[Any]) -> Any:
    from numweld.arrays.core import ownership

    return ownership.owned(host)


def over(address: int, shape: tuple[int, ...], strides: tuple[int, ...], element: type, owner: Any = None) -> Any:
    """A NumPy array over raw memory."""
    if 0 in shape:
        return numpy.empty(shape, element)
    reaches = [stride * (extent - 1) for extent, stride in zip(shape, strides, strict=True)]
    low, nbytes = sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + numpy.dtype(element).itemsize
    return numpy.ndarray(shape, element, bytes_at(address + low, nbytes, owner), -low, strides)


def view_like(whole: Any, host: NDArray[Any], part: NDArray[Any]) -> Any:
    """The view of `whole` that has the elements of `part`, made by indexing, so that it has the right class and base.

    `host` is the memory of `whole`. If no index is found, the result is `part` itself.
    """
    if part.dtype != host.dtype:  # the real or the imaginary parts
        name = "imag" if (address_of(part) - address_of(host)) % host.itemsize else "real"
        whole, host = getattr(whole, name), getattr(host, name)
    if not part.size:
        return (
            whole.reshape(-1)[:0].reshape(part.shape) if host.flags.c_contiguous else whole[..., :0].reshape(part.shape)
        )
    if part.flags.c_contiguous and host.flags.c_contiguous and part.shape != host.shape:  # perhaps by `reshape`
        start = (address_of(part) - address_of(host)) // host.itemsize
        return whole.reshape(-1)[start : start + part.size].reshape(part.shape)
    key, order = _index_of(host, part)
    ones = tuple(None if extent == 1 else slice(None) for extent in part.shape)
    try:
        found = host[key].transpose(order)[ones]
    except (IndexError, ValueError):
        return part
    strides = zip(found.strides, part.strides, part.shape, strict=False)
    if (address_of(found), found.shape) != (address_of(part), part.shape) or any(
        a != b and n > 1 for a, b, n in strides
    ):
        return part
    return whole[key].transpose(order)[ones]


def _index_of(host: NDArray[Any], part: NDArray[Any]) -> tuple[tuple[Any, ...], list[int]]:
    """A key that selects the long axes of `part`, and the order to put them in."""
    axes = sorted(
        (k for k in range(host.ndim) if host.shape[k] > 1 and host.strides[k]), key=lambda k: -abs(host.strides[k])
    )
    distance = address_of(part) - address_of(host) - sum(min(host.strides[k], 0) * (host.shape[k] - 1) for k in axes)
    key: list[Any] = [0] * host.ndim
    for axis in axes:
        place, distance = divmod(distance, abs(host.strides[axis]))
        key[axis] = place if host.strides[axis] > 0 else host.shape[axis] - 1 - place
    taken = []
    for extent, stride in zip(part.shape, part.strides, strict=True):
        fitting = [k for k in axes if stride and not stride % host.strides[k] and k not in taken]
        if extent > 1 and fitting:
            start, step = key[fitting[0]], stride // host.strides[fitting[0]]
            key[fitting[0]] = slice(start, stop if (stop := start + extent * step) >= 0 else None, step)
            taken.append(fitting[0])
    return (*key, ...), [sorted(taken).index(axis) for axis in taken]
