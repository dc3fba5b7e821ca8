"""Which of the user's calls to SciPy are made on the GPU. Any that is declined goes to SciPy, as it would have."""

import functools
import inspect
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

from numweld import settings, thresholds
from numweld.arrays.core import residency
from numweld.arrays.core.array import Array, classes, is_wrapper
from numweld.arrays.core.config import config
from numweld.arrays.core.declined import Declined
from numweld.arrays.dispatch import fallback, policy
from numweld.arrays.scipy import distances, filters, fourier, sparse, tridiagonal
from numweld.runtime.sites import describe, user_site

# By public name. Each is given SciPy's function, and then the call's arguments by their names.
VERSIONS: dict[str, Callable[..., Any]] = {
    **fourier.VERSIONS,
    **filters.VERSIONS,
    "scipy.linalg.lapack.dgtsv": tridiagonal.dgtsv,
    "scipy.linalg.solve_banded": tridiagonal.solve_banded,
    "scipy.sparse.linalg.cg": sparse.conjugate_gradient,
    "scipy.spatial.distance.cdist": distances.cdist,
}
_signature = functools.cache(inspect.signature)


def on_gpu(function: Any, arguments: Sequence[Any], keywords: tuple[str, ...]) -> tuple[Any] | None:
    """A tuple of the call's result, or None if the library should have the call."""
    handles = [x for x in arguments if type(x) is classes.handle]
    if not handles or (call := _our_call(function, arguments, keywords)) is None:
        return None
    arrays: list[Array] = [x for x in handles if not is_wrapper(x) and not residency.home_of(x).is_host]
    size = max((x.size for x in arrays), default=0)
    if size < (1 if config.thorough else thresholds.SMALL):
        return None
    try:
        policy.device_for(arrays, size)
        return (call(),)
    except Declined as refusal:
        if settings.DEBUG.get():
            name = fallback.name_of(function)
            print(f"numweld: SciPy runs {name} for {describe(user_site())}: {refusal.reason}", file=sys.stderr)
        return None


def _our_call(function: Any, arguments: Sequence[Any], keywords: tuple[str, ...]) -> Callable[[], Any] | None:
    if (factors := _sparse_factors(function, arguments)) is not None:
        return None if keywords else functools.partial(sparse.product, *factors)
    module, name = str(getattr(function, "__module__", "")).partition("._")[0], getattr(function, "__name__", "")
    if is_lapack := type(function).__name__ == "fortran":  # f2py gives it no module or signature
        module, name = "scipy.linalg.lapack", name.removeprefix("function ")
    version = VERSIONS.get(f"{module}.{name}")
    if version is None or getattr(sys.modules.get(module), name, None) is not function:
        return None
    count = len(arguments) - len(keywords)
    try:
        signature = inspect.signature(functools.partial(version, function)) if is_lapack else _signature(function)
        named = signature.bind(*arguments[:count], **dict(zip(keywords, arguments[count:], strict=True)))
        _signature(version).bind(function, **named.arguments)
    except TypeError:  # SciPy's error, or an argument that only SciPy takes
        return None
    return functools.partial(version, function, **named.arguments)


def _sparse_factors(function: Any, arguments: Sequence[Any]) -> Sequence[Any] | None:
    """The operands of `A @ x` or `A.dot(x)`, or of `A * x` where that is a matrix product."""
    if inspect.ismethod(function) and function.__name__ == "dot":
        function, arguments = operator.matmul, [function.__self__, *arguments]
    if (function is not operator.matmul and function is not operator.mul) or len(arguments) != 2:
        return None
    kinds = ["csr_matrix"] if function is operator.mul else ["csr_matrix", "csr_array"]
    is_sparse = any(type(arguments[0]) is getattr(sys.modules.get("scipy.sparse"), kind, None) for kind in kinds)
    return arguments if is_sparse else None
