"""Methods that change the array object itself, or that turn its values into Python objects and files."""

import operator
from typing import Any

import numpy

from numweld.arrays.core import ownership, residency, values
from numweld.arrays.core.array import Array, become, classes, has_views, stand_in
from numweld.arrays.core.declined import Declined
from numweld.arrays.dispatch import interop
from numweld.arrays.dispatch.registry import HOST, VIEW, implements
from numweld.arrays.functions import views


@implements(numpy.ndarray.setflags, runs=VIEW)
def _setflags(x: Any, /, write: Any = None) -> None:
    if not isinstance(x, Array):
        raise Declined("the array is not one of ours")
    if write is not None:
        views.set_writeable(x, write)


@implements(numpy.ndarray.resize, runs=HOST, pure=False)
def _resize(x: Any, /, *shape: Any, refcheck: bool = True) -> None:
    if type(x) is not classes.handle:
        raise Declined("the array is not one of ours")
    resized = interop.to_numpy(x).copy("K")
    resized.flags.writeable = x.flags.writeable
    resized.resize(*shape, refcheck=False)
    if not stand_in(x).flags.forc:
        raise ValueError("resize only works on single-segment arrays")
    if resized.size == x.size:
        return become(x, x.reshape(resized.shape, order="A"))
    if x.base is not None:
        raise ValueError("cannot resize this array: it does not own its data")
    if refcheck and has_views(x):
        raise ValueError("cannot resize an array that references or is referenced by another array in this access.")
    become(x, ownership.owned(resized, residency.device_of([x])))


def _register_reader(name: str) -> None:
    native = getattr(numpy.ndarray, name)

    @implements(native, runs=HOST)
    def read(x: Any, /, *args: Any, **kwargs: Any) -> Any:
        if name == "item" and args and isinstance(x, Array) and len(args) == x.ndim:
            return x[tuple(map(operator.index, args))].item() if not isinstance(args[0], tuple) else read(x, *args[0])
        return native(values.peek(x) if isinstance(x, Array) else x, *args, **kwargs)


for _name in ("tolist", "tobytes", "tofile", "item", "dump", "dumps"):
    _register_reader(_name)
