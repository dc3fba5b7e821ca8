"""The elements of an array that is at home on its device, as a node in the order of a walk."""

from numweld.arrays.array import Array
from numweld.arrays.forms import Way
from numweld.arrays.mode import SMALL
from numweld.fusion import pending
from numweld.graph.node import Node, op, window
from numweld.runtime.device import DType


def locate(x: Array) -> tuple[Node, int]:
    """A node of the dtype of `x` that holds its elements, and the place of the first."""
    storage, form = x._storage, x._form
    node, itemsize = storage.node or storage.value(), form.itemsize
    if storage.export is not None and storage.is_shared():
        pending.tape.at_once = True
    if node.op.dtype is not form.dtype:
        if node.buffer is None and node.op.dtype.kind == "c" and form.dtype.char == node.op.dtype.char.lower():
            return _halves(node, form.dtype), x._offset // itemsize
    elif 2 * form.size >= node.op.size or (
        node.buffer is None and (form.size >= SMALL or 16 * form.size > node.op.size)
    ):
        storage.small_operations = 0
        return node, x._offset // itemsize
    # A window's offset is in no plan, so a loop over small pieces makes one plan rather than one for each.
    return window(storage.computed(), x._offset + form.low, form.span // itemsize, form.dtype), -form.low // itemsize


def read(x: Array, way: Way) -> Node:
    node, first = locate(x)
    if way.flat and way.size == node.op.size:
        return node
    view = way.views.get(first)
    if view is None:
        if len(way.views) > 64:
            way.views.clear()
        view = way.views[first] = op("view", way.dtype, way.size, (way.shape, way.strides, first + way.shift))
    return Node(view, (node,))


def _halves(node: Node, dtype: DType) -> Node:
    """A pending complex value as twice as many reals."""
    size = node.op.size
    joined = Node(op("empty", dtype, 2 * size))
    for place, half in enumerate(("real", "imag")):
        part = Node(op(half, dtype, size, (node.op.dtype,)), (node,))
        joined = Node(op("update", dtype, 2 * size, ((size,), (2,), place)), (joined, part))
    return joined
