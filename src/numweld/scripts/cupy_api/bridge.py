"""Calls into CuPy itself. Its objects are kept behind proxies, so the script sees only numweld's arrays."""

import operator
from collections.abc import Callable
from types import FunctionType, MethodType, ModuleType, NoneType
from typing import Any

import numpy

from numweld.arrays.core import residency, values
from numweld.arrays.core.array import Array
from numweld.arrays.dispatch import fallback
from numweld.lazy import pending
from numweld.runtime import activity, selection
from numweld.runtime.device import Stream
from numweld.scripts.cupy_api import exchange

_PLAIN = frozenset[type]([bool, int, float, complex, str, bytes, NoneType, slice])
_LIBRARIES = ("cupy", "cupyx", "cupy_backends", "scipy")
_OPERATORS = "add sub mul matmul truediv floordiv mod pow and or xor lshift rshift"
# These read the source of the function that they are given, and look up its globals.
_COMPILERS = ("cupyx.jit", "cupy._functional.vectorize")
_REASON = "only CuPy has it"


def call(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Call one of the library's functions, in order with the pending work on its arguments."""
    stream = getattr(kwargs.get("stream"), "_queue", None) or selection.current_stream()
    arrays = fallback.arrays_in([*args, *kwargs.values()])
    if not arrays:
        with stream:
            return _Exchange(stream, function).run(args, kwargs)
    values.compute(arrays)
    name = getattr(function, "__name__", None) or getattr(function, "name", type(function).__name__)
    with stream, activity.doing("library", str(name), sum(x.nbytes for x in arrays), stream, reason=_REASON):
        return _Exchange(stream, function).run(args, kwargs)


def proxied(value: Any) -> Any:
    """One of the library's values as the script sees it. It starts no CUDA context."""
    kind = value if isinstance(value, type) else type(value)
    is_theirs = str(kind.__module__).partition(".")[0] in _LIBRARIES and not issubclass(kind, int | BaseException)
    return Proxy(value) if is_theirs or (callable(value) and value is not kind) else value


def original(value: Any) -> Any:
    """The library's own object for one that stands in for it."""
    if isinstance(value, ModuleType):
        return vars(value).get("__cupy_original__", lambda: value)()
    own = getattr(type(value), "__cupy_original__", None)
    return value if own is None else own(value)


class _Exchange:
    """The values that cross over in one call."""

    def __init__(self, stream: Stream, function: Any) -> None:
        self._stream, self._function = stream, function
        self._lent: dict[int, tuple[Array, Any]] = {}

    def run(self, args: Any, kwargs: dict[str, Any]) -> Any:
        holder = [self._function(*map(self.theirs, args), **{k: self.theirs(x) for k, x in kwargs.items()})]
        for x, copy in self._lent.values():
            if self._stream.device.kind != "cpu" and x.size and exchange.is_copied(x) and x.flags.writeable:
                residency.lend(x)[...] = copy.get()
        return self.ours(holder, 0)

    def theirs(self, value: Any) -> Any:
        kind = value.__class__
        if kind in _PLAIN:
            return value
        if isinstance(value, Array):
            if id(value) not in self._lent:
                self._lent[id(value)] = value, exchange.lend(value, self._stream)
            return self._lent[id(value)][1]
        if kind in (tuple, list):
            return kind(map(self.theirs, value))
        if kind is dict:
            return {key: self.theirs(item) for key, item in value.items()}
        if kind is FunctionType and str(getattr(self._function, "__module__", "")).startswith(_COMPILERS):
            return _with_original_globals(value)
        return _callback(value) if kind in (FunctionType, MethodType) else original(value)

    def ours(self, holder: list[Any], place: int) -> Any:
        kind = holder[place].__class__
        if kind in _PLAIN:
            return holder[place]
        if kind is self._stream.device.library.ndarray:
            given = [x for x, lent in self._lent.values() if lent is holder[place]]
            return given[0] if given else exchange.adopt(holder, place, self._stream)
        if kind in (tuple, list) or hasattr(kind, "_make"):
            items, holder[place] = list(holder[place]), None
            items = [self.ours(items, k) for k in range(len(items))]
            return kind._make(items) if hasattr(kind, "_make") else kind(items)
        if self._stream.device.kind == "cpu" and issubclass(kind, numpy.generic):
            return exchange.no_scalar(holder[place])
        return proxied(holder[place])


def _callback(function: Callable[..., Any]) -> Callable[..., Any]:
    """The script's function for the library to call. Its work is launched when it returns, as CuPy's would be."""

    def called(*args: Any, **kwargs: Any) -> Any:
        crossing = _Exchange(selection.current_stream(), function)
        result = function(*crossing.ours([args], 0), **{k: crossing.ours([x], 0) for k, x in kwargs.items()})
        pending.compute_all(spare_expansions=True)
        return crossing.theirs(result)

    called.__name__ = function.__name__
    return called


def _with_original_globals(function: Any) -> FunctionType:
    class Globals(dict[str, Any]):
        def __missing__(self, name: str) -> Any:  # a helper may be defined after the kernel that calls it
            return original(function.__globals__[name])

    names = Globals(__name__=function.__module__, __builtins__=function.__builtins__)
    cells = tuple(type(cell)(original(cell.cell_contents)) for cell in function.__closure__ or ())
    return FunctionType(function.__code__, names, function.__name__, function.__defaults__, cells)


def _forwarded(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    return lambda *args: call(function, args[::-1] if reflected else args, {})


class Proxy:
    """A function, class or object of the library's, such as a kernel or a sparse matrix."""

    __slots__ = ("_target",)
    __array_ufunc__ = None  # so that `array @ matrix` comes to `__rmatmul__`

    def __init__(self, target: Any) -> None:
        object.__setattr__(self, "_target", target)

    def __cupy_original__(self) -> Any:
        return self._target

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(self._target, type) and self._target.__name__.endswith("Kernel"):
            return Proxy(self._target(*map(original, args), **kwargs))  # made at import, before any fork
        return call(self._target, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        return call(getattr, (self, name), {})

    def __setattr__(self, name: str, value: Any) -> None:
        call(setattr, (self, name, value), {})

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(original(instance), self._target)

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[type]:
        return (self._target,)

    def __enter__(self) -> Any:
        return proxied(self._target.__enter__())

    def __exit__(self, *exception: object) -> Any:
        pending.compute_all(spare_expansions=True)  # a range or a plan applies to the work in its block
        return self._target.__exit__(*exception)

    def __iter__(self) -> Any:
        return iter(call(list, (self,), {}))

    def __reduce__(self) -> tuple[Any, ...]:
        return Proxy, (self._target,)

    def __hash__(self) -> int:
        return hash(self._target)

    def __repr__(self) -> str:
        return repr(self._target)

    def __str__(self) -> str:
        return str(self._target)

    def __dir__(self) -> list[str]:
        return dir(self._target)


for _name in _OPERATORS.split():
    setattr(Proxy, f"__{_name}__", _forwarded(getattr(operator, f"__{_name}__")))
    setattr(Proxy, f"__i{_name}__", _forwarded(getattr(operator, f"__i{_name}__")))
    setattr(Proxy, f"__r{_name}__", _forwarded(getattr(operator, f"__{_name}__"), reflected=True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "abs", "getitem", "setitem"):
    setattr(Proxy, f"__{_name}__", _forwarded(getattr(operator, _name)))
for _function in (len, bool, int):
    setattr(Proxy, f"__{_function.__name__}__", _forwarded(_function))
