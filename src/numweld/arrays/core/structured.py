"""Structured dtypes whose arrays may be handles. Kernels see only their fields, as strided views of one storage."""

import functools

import numpy

from numweld.graph.node import FUSABLE
from numweld.runtime.device import DType

_BYTE = FUSABLE[numpy.dtype("uint8")]


def storage_dtype(dtype: DType) -> DType | None:
    """What a storage of such elements holds; None unless they are numbers, or records of aligned numbers."""
    return FUSABLE.get(dtype) if dtype.names is None else _for_records(dtype)


@functools.lru_cache(1 << 8)
def _for_records(dtype: DType) -> DType | None:
    """The widest field's, so that its work is deferred. Kernels would change the bits under a bool or a float16."""
    fields = _numbers_in(dtype, 0, dtype.itemsize) if dtype.itemsize else []
    if not fields or any(field is None for field in fields) or dtype.type is not numpy.void:
        return None
    exact = [FUSABLE[field] for field in fields if field is not None and field.char not in "?e"]
    return max(exact, key=lambda field: field.itemsize, default=_BYTE)


def _numbers_in(dtype: DType, offset: int, step: int) -> list[DType | None]:
    """The dtypes of the innermost fields. None stands for one that kernels cannot address."""
    if dtype.subdtype is not None:
        return _numbers_in(dtype.base, offset, step)
    if dtype.names is not None and dtype.fields is not None:
        places = [dtype.fields[name][:2] for name in dtype.names]
        return [found for field, start in places for found in _numbers_in(field, offset + start, step)]
    is_usable = dtype in FUSABLE and not dtype.metadata and not offset % dtype.itemsize and not step % dtype.itemsize
    return [dtype if is_usable else None]
