"""`einsum`: a view, a fused sum of products, or the library's where there is a large inner product."""

import functools
import math
import re
from typing import Any

import numpy

from numweld.arrays.core import layouts
from numweld.arrays.core.array import Array, layout_of
from numweld.arrays.core.declined import Declined, ask_numpy, fusable
from numweld.arrays.core.layouts import Layout
from numweld.arrays.core.ownership import as_array
from numweld.arrays.dispatch import library, policy
from numweld.arrays.dispatch.contraction import sum_of_products
from numweld.arrays.dispatch.registry import LIBRARY, implements
from numweld.arrays.functions import views
from numweld.graph.library import Axes, LibraryCall, Routine


def _contract(xp: Any, out: Any, *args: Any) -> None:
    out[...] = xp.einsum(args[-1], *args[:-1], optimize=True)


def _axes(call: LibraryCall) -> list[Axes]:
    inputs, output = call.options[0].split("->")
    return [tuple(labels) for labels in (output, *inputs.split(","))]


_EINSUM = Routine("einsum", _contract, axes=_axes)


@implements(numpy.einsum, runs=LIBRARY, pure=False, scalars=True)
def einsum(subscripts: Any, /, *operands: Any, optimize: Any = False) -> Any:
    arrays = [as_array(x) for x in operands]
    if not isinstance(subscripts, str) or not all(x.size for x in arrays):
        raise Declined("its subscripts are not text, or an operand is empty")
    if not isinstance(optimize, bool) and optimize not in ("greedy", "optimal"):
        raise Declined("it is given a path of its own")
    is_stepwise = optimize and (len(arrays) > 2 or arrays[0].dtype != arrays[-1].dtype)
    if is_stepwise and any(x.dtype.kind not in "fc" for x in arrays):
        raise Declined("it asks for integers to be contracted in steps, each in its own dtype, not in one fused sum")
    sample = _sample(subscripts, tuple(map(layout_of, arrays)), optimize)
    inputs, output = _labels(subscripts, arrays)
    extents: dict[str, int] = {}
    for labels, x in zip(inputs, arrays, strict=True):
        for label, n in zip(labels, x.shape, strict=True):
            if extents.get(label, 1) not in (1, n) and n != 1:
                raise Declined("a label's lengths do not agree")
            extents[label] = max(n, extents.get(label, 1))
    order = output + "".join(label for label in extents if label not in output)
    if len(arrays) == 1 and order == output:
        return views.through(arrays[0], lambda stand_in: numpy.einsum(subscripts, stand_in))
    dtype, volume = fusable(sample.dtype), math.prod(extents.values())
    device = policy.device_for(arrays, volume)
    shape = tuple(extents[label] for label in output)
    largest = max(math.prod(shape), *[x.size for x in arrays])
    if reason := policy.why_a_library_multiplies(dtype, volume, largest):
        typed, layout = [x.astype(dtype, copy=False) for x in arrays], layouts.like(sample, shape)
        options = (f"{','.join(inputs)}->{output}",)
        return library.record(_EINSUM, device, layout, *typed, options=options, work=volume, reason=reason)
    factors = [_along(x, labels, order) for labels, x in zip(inputs, arrays, strict=True)]
    return library.arranged(sum_of_products(factors, tuple(range(len(output), len(order))), dtype), sample)


@functools.lru_cache(1 << 8)
def _sample(subscripts: str, operands: tuple[Layout, ...], optimize: Any) -> Any:
    """The result's memory order depends on the path that NumPy takes, and that on the operands' full sizes."""
    if optimize:
        whole = [x.shape_only() for x in operands]
        optimize, _ = ask_numpy(numpy.einsum_path, subscripts, *whole, optimize=optimize)
    return numpy.asarray(ask_numpy(numpy.einsum, subscripts, *[x.sample() for x in operands], optimize=optimize))


def _labels(subscripts: str, arrays: list[Array]) -> tuple[list[str], str]:
    """A letter for each axis of each operand and of the result, from subscripts that NumPy has accepted."""
    left, arrow, output = re.sub(r"\s", "", subscripts).partition("->")
    spare = "".join(letter for letter in "ZYXWVUTSRQPONMLKJIHGFEDCBA" if letter not in subscripts)
    inputs, most = [], 0
    for labels, x in zip(left.split(","), arrays, strict=True):
        count = x.ndim - len(labels.replace("...", ""))
        most = max(most, count)
        inputs.append(labels.replace("...", spare[:count][::-1]))
    if most > len(spare):
        raise Declined("it has more axes than there are letters")
    if not arrow:
        output = "..." + "".join(sorted(label for label in left if label.isalpha() and left.count(label) == 1))
    return inputs, output.replace("...", spare[:most][::-1])


def _along(x: Array, labels: str, order: str) -> Array:
    """A view of `x` with one axis for each label in `order`."""
    own = "".join(label for label in order if label in labels)
    x = views.through(x, lambda stand_in: numpy.einsum(f"{labels}->{own}", stand_in)) if labels else x
    return x[(*[slice(None) if label in own else None for label in order], ...)]
