"""Each graph's plan, made once: printed, verified, and with its kernels compiled and their arguments laid out."""

import importlib
import struct
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from numweld import garbage, settings, thresholds
from numweld.graph.listing import Structure
from numweld.graph.node import Op
from numweld.graph.plan import Allocate, Call, Launch, Plan, Publish
from numweld.lazy import graphs, tiers
from numweld.runtime import selection
from numweld.runtime.device import Device, Geometry

_MOST_PLANS = 2048


class LoadedLaunch(NamedTuple):
    """A `Launch` whose kernel is on the device, with its indices already in its argument block."""

    function: Any
    geometry: Geometry
    pack_into: Callable[..., None]
    block: Any
    arguments: Any
    buffers: tuple[int, ...]
    scalars: tuple[int, ...]
    label: str
    slot: int
    launch: Launch


class LoadedPlan(NamedTuple):
    inputs: tuple[int, ...]
    slots: tuple[int, ...]  # of the nodes that the commands refer to
    commands: list[Any]  # the plan's, with each `Launch` loaded
    allocates: int  # bytes
    cost: float  # beside NumPy, as `tiers.charge` takes it
    is_large: bool  # whether any value in it is
    calls_a_library: bool
    is_verified: bool
    is_traced: bool  # whether NUMWELD_DEBUG asks for each launch to be printed
    graph: graphs.GraphPlan | None


Key = tuple[Device, Structure, tuple[int, ...], tuple[int, ...]]
plans: dict[Key, LoadedPlan] = {}


@garbage.uncollected()
def new_plan(key: Key) -> LoadedPlan:
    """The key holds the device, the graph's structure, the slots to store and the slots that stay in use."""
    # The planner and the compilers are slow to import, and a program of small arrays never needs them.
    from numweld.codegen.targets import backend_for
    from numweld.fusion.plan import make_plan

    device, structure, wanted, kept = key
    is_verified, is_traced = bool(settings.VERIFY.get()), bool(settings.DEBUG.get())
    for backend in backend_for(device).targets():  # the last is the one that runs
        plan = make_plan(backend, structure, wanted, kept)
        if is_traced:
            from numweld.graph import printer

            print(printer.graph_text(structure, wanted), printer.plan_text(plan), sep="\n", file=sys.stderr)
        if is_verified:
            from numweld.graph import verifier

            verifier.verify(plan)
        known = backend.loaded_kernels()
        functions = backend.functions([command.kernel for command in plan.commands if isinstance(command, Launch)])
    if len(plans) >= _MOST_PLANS:
        del plans[next(iter(plans))]
    ops = [x for x in structure if isinstance(x, Op)]
    plans[key] = _loaded(plan, functions, device, ops, is_verified, is_traced)
    tiers.charge_for_plan(len(ops), backend.loaded_kernels() - known, plans[key].cost, device.is_host)
    return plans[key]


def _loaded(
    plan: Plan, functions: list[Any], device: Device, ops: list[Op], is_verified: bool, is_traced: bool
) -> LoadedPlan:
    slots, loaded, commands = set(plan.inputs), iter(functions), list[Any]()
    for command in plan.commands:
        if isinstance(command, Launch | Publish):
            slots.add(command.slot if isinstance(command, Launch) else command.buffer)
        commands.append(_load(command, next(loaded), device) if isinstance(command, Launch) else command)
    allocates = sum(command.nbytes for command in commands if isinstance(command, Allocate))
    traffic = [x.traffic.written + sum(n for _, n in x.traffic.reads) for x in plan.commands if isinstance(x, Launch)]
    is_large = any(op.size >= thresholds.SMALL for op in ops)
    has_graph = not (device.is_host or is_traced) and graphs.suits(plan, traffic, allocates)
    return LoadedPlan(
        tuple(plan.inputs),
        tuple(slots),
        commands,
        allocates,
        tiers.cost_of_flush(ops, traffic, device.is_host) if is_large or not device.is_host else 0,
        is_large,
        Call in map(type, commands),
        is_verified,
        is_traced,
        graphs.GraphPlan(plan, [x for x in commands if isinstance(x, LoadedLaunch)]) if has_graph else None,
    )


def _load(launch: Launch, function: Any, device: Device) -> LoadedLaunch:
    kernel, geometry, buffers, scalars, indices, _, label, slot = launch
    packed = struct.Struct(f"{len(indices)}{kernel.index_code()}")
    block, arguments = device.argument_block(kernel.offset_of_indices() + packed.size)
    packed.pack_into(block, kernel.offset_of_indices(), *indices)
    pack_into = struct.Struct(kernel.changing_format()).pack_into
    return LoadedLaunch(function, geometry, pack_into, block, arguments, buffers, scalars, label, slot, launch)


def _import_for_gpus() -> None:
    for module in ("fusion.plan", "codegen.cuda.backend"):
        importlib.import_module(f"numweld.{module}")


selection.while_cuda_starts.append(_import_for_gpus)
