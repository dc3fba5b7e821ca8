"""Run the device's library on buffers, with the lock released meanwhile."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy

from numweld.errors import NumweldError
from numweld.graph.plan import Call
from numweld.lazy import tiles
from numweld.lazy.lock import call_unlocked
from numweld.runtime import activity, out_of_memory, spilling
from numweld.runtime.device import Buffer, Stream
from numweld.runtime.sites import Site, describe
from numweld.runtime.spilling import SpillingStream

_quietly = numpy.errstate(all="ignore")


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
    views = [stream.borrow(buffers[command.buffer], result)]
    views += map(stream.borrow, map(buffers.__getitem__, command.operands), operands)
    others = [*map(scalars.__getitem__, command.scalars), *options]
    function = routine.on_cuda if routine.on_cuda and device.kind == "cuda" else routine.run
    if spilling.clocks and routine.axes and isinstance(stream, SpillingStream) and stream.is_spilling():
        used = [buffers[number] for number in (command.buffer, *command.operands)]
        work = partial(tiles.run, command.call, used, stream, lambda *x: compute(stream, False, function, *x, *others))
    else:
        work = partial(compute, stream, may_unlock, function, *views, *others)
    try:
        if activity.watchers:
            with activity.doing("library", routine.name, sum(x.nbytes for x in views), stream, site, reason=reason):
                work()
        else:
            work()
    except NumweldError:
        raise
    except Exception as refusal:
        if device.kind == "cpu":
            raise
        # NumPy has accepted the call, and the program has gone on, so it needs an answer even if CuPy has none.
        with activity.doing("fallback", routine.name, 0, None, site, reason=f"CuPy raised {refusal!r}"):
            _on_the_host(command, buffers, others, stream)
    if is_traced:
        print(f"numweld: {device.name} calls {routine.name} for {describe(site)}: {reason}", file=sys.stderr)


def compute(stream: Stream, may_unlock: bool, function: Callable[..., Any], *args: Any) -> Any:
    """`function(xp, *args)`, and again if memory was short. Like a kernel, it issues no floating-point warnings."""
    device = stream.device
    function = _quietly(function) if device.kind == "cpu" else function
    attempt = partial(call_unlocked, function) if may_unlock else function
    call = partial(attempt, device.library, *args)
    return (
        stream.with_room(call) if isinstance(stream, SpillingStream) else out_of_memory.with_retry(device, None, call)
    )


def _on_the_host(command: Call, buffers: dict[int, Buffer], others: list[Any], stream: Stream) -> None:
    call, used = command.call, [buffers[number] for number in (command.buffer, *command.operands)]
    hosts = [stream.fetch(buffer, 0, buffer.nbytes) for buffer in used]
    arrays = [
        numpy.ndarray(strided.shape, strided.dtype, host, strided.offset, strided.strides)
        for host, strided in zip(hosts, (call.result, *call.operands), strict=False)
    ]
    _quietly(call.routine.run)(numpy, *arrays, *others)
    stream.copy(used[0], stream.take(hosts[0]))
