"""Tells the boundary of a grid, which a line meets again in every step, from slices that move.

Work on a boundary fuses with the step. A slice that moves would need a new plan each time.
"""

from numweld import thresholds
from numweld.graph.node import Node
from numweld.runtime.device import Device
from numweld.runtime.sites import Site

_MOST_SITES = 4096
_FEW_PLACES = 6  # the faces of a cube
_places_at: dict[Site, set[object]] = {}


def is_fixed(place: object, site: Site) -> bool:
    """Whether the line has met only a few places, with this one."""
    if len(_places_at) > _MOST_SITES:
        _places_at.clear()
    seen = _places_at.setdefault(site, set())
    if len(seen) <= _FEW_PLACES:
        seen.add(place)
    return len(seen) <= _FEW_PLACES


def is_pass_cheap(whole: Node, device: Device) -> bool:
    """Whether one more pass over a pending value costs less than a flush for its boundary would."""
    most = thresholds.CPU_PASS_FOR_A_FLUSH if device.is_host else thresholds.GPU_PASS_FOR_A_FLUSH
    return whole.buffer is None and whole.op.nbytes <= most
