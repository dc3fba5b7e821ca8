"""`scipy.spatial.distance.cdist`, as one fused reduction that never stores the differences."""

from collections.abc import Callable
from typing import Any

import numpy

from numweld.arrays.core.array import Array
from numweld.arrays.core.declined import Declined
from numweld.arrays.core.ownership import as_array

_METRICS: dict[str, Callable[[Any], Any]] = {
    "euclidean": lambda gaps: numpy.sqrt((gaps * gaps).sum(axis=2)),
    "sqeuclidean": lambda gaps: (gaps * gaps).sum(axis=2),
    "cityblock": lambda gaps: abs(gaps).sum(axis=2),
}


def cdist(native: Callable[..., Any], XA: Any, XB: Any, metric: Any = "euclidean") -> Array:
    a, b = as_array(XA), as_array(XB)
    if not isinstance(metric, str) or metric not in _METRICS:
        raise Declined("its metric has no fused form")
    if any(x.ndim != 2 or not x.size or x.dtype.kind == "c" for x in (a, b)) or a.shape[1] != b.shape[1]:
        raise Declined("its arrays are not real matrices with equally many columns")
    a, b = (x.astype("float64", order="C", copy=False) for x in (a, b))
    return _METRICS[metric](a[:, None, :] - b[None, :, :]).astype("float64", order="C", copy=False)
