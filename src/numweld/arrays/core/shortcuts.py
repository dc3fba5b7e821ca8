"""The warm paths of operators and indexing, which read an array's fields directly to save calls.

Each stands in front of a `general` function with the same meaning. It settles two cases, and passes on the rest:
small arrays go to NumPy, and an operation whose recipe is known is recorded.
"""

from collections.abc import Callable, Mapping, Sequence
from types import EllipsisType, NoneType
from typing import Any

import numpy

from numweld.arrays.core import layouts, residency
from numweld.arrays.core.array import INTEGERS, SCALARS, Array, blank, classes, note_view, wrap
from numweld.arrays.core.config import config
from numweld.arrays.core.recording import Recipe, record
from numweld.arrays.core.residency import at_rest
from numweld.arrays.core.values import uploaded_before
from numweld.graph.node import FUSABLE
from numweld.lazy.lock import lock
from numweld.runtime.host_memory import address_of

Function = Callable[..., Any]
Recipes = Mapping[tuple[Any, ...], Recipe | None]
PLAIN = frozenset[type]([bool, int, float, complex, str, type, NoneType, *(dtype.type for dtype in FUSABLE)])
_REAL = numpy.ndarray
_ONLY_REAL = frozenset([numpy.ndarray])
_BASIC = INTEGERS | {slice, NoneType, EllipsisType}


def unary(ufunc: Any, recipes: Recipes, general: Function, depth: int) -> Function:
    def operate(a: Any) -> Any:
        kind = a.__class__
        if kind is classes.ndarray:
            x = a._host
            if x is None:
                recipe = recipes.get((a._layout,))
                if recipe is not None and (found := record(recipe, (a,), None, None, depth)) is not None:
                    return found
            elif x.size < config.small:
                found = ufunc(x)
                return wrap(found) if found.__class__ is _REAL else found
        elif kind in SCALARS:
            return ufunc(a)
        return general(a)

    return operate


def binary(native: Function, recipes: Recipes, general: Function, depth: int, reflected: bool) -> Function:
    def operate(a: Any, b: Any) -> Any:
        if reflected:
            a, b = b, a
        p, q, ndarray = a.__class__, b.__class__, classes.ndarray
        recipe = found = None
        if p is ndarray:
            x = a._host
            if q is ndarray:
                y = b._host
                if x is None:
                    if y is not None and (copy := uploaded_before(b, a._storage.device)) is not None:
                        recipe = recipes.get((a._layout, copy._layout))
                        found = recipe and record(recipe, (a, copy), None, None, depth)
                        return general(a, b) if found is None else found
                    recipe = recipes.get((a._layout, b._layout))
                elif y is not None and (
                    (x.size < config.small and x.shape == y.shape) or 0 < x.size * y.size < config.small
                ):
                    found = native(x, y)
            elif x is None:
                recipe = recipes.get((a._layout, q))
            elif q in SCALARS and x.size < config.small:
                found = native(x, b)
        elif q is ndarray:
            y = b._host
            if y is None:
                recipe = recipes.get((p, b._layout))
            elif p in SCALARS and y.size < config.small:
                found = native(a, y)
        elif p in SCALARS and q in SCALARS:
            return native(a, b)
        if found is not None:
            if found.__class__ is not _REAL:
                return found
            result = blank(ndarray)
            result._host = found
            result._layout = result._base = result._views = None
            return result
        if recipe is not None and (found := record(recipe, (a, b), None, None, depth)) is not None:
            return found
        return general(a, b)

    return operate


def in_place(native: Function, recipes: Recipes, general: Function) -> Function:
    def operate(a: Any, b: Any) -> Any:
        ndarray = classes.ndarray
        if a.__class__ is ndarray:
            x, q = a._host, b.__class__
            if x is None:
                recipe = recipes.get((a._layout, b._layout if q is ndarray else q, a._layout))
                if recipe is not None and record(recipe, (a, b), a) is not None:
                    return a
            if (a._storage.host is not None) if x is None else x.size < config.small:
                y = b if q in SCALARS else at_rest(b) if q is ndarray else None
                if y is not None and x is not None:
                    native(x, y)
                    return a
                with lock:  # the storage must not leave the host between these two steps
                    if y is not None and (x := at_rest(a)) is not None:
                        native(x, y)
                        return a
        return general(a, b)

    return operate


def getitem(element: Function, advanced: Function) -> Function:
    """`element` reads one element of a storage that has no host view."""

    def get(x: Array, key: Any) -> Any:
        kind = key.__class__
        if kind not in _BASIC and not (kind is tuple and _BASIC.issuperset(map(type, key))):
            return advanced(x, key)
        host = x._host
        if host is not None:
            found = host[key]
            if found.__class__ is not _REAL:
                return found
            view = blank(classes.ndarray)
            view._host = found
            view._layout = view._views = None
            view._base = base = x if x._base is None else x._base
            note_view(base, view)
            return view
        host = x._host_view[0]
        if host is not None and (found := host[key]).__class__ is not _REAL:
            return found
        own = x._layout
        found = own.shape_only()[key]
        if found.__class__ is not _REAL:
            return element(x, key)
        taken = layouts.layout(found.shape, found.strides, own.dtype, own.writeable)
        return residency.view(x, taken, address_of(found) - own.address)

    return get


def setitem(basic: Function, advanced: Function) -> Function:
    def put(x: Array, key: Any, value: Any) -> None:
        kind = key.__class__
        if kind not in _BASIC and not (kind is tuple and _BASIC.issuperset(map(type, key))):
            return advanced(x, key, value)
        is_narrow = kind is int or (kind is tuple and slice not in map(type, key))
        source = value if value.__class__ in SCALARS else value._host if value.__class__ is classes.ndarray else None
        # Nothing is called from here to the write, so no signal handler or thread can move the storage in between.
        host = x._host
        if host is None:
            host = x._host_view[0]
        if host is not None and source is not None and (is_narrow or host.size < config.small):
            host[key] = source
            return None
        return basic(x, key, value)

    return put


def recipe_key(operands: Sequence[Any]) -> tuple[Any, ...]:
    """Each operand's layout, or else its type. No recipe has a wrapper's, which is None."""
    return tuple([x._layout if x.__class__ is classes.ndarray else x.__class__ for x in operands])


def small_arguments(args: Sequence[Any], pure: bool) -> tuple[list[Any] | None, int | None]:
    """NumPy's own arguments for a call on wrappers and plain values, or None; and a bound on the elements involved.

    The bound is None if there is no array among them.
    """
    hosts, shape, reach, ndarray = [], None, 1, classes.ndarray
    for x in args:
        kind = x.__class__
        if kind is ndarray:
            host = x._host
            x = at_rest(x) if host is None and pure else host
            if x is None:
                return None, None
            if x.shape != shape:  # they may broadcast
                shape, reach = x.shape, reach * (x.size or 1)
        elif kind is list or kind is tuple:
            if not PLAIN.issuperset(map(type, x)):
                x = kind([item._host if item.__class__ is ndarray else None for item in x])
                if not _ONLY_REAL.issuperset(map(type, x)):
                    return None, None
                shape, reach = (), reach * sum([item.size for item in x])
        elif kind not in PLAIN:
            return None, None
        hosts.append(x)
    return hosts, None if shape is None else reach
