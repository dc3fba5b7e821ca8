"""`a[mask]`, kept uncompacted for as long as it only meets the same mask, so that `a[m] = f(b[m])` is a select."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from numweld.arrays import elementwise, forms, handoff, library, values
from numweld.arrays.array import Array, Declined, become, blank, ndarray
from numweld.arrays.assignment import choose
from numweld.arrays.elementwise import SCALARS, Rule
from numweld.fusion import pending


class _State(NamedTuple):
    token: object  # stands for the mask's values
    mask: Array  # both are copies, which cost nothing unless the originals change
    values: Array


class Selection(ndarray):
    """Its state is in `_base`. Its other slots are empty, so that any use of them turns it into a plain array."""

    __slots__ = ()

    def _values(self) -> Array:
        return self._base.values

    def __getattr__(self, name: str) -> Any:
        if name not in Array.__slots__:
            raise AttributeError(f"'numweld.ndarray' object has no attribute {name!r}")
        with pending.lock:
            if self.__class__ is Selection:
                become(self, compact(self._base.values, self._base.mask))
                self._base = None
                self.__class__ = ndarray
        return getattr(self, name)

    @property
    def base(self) -> None:
        return None


def token_of(mask: Array) -> object | None:
    """An object that stays the same for as long as the mask's values do; None if that cannot be known."""
    if mask._host is not None or mask._storage.is_shared():
        return None
    with pending.lock:
        node = mask._storage.value()
        node.notes = node.notes or {}
        return node.notes.setdefault(("mask", mask.shape, mask.strides, mask._offset), object())


def select(x: Array, mask: Array) -> Array:
    """`x[mask]`, for a mask over the leading axes."""
    device, token = values.device_for([x, mask], x.size), token_of(mask)
    if token is None or not values.is_at_home(x, device):
        return compact(x, mask)
    copies = [values.copied(y, forms.dense(y.shape, y.dtype, y._form.order), device) for y in (mask, x)]
    return _selection(_State(token, *copies))


def compact(x: Array, mask: Array) -> Array:
    try:
        return library.call(values.device_for([x, mask], x.size), "compact", x, mask)
    except Declined:
        return handoff.call(lambda x, mask: x[mask], (x, mask), {}, pure=True)


def apply_selected(rule: Rule, inputs: Sequence[Any], out: Any) -> Array | None:
    """An elementwise operation on selections by one mask, and scalars; None if it is anything else."""
    chosen = [x for x in (*inputs, out) if x.__class__ not in SCALARS and x is not None]
    if any(x.__class__ is not Selection for x in chosen):
        return None
    first = chosen[0]._base
    if any(x._base.token is not first.token or x._values().shape != first.values.shape for x in chosen):
        return None
    try:
        operands = [x._values() if x.__class__ is Selection else x for x in inputs]
        result = elementwise.apply(rule, operands, None if out is None else out._values())
    except Declined:
        return None
    return _selection(first._replace(values=result)) if out is None else out


def assign_selected(x: Array, mask: Array, value: Any) -> None:
    """`x[mask] = value`, where the value is the same for every chosen element or is a selection by that mask."""
    if value.__class__ is Selection and value._base.token is token_of(mask) and value._values().shape == x.shape:
        value = value._values()
    elif value.__class__ not in SCALARS and values.as_array(value).ndim > x.ndim - mask.ndim:
        raise Declined
    choose(x, mask[(..., *[None] * (x.ndim - mask.ndim))], value)


def _selection(state: _State) -> Array:
    x = blank(Selection)
    x._base = state
    return x
