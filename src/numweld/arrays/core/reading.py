"""The elements of an array whose storage is on the operation's device, as a node in some loop order."""

from numweld import thresholds
from numweld.arrays.core import layouts
from numweld.arrays.core.array import Array
from numweld.arrays.core.layouts import Access, LoopOrder
from numweld.graph.node import Node, Op, cast, op, window
from numweld.lazy import boundaries, storing
from numweld.lazy.tape import tape
from numweld.runtime.device import DType
from numweld.runtime.sites import user_site


def locate(x: Array) -> tuple[Node, int]:
    """A node of the dtype of `x` that holds its elements, and the place of the first."""
    storage, layout = x._storage, x._layout
    node, itemsize = storage.node or storage.value(), layout.itemsize
    if storage.export is not None and storage.is_shared():
        tape.at_once = True
    if node.op.dtype is not layout.dtype:
        if node.buffer is None and node.op.dtype.kind == "c" and layout.dtype.char == node.op.dtype.char.lower():
            return _halves(node, layout.dtype), x._offset // itemsize
    elif 2 * layout.size >= node.op.size or (
        node.buffer is None and (layout.size >= thresholds.SMALL or 16 * layout.size > node.op.size)
    ):
        storage.small_operations = 0
        return node, x._offset // itemsize
    # A window's offset is in no plan, so a loop over small pieces makes one plan rather than one for each.
    return window(
        storage.computed(), x._offset + layout.low, layout.span // itemsize, layout.dtype
    ), -layout.low // itemsize


def read(x: Array, access: Access) -> Node:
    if _is_boundary(x):
        node = x._storage.node
        boundary = _view(access, x._offset // x._layout.itemsize)
        layouts.remember(access.boundaries, (x._offset, node.op.run), boundary)
        return Node(boundary, (node,))
    access.boundaries.clear()  # the slice may be moving, and the places that it has left are then no boundaries
    node, first = locate(x)
    view = None if access.flat and access.size == node.op.size else _view(access, first)
    if node.op.name == "window" and node is not x._storage.node:
        unaligned, aligned = (op("window", access.dtype, node.op.size, is_aligned) for is_aligned in (False, True))
        access.window = x._layout.low, unaligned, aligned, view
    return node if view is None else Node(view, (node,))


def _is_boundary(x: Array) -> bool:
    storage, layout = x._storage, x._layout
    if (node := storage.node) is None or not 1 < layout.size <= node.op.size // 16 or node.op.dtype is not layout.dtype:
        return False
    is_cheap = storage.export is None and boundaries.is_pass_cheap(node, storage.device)
    # A value that can wait is not stored by the flush that reads it, so every later read would need a kernel too.
    return is_cheap and not storing.can_wait(node) and boundaries.is_fixed((layout, x._offset), user_site())


def _view(access: Access, first: int) -> Op:
    view = access.views.get(first)
    if view is None:
        view = op("view", access.dtype, access.size, (access.shape, access.strides, first + access.shift))
        layouts.remember(access.views, first, view)
    return view


def read_along(x: Array, loops: LoopOrder, dtype: DType | None = None) -> Node:
    node = read(x, layouts.access(x._layout, loops))
    return node if dtype is None or dtype == node.op.dtype else cast(node, dtype)


def _halves(node: Node, dtype: DType) -> Node:
    """A pending complex value as twice as many reals."""
    size = node.op.size
    joined = Node(op("empty", dtype, 2 * size))
    for place, half in enumerate(("real", "imag")):
        part = Node(op(half, dtype, size, (node.op.dtype,)), (node,))
        joined = Node(op("update", dtype, 2 * size, ((size,), (2,), place)), (joined, part))
    return joined
