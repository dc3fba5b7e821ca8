"""Registers numweld's arrays as chunks of `dask.array`, with Dask's hooks to size, tokenize and serialise them."""

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy
from numpy.typing import ArrayLike

import numweld
from numweld.arrays.core.array import Array, classes
from numweld.cluster import extras
from numweld.control.waiting import synchronize, to_numpy

if TYPE_CHECKING:
    import dask.array

_KINDS = classes.ndarray, classes.handle
# As in Dask: a size or "auto" for all axes, one for each axis, or each axis's list of sizes.
AxisChunks = int | str | tuple[int, ...] | None
Chunks = int | str | Sequence[AxisChunks] | Mapping[int, AxisChunks]


def dask_array(source: "ArrayLike | dask.array.Array", chunks: Chunks | None = None) -> "dask.array.Array":
    """A `dask.array` whose chunks are numweld arrays, from another one or from whatever `from_array` takes.

    Each chunk is converted by the worker that needs it, so it lands on that worker's device.
    """
    arrays = extras.dask("dask.array")
    register()
    chunked: Any = source
    if not isinstance(source, arrays.Array):
        host = to_numpy(source) if isinstance(source, Array) else source
        chunked = arrays.from_array(host, "auto" if chunks is None else chunks)
    elif chunks is not None:
        chunked = chunked.rechunk(chunks)
    if isinstance(chunked._meta, numpy.ma.MaskedArray):
        raise TypeError("A masked array's chunks cannot be numweld's, which have no mask. Fill it first.")
    return chunked.map_blocks(
        _as_numweld, meta=_as_numweld(numpy.empty((0,) * chunked.ndim, chunked.dtype)), token="numweld"
    )


def _as_numweld(chunk: Any) -> Any:
    """Copy the chunk: operations on memory shared with NumPy are not deferred, and so would not fuse."""
    return chunk if isinstance(chunk, Array) else numweld.array(chunk)


@functools.cache
def register() -> None:
    arrays, dispatch = extras.dask("dask.array"), extras.dask("dask.array.dispatch")
    for kind in _KINDS:
        arrays.register_chunk_type(kind)
    dispatch.concatenate_lookup.register(_KINDS, numweld.concatenate)
    dispatch.to_numpy_dispatch.register(_KINDS, lambda x, **options: to_numpy(x))
    dispatch.percentile_lookup.register(_KINDS, dispatch.percentile_lookup.dispatch(numpy.ndarray))
    token = extras.dask("dask.tokenize").normalize_token
    token.register(_KINDS, lambda x: ("numweld", token(to_numpy(x))))


@functools.cache
def register_distributed() -> None:
    """Every process that sends or receives chunks needs this. Without it, they travel as NumPy's arrays."""
    register()
    protocol = extras.dask("distributed.protocol")

    @extras.dask("dask.sizeof").sizeof.register(_KINDS)  # type: ignore[untyped-decorator]
    def size_of(x: Array) -> int:
        # Dask calls this after each task. Compute now: a pending result holds inputs that Dask cannot account for.
        synchronize(x)
        return x.nbytes

    @protocol.dask_serialize.register(_KINDS)  # type: ignore[untyped-decorator]
    def send(x: Array) -> Any:
        return protocol.dask_serialize.dispatch(numpy.ndarray)(to_numpy(x))

    @protocol.dask_deserialize.register(_KINDS)  # type: ignore[untyped-decorator]
    def receive(header: Any, frames: Any) -> Any:
        return _as_numweld(protocol.dask_deserialize.dispatch(numpy.ndarray)(header, frames))
