"""The one general fallback: any NumPy callable, run on the host, with our arrays in its arguments and results."""

import functools
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy

from numweld import settings, thresholds
from numweld._native import call_where_they_lie
from numweld.arrays.core import ownership, residency, values
from numweld.arrays.core.array import Array, claim, classes, is_wrapper, layout_of, locate_view, root, wrap
from numweld.arrays.core.config import config, small_on
from numweld.arrays.dispatch import numpys
from numweld.runtime import activity, selection
from numweld.runtime.sites import Site, describe, user_site

_COSTLY = 1 << 24  # bytes
_FEW_ITEMS = 8  # in a list that is quick to look through
_IS_TRACED = bool(settings.DEBUG.get())
_reported: set[Site] = set()

# Called with the class of each argument that takes over NumPy's calls, before NumPy can call it.
on_override: list[Callable[[type], None]] = []

Given = list[tuple[Array, Any]]  # each of our arrays, and what stands for it in the call


def call(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    reason: str,
    *,
    pure: bool = False,
    raw: bool = False,
) -> Any:
    """A `pure` function neither changes, keeps nor returns any argument but `out`. `raw` results stay NumPy's."""
    is_plain = pure and not (raw or activity.watchers or _IS_TRACED)
    if is_plain and (result := _call_quickly(function, args, kwargs)) is not NotImplemented:
        return result
    found = arrays_in([*args, *kwargs.values()])
    stored = [x for x in found if not is_wrapper(x)]
    if not stored:
        return _run(function, args, kwargs, found, False, raw)
    name, nbytes = name_of(function), sum(x.nbytes for x in stored)
    device: Any = residency.device_of(stored)
    limit = thresholds.SMALL if device.is_host else small_on(device)
    if all((pure and x.size == 1) or (x.size < limit and (device.is_host or residency.is_on_host(x))) for x in stored):
        return _run(function, args, kwargs, found, pure, raw)
    values.compute(stored)
    is_expected = device.is_host or config.on_numpy
    if not is_expected:
        _report_if_costly(name, nbytes, reason)
    if _IS_TRACED:
        print(f"numweld: NumPy runs {name} for {describe(user_site())}: {reason}", file=sys.stderr)
    with activity.doing("library" if is_expected else "fallback", name, nbytes, reason=reason):
        return _run(function, args, kwargs, found, pure, raw)


def _call_quickly(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """As `call_where_they_lie`, which takes no keywords and no lists. The first argument is often a shape or pieces."""
    if kwargs:
        if not config.plain_types.issuperset(map(type, kwargs.values())):
            return NotImplemented
        function = functools.partial(function, **kwargs)
    if not args or (kind := type(args[0])) not in (list, tuple) or (count := len(args[0])) > _FEW_ITEMS:
        return call_where_they_lie(function, *args)
    return call_where_they_lie(lambda *flat: function(kind(flat[:count]), *flat[count:]), *args[0], *args[1:])


@functools.lru_cache(1 << 10)
def meet(kind: type) -> None:
    if not issubclass(kind, Array) and (hasattr(kind, "__array_ufunc__") or hasattr(kind, "__array_function__")):
        for notify in on_override:
            notify(kind)


def _outputs(kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
    return out if (out := kwargs.get("out")).__class__ is tuple else ()


def name_of(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    name = getattr(function, "__name__", type(function).__name__)
    return f"{owner.__name__}.{name}" if isinstance(owner, numpy.ufunc) else name


def _run(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    found: list[Array],
    pure: bool,
    raw: bool,
) -> Any:
    for kind in set(map(type, [*args, *kwargs.values(), *_outputs(kwargs)])) - config.plain_types:
        meet(kind)
    if not found:
        return _results([numpys.call(function, _swap(args, {}), kwargs)], [], raw)
    written = arrays_in([kwargs.get("out")]) if pure else found
    hosts = {id(x): residency.lend(x) if residency.can_lend(x) else _host_copy(x) for x in written}
    hosts |= {id(x): values.peek(x) for x in found if id(x) not in hosts}
    given = [(x, hosts[id(x)]) for x in found]
    pinned = [
        (x, host, host.tobytes())
        for x, host in given
        if not pure or id(x) in map(id, written)
        if not residency.can_lend(x)
    ]
    swapped = _swap(args, hosts)
    lists = [(ours, theirs, theirs[:]) for ours, theirs in zip(args, swapped, strict=True) if ours.__class__ is list]
    try:
        return _results([numpys.call(function, swapped, {k: _swap(v, hosts) for k, v in kwargs.items()})], given, raw)
    finally:
        for ours, theirs, items in lists:
            if theirs is not ours and any(map(operator.is_not, theirs, items)):  # as `shuffle` leaves it
                originals = dict(zip(map(id, items), ours, strict=True))
                ours[:] = [originals.get(id(item), item) for item in theirs]
        for x, host, before in pinned:
            if host.tobytes() != before:
                values.overwrite(x, host)


def _host_copy(x: Array) -> Any:
    """A copy, for an array whose memory must stay on the GPU."""
    host = values.peek(x).copy("K")
    host.flags.writeable = layout_of(x).writeable
    return host


def arrays_in(items: Sequence[Any]) -> list[Array]:
    """Our arrays among `items`, and in their lists and tuples."""
    found: list[Array] = []
    if len(items) <= _FEW_ITEMS or any(issubclass(kind, (Array, list, tuple)) for kind in set(map(type, items))):
        for item in items:
            if isinstance(item, Array):
                found.append(item)
            elif isinstance(item, (list, tuple)):
                found += arrays_in(item)
    return found


def _swap(value: Any, hosts: dict[int, Any]) -> Any:
    if isinstance(value, Array):
        return hosts[id(value)]
    if isinstance(value, (list, tuple)) and (hosts or len(value) <= _FEW_ITEMS):
        items = [_swap(item, hosts) for item in value]
        if any(new is not old for new, old in zip(items, value, strict=True)):
            return items if isinstance(value, list) else tuple(items)
    return numpy.ndarray if value is classes.ndarray else value


def _results(holder: list[Any], given: Given, raw: bool) -> Any:
    return holder[0] if raw else adopt(holder, 0, given)


def adopt(holder: list[Any], place: int, given: Given) -> Any:
    """A result with our arrays in place of NumPy's. It comes in a list, so that its other references can be counted."""
    kind = holder[place].__class__
    if kind is numpy.ndarray:
        return _adopt_array(holder, place, given)
    if not issubclass(kind, (tuple, list)) or numpy.ndarray not in map(type, holder[place]):
        return holder[place]
    items = list(holder[place])
    holder[place] = None
    items = [adopt(items, k, given) for k in range(len(items))]
    return kind._make(items) if hasattr(kind, "_make") else kind(items)


def _adopt_array(holder: list[Any], place: int, given: Given) -> Any:
    if ownership.is_alone(holder, place):
        return ownership.owned(holder[place], residency.device_of([x for x, _ in given]) if given else None)
    held = ownership.is_held_elsewhere(holder, place)
    result = holder[place]
    for x, host in given:
        if result is host:
            return x
    for x, host in given:
        if result.base is host or (host.base is not None and result.base is host.base):
            if is_wrapper(x):
                return wrap(result, root(x))
            if residency.is_on_host(x):
                return residency.view(x, *locate_view(host, result))
    return result if held else claim(result)


def _report_if_costly(name: str, nbytes: int, reason: str) -> None:
    if nbytes >= _COSTLY and (site := user_site()) not in _reported:
        import logging  # slow to import, and seldom needed

        _reported.add(site)
        size, device = settings.format_size(nbytes), selection.current_device().name
        message = "numweld: %s at %s ran on the host, not on %s, with %s of arrays: %s."
        logging.getLogger("numweld").warning(message, name, describe(site), device, size, reason)


config.adopt = lambda holder: adopt(holder, 0, [])
