"""Fourier transforms, by the device's library. On a GPU their scaling is fused into whatever reads the result."""

import functools
import math
from typing import Any

import numpy

from numweld.arrays.core import layouts, values
from numweld.arrays.core.array import INTEGERS, Array, layout_of, storage_of
from numweld.arrays.core.config import config
from numweld.arrays.core.declined import Declined, ask_numpy
from numweld.arrays.core.layouts import Layout, Shape
from numweld.arrays.core.ownership import as_array
from numweld.arrays.core.recording import Recipe, record
from numweld.arrays.dispatch import library, policy
from numweld.arrays.dispatch.reduction import axes_of
from numweld.arrays.dispatch.registry import LIBRARY, function_for, implements
from numweld.arrays.functions import cufft, threaded_fft
from numweld.arrays.functions.reductions import into
from numweld.graph.library import Routine
from numweld.graph.node import FUSABLE, Node, number, op
from numweld.runtime.device import Device

_TRANSFORMS = "fft ifft rfft irfft hfft ihfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn"
_CUFFT_AXES = 3
_LISTS = list, tuple, type(None)
_NORMS = str, type(None)


_FFT = Routine("fft", threaded_fft.transform, cufft.transform)


class _Transform:
    """`kind` is the name of its one-dimensional form."""

    def __init__(self, kind: str, lengths: Shape, axes: Shape, norm: str | None, source: Layout, sample: Any) -> None:
        self.kind, self.lengths, self.axes, self.norm = kind, lengths, axes, norm
        self.source, self.sample = source, sample

    @property
    def scale(self) -> float:
        if self.norm == "ortho":
            return math.prod(self.lengths) ** -0.5
        return 1 / math.prod(self.lengths) if (self.norm == "forward") != (self.kind[0] == "i") else 1.0


@functools.lru_cache(1 << 8, typed=True)
def _settle(name: str, source: Layout, sizes: Shape | None, axes: Shape | None, norm: str | None) -> _Transform:
    if sizes is not None and (axes is None or min(sizes, default=0) < 1):
        raise Declined("it has lengths and no axes, or a length that is not positive")
    axes, kind = axes_of(axes, len(source.shape)), name.rstrip("2n")
    if not axes or source.shape[axes[-1]] == 1 or len(sizes or axes) != len(axes):
        raise Declined("it has no axis, one of length 1, or lengths that do not match its axes")
    size, axis = (2, axes[0]) if name[-1] == "t" else ([2] * len(axes), axes)
    sample = ask_numpy(getattr(numpy.fft, name), source.sample(), size, axis, norm)
    lengths = list(map(int, sizes or [source.shape[axis] for axis in axes]))
    if sizes is None and kind in ("irfft", "hfft"):
        lengths[-1] = 2 * (lengths[-1] - 1)
    return _Transform(kind, tuple(lengths), axes, norm, source, sample)


def transformed(name: str, a: Any, sizes: Any, axes: Any, norm: Any) -> Array:
    x = as_array(a)
    if not x.size or not INTEGERS.issuperset(map(type, (*(sizes or ()), *(axes or ())))) or type(norm) not in _NORMS:
        raise Declined("it is empty, a length or an axis is not an integer, or `norm` is not text")
    transform = _settle(
        name, layout_of(x), sizes if sizes is None else tuple(sizes), axes if axes is None else tuple(axes), norm
    )
    if (storage := storage_of(x)) is not None:
        known = _recipe(transform, storage.device, config.thorough)
        if known and (found := record(known, (x,), None, None)) is not None:
            return found
    device = policy.device_for([x], x.size)
    kind, lengths, axes, sample = transform.kind, transform.lengths, transform.axes, transform.sample
    if not policy.is_built_from_parts(device):
        return _record(device, x, kind, lengths, axes, norm, layouts.like(sample, _shape(x, kind, lengths, axes)))
    if x.dtype.char not in "fdFD":
        x = x.astype("float32" if x.dtype.char == "e" else "float64")
    result = _unscaled(device, x, kind, lengths, axes)
    return library.arranged(result if transform.scale == 1 else result * transform.scale, sample)


@functools.lru_cache(1 << 8)
def _recipe(transform: _Transform, device: Device, thorough: bool) -> Recipe | None:
    """None unless the transform goes to the library as it is."""
    kind, lengths, axes, source = transform.kind, transform.lengths, transform.axes, transform.source
    layout, norm, scale = layouts.like(transform.sample, _shape(source, kind, lengths, axes)), transform.norm, 1.0
    if policy.is_built_from_parts(device):
        is_dense = all(x is layouts.dense(x.shape, x.dtype) for x in (source, layout))
        is_last = axes == tuple(range(len(source.shape)))[-min(len(axes), _CUFFT_AXES) :] and 1 not in lengths
        fits = source.dtype.char in ("fd" if kind == "rfft" else "FD") and kind not in ("hfft", "ihfft")
        if not (is_dense and is_last and fits and _shape(source, kind, lengths, axes, of_input=True) == source.shape):
            return None
        norm, scale = _unscaled_norm(kind), transform.scale
    options = kind, lengths, axes, norm
    known = library.recipe(_FFT, device, layout, source, options=options, work=_work(layout, lengths))
    if known and scale != 1:
        dtype, size = layout.dtype, layout.size
        multiply, factor = op("multiply", dtype, size, (dtype, dtype)), number(dtype.type(scale), dtype, size)
        # A complex factor is a node, and each result needs one of its own.
        known.then = lambda x: Node(multiply, (x, Node(factor.op, factor.args) if dtype.kind == "c" else factor))
    return known


def _unscaled_norm(kind: str) -> str:
    return "forward" if kind[0] == "i" else "backward"


def _work(result: Layout, lengths: Shape) -> int:
    return 8 * result.size * math.prod(lengths).bit_length()


def _shape(x: Array | Layout, kind: str, lengths: Shape, axes: Shape, of_input: bool = False) -> Shape:
    """The shape of the result, or the shape that the input is cut or padded to."""
    shape = list(x.shape)
    for axis, length in zip(axes, lengths, strict=True):
        shape[axis] = length
    if kind in (("irfft", "hfft") if of_input else ("rfft", "ihfft")):
        shape[axes[-1]] = lengths[-1] // 2 + 1
    return tuple(shape)


def _record(device: Device, x: Array, kind: str, lengths: Shape, axes: Shape, norm: Any, layout: Layout) -> Array:
    return library.record(_FFT, device, layout, x, options=(kind, lengths, axes, norm), work=_work(layout, lengths))


def _unscaled(device: Device, x: Any, kind: str, lengths: Shape, axes: Shape) -> Any:
    """Bring any transform to the form that cuFFT takes. The copies that this needs fuse with what computes `x`."""
    if kind == "hfft":
        return _unscaled(device, x.conj(), "irfft", lengths, axes)
    if kind == "ihfft":
        return _unscaled(device, x, "rfft", lengths, axes).conj()
    if len(axes) > _CUFFT_AXES or (len(axes) > 1 and 1 in lengths):  # a real axis is first forwards, and last backwards
        first, last = (lengths[:-1], axes[:-1]), (lengths[-1:], axes[-1:])
        if kind == "irfft":
            return _unscaled(device, _unscaled(device, x, "ifft", *first), kind, *last)
        return _unscaled(device, _unscaled(device, x, kind, *last), kind.removeprefix("r"), *first)
    if (shape := _shape(x, kind, lengths, axes, of_input=True)) != x.shape:
        x = x[tuple(map(slice, shape))]
        x = function_for(numpy.pad)(x, [(0, wanted - n) for wanted, n in zip(shape, x.shape, strict=True)])
    trailing = tuple(range(x.ndim - len(axes), x.ndim))
    if axes != trailing:
        moved = _unscaled(device, numpy.moveaxis(x, axes, trailing), kind, lengths, trailing)
        return numpy.moveaxis(moved, trailing, axes)
    spectrum = FUSABLE[numpy.promote_types(x.dtype, "F")]
    dense = layouts.dense(x.shape, x.dtype if kind == "rfft" else spectrum)
    if layout_of(x) is not dense or x.base is not None:  # cuFFT needs the alignment of a whole buffer
        x = values.copied(x, dense, device)
    dtype = FUSABLE[numpy.dtype(spectrum.char.lower())] if kind == "irfft" else spectrum
    layout = layouts.dense(_shape(x, kind, lengths, axes), dtype)
    return _record(device, x, kind, lengths, axes, _unscaled_norm(kind), layout)


def _register(name: str) -> None:
    def check_out(out: Any) -> None:
        if out is not None and name in ("hfft", "ifft2", "irfft2"):
            raise Declined("some versions of NumPy ignore `out` for this transform")

    def along_one(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Array:
        check_out(out)
        return into(out, transformed(name, a, None if n is None else [n], [axis], norm))

    last = (-2, -1) if name[-1] == "2" else None

    def along_several(a: Any, s: Any = None, axes: Any = last, norm: Any = None, out: Any = None) -> Array:
        check_out(out)
        if s.__class__ not in _LISTS or axes.__class__ not in _LISTS:
            raise Declined("its lengths or its axes are not a list")
        result = transformed(name, a, s, axes, norm)
        if (
            out is not None
            and s is not None
            and "irfft" not in name
            and threaded_fft.is_resized(as_array(a), result, axes)
        ):
            raise Declined("NumPy passes `out` to the transform of each axis, and not all give its shape")
        return into(out, result)

    implements(getattr(numpy.fft, name), runs=LIBRARY, slow=True)(along_one if name[-1] == "t" else along_several)


for _name in _TRANSFORMS.split():
    _register(_name)
