"""Give the array its methods, attributes and protocols. Importing this module completes the package."""

import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy

from numweld.arrays import (  # noqa: F401  (each registers its implementations)
    borrowed,
    composed,
    creation,
    exchange,
    fourier,
    handoff,
    indexing,
    joining,
    moments,
    operators,
    products,
    sharing,
    solvers,
    sorting,
    values,
    views,
)
from numweld.arrays.array import Array, Declined, become, family, ndarray, over, stand_in, thin
from numweld.arrays.dispatch import function_for, implements
from numweld.arrays.forms import form_of
from numweld.fusion.storage import Storage
from numweld.runtime import selection


class Flags:
    """`array.flags`."""

    def __init__(self, x: Array) -> None:
        self.__dict__["_array"] = x

    def __getattr__(self, name: str) -> Any:
        x = self._array
        return x.base is None if name == "owndata" else getattr(stand_in(x).flags, name)

    def __getitem__(self, key: Any) -> Any:
        return self.owndata if key in ("O", "OWNDATA") else stand_in(self._array).flags[key]

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "writeable":
            return views.set_writeable(self._array, value)
        views.change(self._array, lambda model: setattr(model.flags, name, value))

    def __setitem__(self, key: str, value: Any) -> None:
        if key in ("W", "WRITEABLE"):
            return views.set_writeable(self._array, value)
        views.change(self._array, lambda model: operator.setitem(model.flags, key, value))

    def __repr__(self) -> str:
        text = repr(stand_in(self._array).flags)
        return text.replace(f"OWNDATA : {not self.owndata}", f"OWNDATA : {self.owndata}")


@implements(numpy.ndarray.setflags, kind="view")
def _setflags(x: Any, /, write: Any = None) -> None:
    if not isinstance(x, Array):
        raise Declined
    if write is not None:
        views.set_writeable(x, write)


@implements(numpy.ndarray.resize, kind="host", pure=False)
def _resize(x: Any, /, *shape: Any, refcheck: bool = True) -> None:
    if not isinstance(x, Array):
        raise Declined
    resized = exchange.to_numpy(x).copy("K")
    resized.resize(*shape, refcheck=False)
    if not stand_in(x).flags.forc:
        raise ValueError("resize only works on single-segment arrays")
    if resized.size == x.size:
        return become(x, x.reshape(resized.shape, order="A"))
    if x.base is not None:
        raise ValueError("cannot resize this array: it does not own its data")
    if refcheck and len(family(x)) > 1:
        raise ValueError("cannot resize an array that references or is referenced by another array in this way.")
    become(x, sharing.owned(resized, values.device_of([x])))


def _register_reader(name: str) -> None:
    native = getattr(numpy.ndarray, name)

    @implements(native, kind="host")
    def read(x: Any, /, *args: Any, **kwargs: Any) -> Any:
        if name == "item" and args and isinstance(x, Array) and len(args) == x.ndim:
            return x[tuple(map(operator.index, args))].item() if not isinstance(args[0], tuple) else read(x, *args[0])
        return native(values.peek(x) if isinstance(x, Array) else x, *args, **kwargs)


for _name in ("tolist", "tobytes", "tofile", "item", "dump", "dumps"):
    _register_reader(_name)


def _of_values(convert: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, *args: convert(values.peek(x), *args)


def _of_one_value(convert: Callable[..., Any]) -> Callable[..., Any]:
    """A larger array is refused, which its stand-in can do."""
    return lambda x: convert(values.peek(x) if x.size == 1 else stand_in(x))


def _changeable(name: str) -> property:
    def change(x: Array, value: Any) -> None:
        views.change(x, lambda model: setattr(model, name, value))

    return property(getattr(Array, name).fget, change)


def _part(get: Callable[[Array], Any]) -> property:
    def put(x: Array, value: Any) -> None:
        if get is views.imag and x.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        get(x)[...] = value

    return property(get, put)


def _set_flat(x: Array, value: Any) -> None:
    handoff.call(setattr, (x, "flat", value), {})


def _new(cls: type, *args: Any, **kwargs: Any) -> Any:
    if cls is ndarray:
        return handoff.call(numpy.ndarray, args, kwargs)
    return numpy.ndarray.__new__(cls, *args, **kwargs)


def _namespace(x: Array, /, *, api_version: str | None = None) -> Any:
    stand_in(x).__array_namespace__(api_version=api_version)
    return sys.modules["numweld"]


def _to_device(x: Array, device: Any, /, *, stream: Any = None) -> Array:
    """This array on `device`: itself if it is there already, else a copy."""
    if stream is not None:
        raise ValueError("to_device takes no stream. Make the stream current, with `with stream:`.")
    return creation.to_device(x, selection.device_named(str(device)))


def _free(x: Array) -> None:
    """Release this array's memory now. Any later use of it, or of a view of it, is an error."""
    if x._host is None:
        return x._storage.free()
    freed = Storage(selection.device_named("cpu"))
    for member in family(x):
        if member._host is not None:
            become(member, over(freed, form_of(member._host)))


_MEMBERS: dict[str, Any] = {
    "shape": _changeable("shape"),
    "dtype": _changeable("dtype"),
    "T": property(
        lambda x: thin(x._host.T, x._base if x._base is not None else x) if x._host is not None else x.transpose()
    ),
    "mT": property(lambda x: views.through(x, lambda model: model.mT)),
    "real": _part(views.real),
    "imag": _part(views.imag),
    "flags": property(Flags),
    "flat": property(lambda x: exchange.exported(x).flat, _set_flat),
    "data": property(lambda x: exchange.exported(x).data),
    "ctypes": property(lambda x: exchange.exported_for_good(x).ctypes),
    "to_device": _to_device,
    "free": _free,
    "__getitem__": indexing.get,
    "__setitem__": indexing.put,
    "__delitem__": lambda x, key: stand_in(x).__delitem__(key),
    "__iter__": indexing.iterate,
    "__contains__": lambda x, value: bool(numpy.any(x == value)),
    "__repr__": _of_values(repr),
    "__str__": _of_values(str),
    "__format__": _of_values(format),
    **{f"__{kind.__name__}__": _of_one_value(kind) for kind in (bool, int, float, complex, operator.index)},
    "__copy__": lambda x: x.copy("K"),
    "__deepcopy__": lambda x, memo: x.copy("K"),
    # A pickle holds a plain NumPy array, so that it opens anywhere.
    "__reduce_ex__": lambda x, protocol: exchange.to_numpy(x).__reduce_ex__(protocol),
    "__array__": exchange.array,
    "__array_struct__": property(lambda x: exchange.exported(x).__array_struct__),
    "__array_interface__": property(
        lambda x: exchange.exported_for_good(x).__array_interface__ | {"strides": x.strides}
    ),
    "__buffer__": lambda x, flags: exchange.exported(x).data,
    "_typ": property(exchange.pandas_kind),
    "__array_priority__": 0.0,
    "__array_ufunc__": exchange.array_ufunc,
    "__array_function__": exchange.array_function,
    "__array_namespace__": _namespace,
    "__dlpack__": exchange.dlpack,
    "__dlpack_device__": exchange.dlpack_device,
    "__cuda_array_interface__": property(exchange.cuda_array_interface),
}

for _name, _native in vars(numpy.ndarray).items():
    if not _name.startswith("_") and callable(_native) and _name not in _MEMBERS:
        setattr(Array, _name, function_for(_native))
for _name, _member in _MEMBERS.items():
    setattr(Array, _name, _member)
ndarray.__new__ = staticmethod(_new)  # type: ignore[method-assign]
operators.install()
