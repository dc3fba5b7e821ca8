"""`a[mask]`, kept uncompacted for as long as it only meets the same mask, so that `a[m] = f(b[m])` is a select."""

import operator
from collections.abc import Sequence
from typing import Any

from numweld.arrays.core import layouts, residency, values
from numweld.arrays.core.array import SCALARS, Array, layout_of
from numweld.arrays.core.declined import Declined
from numweld.arrays.core.notes import version_of
from numweld.arrays.core.ownership import as_array
from numweld.arrays.core.selections import Selected, keeping_uncompacted, new_selection, selected
from numweld.arrays.dispatch import elementwise, fallback, library, policy
from numweld.arrays.dispatch.elementwise import Rule
from numweld.arrays.indexing.assignment import choose


def select(x: Array, mask: Array) -> Array:
    """`x[mask]`, for a mask over the leading axes."""
    device, version = policy.device_for([x, mask], x.size), version_of(mask)
    if version is None or not residency.is_at_home(x, device):
        return compact(x, mask)
    mask, x = (values.copied(y, layouts.dense(y.shape, y.dtype, layout_of(y).order), device) for y in (mask, x))
    return new_selection(Selected(version, mask, x, compact))


def compact(x: Array, mask: Array) -> Array:
    try:
        return library.call_now("compact", lambda xp, x, mask: x[mask], policy.device_for([x, mask], x.size), x, mask)
    except Declined as refusal:
        reason = refusal.reason
    return fallback.call(operator.getitem, (x, mask), {}, reason, pure=True)


def apply_selected(rule: Rule, inputs: Sequence[Any], out: Any) -> Array | None:
    """An elementwise operation on selections by one mask, and scalars; None if it is anything else."""
    with keeping_uncompacted():
        states = [selected(x) for x in (*inputs, out) if x.__class__ not in SCALARS and x is not None]
        first = states[0]
        if not first or not all(
            s and s.version is first.version and s.values.shape == first.values.shape for s in states
        ):
            return None
        try:
            result = elementwise.apply(rule, [whole(x) for x in inputs], whole(out))
        except Declined:
            return None
    return new_selection(first._replace(values=result)) if out is None else out


def assign_selected(x: Array, mask: Array, value: Any) -> None:
    """`x[mask] = value`, where the value is the same for every chosen element or is a selection by that mask."""
    state = selected(value)
    if state and state.version is version_of(mask) and state.values.shape == x.shape:
        value = state.values
    elif value.__class__ not in SCALARS and as_array(value).ndim > x.ndim - mask.ndim:
        raise Declined("each chosen element gets a value of its own")
    choose(x, mask[(..., *[None] * (x.ndim - mask.ndim))], value)


def whole(x: Any) -> Any:
    """The array that a selection was taken from, which has its dtype. Anything else is returned as it is."""
    state = selected(x)
    return x if state is None else state.values
