"""The one general hand-off: any NumPy callable, run on the host, with our arrays in its arguments and results."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy

from numweld import settings
from numweld.arrays import forms, sharing, values
from numweld.arrays.array import Array, Declined, ndarray, root, same_view, thin
from numweld.arrays.mode import SMALL, mode, small_on
from numweld.fusion import pending
from numweld.graph.node import FUSABLE
from numweld.runtime import activity, selection
from numweld.runtime.sites import Site, describe, user_site

_PLAIN = frozenset[type]([bool, int, float, complex, str, type, type(None), *(dtype.type for dtype in FUSABLE)])
_REAL = frozenset([numpy.ndarray])
_COSTLY = 1 << 24  # bytes
_log = logging.getLogger("numweld")
_reported: set[Site] = set()

Given = list[tuple[Array, Any]]  # each of our arrays, and what stands for it in the call


def call(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    *,
    pure: bool = False,
    raw: bool = False,
) -> Any:
    """A `pure` function neither changes, keeps nor returns any argument but `out`. `raw` results stay NumPy's."""
    found: list[Array] = []
    _collect(args, found)
    if kwargs:
        _collect(list(kwargs.values()), found)
    stored = [x for x in found if x._host is None]
    if not stored:
        return _run(function, args, kwargs, found, False, raw)
    name, nbytes = name_of(function), sum(x.nbytes for x in stored)
    device: Any = values.device_of(stored)
    limit = SMALL if device.is_host else small_on(device)
    if all((pure and x.size == 1) or (x.size < limit and (device.is_host or sharing.is_on_host(x))) for x in stored):
        return _run(function, args, kwargs, found, pure, raw)
    with pending.lock:
        pending.compute([x._storage.node for x in stored if x._storage.node is not None])
    if not device.is_host:
        _report_if_costly(name, nbytes)
    with activity.doing("library" if device.is_host else "fallback", name, nbytes):
        return _run(function, args, kwargs, found, pure, raw)


def call_small(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    fusable: bool,
    pure: bool = False,
    elementwise: bool = False,
) -> Any:
    """The quick way for a call on small thin arrays and plain values. For any other call, the answer is Declined.

    A `fusable` function with no array among its arguments makes one, which may be large. A `pure` one is also given
    small views of storages that are on the host. An `elementwise` one has a result of its operands' broadcast size.
    """
    hosts, shape, reach = [], None, 1
    for x in args:
        kind = x.__class__
        if kind is ndarray:
            host = x._host
            x = sharing.at_rest(x) if host is None and pure else host
            if x is None:
                return Declined
            if x.shape != shape:  # they may broadcast
                shape, reach = x.shape, reach * (x.size or 1)
        elif kind is list or kind is tuple:
            if not _PLAIN.issuperset(map(type, x)):
                x = kind([item._host if item.__class__ is ndarray else None for item in x])
                if not _REAL.issuperset(map(type, x)):
                    return Declined
                shape, reach = (), reach * sum([item.size for item in x])
        elif kind not in _PLAIN:
            return Declined
        hosts.append(x)
    if (reach >= mode.small and not (elementwise and _broadcast_small(hosts))) or (fusable and shape is None):
        return Declined
    for x in kwargs.values():
        if x.__class__ not in _PLAIN and not (x.__class__ is tuple and _PLAIN.issuperset(map(type, x))):
            return Declined
    holder = [function(*hosts, **kwargs)]
    kind = holder[0].__class__
    if kind in _PLAIN:
        return holder[0]
    is_small = kind is numpy.ndarray and holder[0].size < mode.small and holder[0].dtype in FUSABLE
    if is_small and sharing.is_alone(holder, 0) and shape is not None:
        return thin(holder[0])
    found: list[Array] = []
    _collect(args, found)
    return adopt(holder, 0, [(x, sharing.mirror(x)) for x in found])


def _broadcast_small(hosts: list[Any]) -> bool:
    try:
        return numpy.broadcast(*hosts).size < mode.small
    except (TypeError, ValueError):
        return False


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
    if not found:
        return _results([function(*_swap(args, {}), **kwargs)], [], raw)
    written: list[Array] = []
    if pure:
        _collect([kwargs.get("out")], written)
    else:
        written = found
    hosts = {id(x): sharing.lend(x) if sharing.can_lend(x) else _stand_by(x) for x in written}
    hosts |= {id(x): values.peek(x) for x in found if id(x) not in hosts}
    given = [(x, hosts[id(x)]) for x in found]
    pinned = [
        (x, host, host.tobytes())
        for x, host in given
        if not pure or id(x) in map(id, written)
        if not sharing.can_lend(x)
    ]
    try:
        return _results([function(*_swap(args, hosts), **{k: _swap(v, hosts) for k, v in kwargs.items()})], given, raw)
    finally:
        for x, host, before in pinned:
            if host.tobytes() != before:
                _write_back(x, host)


def _stand_by(x: Array) -> Any:
    """A copy, for an array whose memory must stay on the GPU."""
    host = values.peek(x).copy("K")
    host.flags.writeable = x._form.writeable
    return host


def _write_back(x: Array, host: Any) -> None:
    with pending.lock:
        source = values.upload(host, x._storage.device)
        pending.begin(x._storage.stream)
        values.store(x, values.read_along(source, forms.walk_of(x._form)))


def _collect(items: Sequence[Any], found: list[Array]) -> None:
    if len(items) > 8 and not any(issubclass(kind, (Array, list, tuple)) for kind in set(map(type, items))):
        return
    for item in items:
        if isinstance(item, Array):
            found.append(item)
        elif isinstance(item, (list, tuple)):
            _collect(item, found)


def _swap(value: Any, hosts: dict[int, Any]) -> Any:
    if isinstance(value, Array):
        return hosts[id(value)]
    if isinstance(value, (list, tuple)) and (hosts or len(value) <= 8):
        items = [_swap(item, hosts) for item in value]
        if any(new is not old for new, old in zip(items, value, strict=True)):
            return items if isinstance(value, list) else tuple(items)
    return numpy.ndarray if value is ndarray else value


def _results(holder: list[Any], given: Given, raw: bool) -> Any:
    return holder[0] if raw else adopt(holder, 0, given)


def adopt(holder: list[Any], place: int, given: Given) -> Any:
    """A result with our arrays in place of NumPy's. It comes in a list, so that its other references can be counted."""
    kind = holder[place].__class__
    if kind is numpy.ndarray:
        return _adopt_array(holder, place, given) if holder[place].dtype in FUSABLE else holder[place]
    if not issubclass(kind, (tuple, list)) or numpy.ndarray not in map(type, holder[place]):
        return holder[place]
    items = list(holder[place])
    holder[place] = None
    items = [adopt(items, k, given) for k in range(len(items))]
    return kind._make(items) if hasattr(kind, "_make") else kind(items)


def _adopt_array(holder: list[Any], place: int, given: Given) -> Any:
    if sharing.is_alone(holder, place):
        return sharing.owned(holder[place], values.device_of([x for x, _ in given]) if given else None)
    held = sharing.is_held_elsewhere(holder, place)
    result = holder[place]
    for x, host in given:
        if result is host:
            return x
    for x, host in given:
        if result.base is (host if host.base is None else host.base):
            if x._host is not None:
                return thin(result, root(x))
            if sharing.is_on_host(x):
                return sharing.view(x, *same_view(host, result))
    return result if held else thin(result)


def _report_if_costly(name: str, nbytes: int) -> None:
    if nbytes >= _COSTLY and (site := user_site()) not in _reported:
        _reported.add(site)
        size, device = settings.format_size(nbytes), selection.current_stream().device.name
        _log.warning(
            "numweld: %s at %s ran on the host, not on %s, with %s of arrays.", name, describe(site), device, size
        )
