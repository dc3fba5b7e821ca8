"""Run the device's library on buffers, with the lock released meanwhile."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

import numpy

from numweld.errors import NumweldError
from numweld.graph.library import Strided
from numweld.graph.plan import Call
from numweld.lazy.lock import unlocked
from numweld.runtime import activity, out_of_memory
from numweld.runtime.device import Buffer, Stream
from numweld.runtime.sites import Site, describe

T = TypeVar("T")


def run(
    command: Call,
    buffers: dict[int, Buffer],
    scalars: list[Any],
    stream: Stream,
    site: Site | None,
    may_unlock: bool,
    is_traced: bool,
) -> None:
    """One command of a plan. Call it inside `with stream`."""
    (routine, options, operands, result, reason), device = command.call, stream.device
    places = [
        (buffers[command.buffer], result),
        *zip(map(buffers.__getitem__, command.operands), operands, strict=False),
    ]
    others = [*[scalars[k] for k in command.scalars], *options]
    function = routine.on_cuda if device.kind == "cuda" and routine.on_cuda else routine.run
    views = [stream.view(buffer, *strided) for buffer, strided in places]
    nbytes = sum([view.nbytes for view in views]) if activity.watchers else 0
    with activity.doing("library", routine.name, nbytes, stream, site, reason=reason):
        try:
            compute(stream, lambda: function(device.library, *views, *others), may_unlock)
        except NumweldError:
            raise
        except Exception as refusal:
            if device.kind == "cpu":
                raise
            # NumPy has accepted the call, and the program has gone on, so it needs an answer even if CuPy has none.
            with activity.doing("fallback", routine.name, nbytes, None, site, reason=f"CuPy raised {refusal!r}"):
                _on_the_host(lambda *arrays: routine.run(numpy, *arrays, *others), places, stream)
    if is_traced:
        print(f"numweld: {device.name} calls {routine.name} for {describe(site)}: {reason}", file=sys.stderr)


def compute(stream: Stream, function: Callable[[], T], may_unlock: bool) -> T:
    """Call `function`, and again if memory was short. Like a kernel, it issues no floating-point warnings."""

    def attempt() -> T:
        with unlocked() if may_unlock else nullcontext():
            if stream.device.kind != "cpu":
                return function()
            with numpy.errstate(all="ignore"):
                return function()

    return out_of_memory.with_retry(stream.device, None, attempt)


def _on_the_host(function: Callable[..., Any], places: list[tuple[Buffer, Strided]], stream: Stream) -> None:
    """The first of `places` is the result."""
    hosts = [stream.fetch(buffer, 0, buffer.nbytes) for buffer, _ in places]
    arrays = [
        numpy.ndarray(strided.shape, strided.dtype, host, strided.offset, strided.strides)
        for host, (_, strided) in zip(hosts, places, strict=True)
    ]
    with numpy.errstate(all="ignore"):
        function(*arrays)
    stream.copy(places[0][0], stream.take(hosts[0]))
