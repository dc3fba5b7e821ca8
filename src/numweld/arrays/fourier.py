"""Fourier transforms, by the device's library. On a GPU their scaling is fused into whatever reads the result."""

import functools
import math
from typing import Any

import numpy

from numweld.arrays import forms, library, values
from numweld.arrays.array import Array, Declined, form_of
from numweld.arrays.dispatch import implements
from numweld.arrays.folding import axes_of
from numweld.arrays.forms import Form, Shape
from numweld.runtime.device import Device

_TRANSFORMS = "fft ifft rfft irfft hfft ihfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn"


@functools.lru_cache(1 << 8)
def _model(name: str, source: Form, axes: Shape, norm: str | None) -> Any:
    size, axis = (2, axes[0]) if name[-1] == "t" else ([2] * len(axes), axes)
    return values.rehearse(getattr(numpy.fft, name), source.miniature(), size, axis, norm)


def _transform(name: str, a: Any, sizes: Any, axes: Any, norm: Any) -> Array:
    x = values.as_array(a)
    device = values.device_for([x], x.size)
    if sizes is not None and (axes is None or not all(isinstance(n, (int, numpy.integer)) and n > 0 for n in sizes)):
        raise Declined
    axes = axes_of(axes if axes is None else tuple(axes), x.ndim)
    if not axes or norm not in (None, "backward", "ortho", "forward") or x.shape[axes[-1]] == 1:
        raise Declined
    model, kind = _model(name, form_of(x), axes, norm), name.rstrip("2n")
    lengths = [x.shape[axis] for axis in axes] if sizes is None else list(map(int, sizes))
    if len(lengths) != len(axes):
        raise Declined
    if sizes is None and kind in ("irfft", "hfft"):
        lengths[-1] = 2 * (lengths[-1] - 1)
    if not library.composes(device):
        return library.arranged(_call(device, kind, x, lengths, axes, norm), model)
    if x.dtype.char not in "fdFD":
        x = x.astype("float32" if x.dtype.char == "e" else "float64")
    result = _unscaled(device, kind, x, lengths, axes)
    if norm == "ortho" or (norm == "forward") != (kind[0] == "i"):
        result = result * math.prod(lengths) ** (-0.5 if norm == "ortho" else -1)
    return library.arranged(result, model)


def _call(device: Device, kind: str, x: Array, lengths: list[int], axes: Shape, norm: str | None) -> Any:
    if len(axes) == 1:
        return library.call(device, f"fft.{kind}", x, lengths[0], axes[0], norm)
    return library.call(device, f"fft.{kind}n", x, tuple(lengths), axes, norm)


def _unscaled(device: Device, kind: str, x: Array, lengths: list[int], axes: Shape) -> Any:
    if kind == "hfft":
        return _unscaled(device, "irfft", x.conj(), lengths, axes)
    if kind == "ihfft":
        return _unscaled(device, "rfft", x, lengths, axes).conj()
    if kind == "irfft":
        if any(n != x.shape[axis] for n, axis in zip(lengths[:-1], axes, strict=False)):
            x, lengths, axes = _unscaled(device, "ifft", x, lengths[:-1], axes[:-1]), lengths[-1:], axes[-1:]
        x = _symmetric(device, x, lengths[-1], axes)
    # A copy that is made here fuses with what computes it; one that the library makes does not.
    x = x.astype(x.dtype if kind == "rfft" else numpy.result_type(x.dtype, "complex64"), "C", copy=False)
    return _call(device, kind, x, lengths, axes, "forward" if kind[0] == "i" else "backward")


def _symmetric(device: Device, x: Array, length: int, axes: Shape) -> Array:
    """cuFFT assumes that the first and last frequencies of a real signal are symmetric. NumPy makes them so."""
    x = values.copied(x, forms.dense(x.shape, numpy.result_type(x.dtype, "complex64")), device)
    *leading, last = axes
    edges = x[(*[slice(None)] * last, slice(0, length // 2 + 1, length if length % 2 else length // 2))]
    x._storage.computed()
    edges[...] = (edges + (numpy.roll(numpy.flip(edges, axes[:-1]), 1, leading) if leading else edges).conj()) * 0.5
    return x


def _register(name: str) -> None:
    def along_one(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Array:
        return _transform(name, a, None if n is None else [n], [axis], norm)

    def along_several(
        a: Any, s: Any = None, axes: Any = (-2, -1) if name[-1] == "2" else None, norm: Any = None
    ) -> Array:
        if not all(item is None or item.__class__ in (list, tuple) for item in (s, axes)):
            raise Declined
        return _transform(name, a, s, axes, norm)

    implements(getattr(numpy.fft, name), kind="library")(along_one if name[-1] == "t" else along_several)


for _name in _TRANSFORMS.split():
    _register(_name)
